package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	_ "gpusensor/internal/hookguard" // acts on these commands before main
	"gpusensor/internal/job"
)

const forGridEngine = "run by Grid Engine"

func hookOptions(c *cli.Context) job.Options {
	return job.Options{Config: commonFlag(c, "config"), Replay: commonFlag(c, "replay")}
}

func withStatus(status int, err error) error { return exitError{status, err} }

func prologCommand() *cli.Command {
	return &cli.Command{
		Name: "prolog", Category: forGridEngine, Usage: "give the starting job its GPUs",
		Action: func(c *cli.Context) error { return withStatus(job.Prolog(hookOptions(c), os.Stderr)) },
	}
}

func epilogCommand() *cli.Command {
	return &cli.Command{
		Name: "epilog", Category: forGridEngine, Usage: "take the ended job's GPUs back",
		Action: func(c *cli.Context) error { return job.Epilog(hookOptions(c), os.Stdout, os.Stderr) },
	}
}
