package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	_ "gpusensor/internal/host/hookguard" // acts on these commands before main
	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/state"
)

const forGridEngine = "run by Grid Engine"

func hookOptions(c *cli.Context) hooks.Options {
	return hooks.Options{Config: commonFlag(c, "config"), Replay: commonFlag(c, "replay"), RunDir: state.RunDir}
}

func withStatus(status int, err error) error { return exitError{status, err} }

func prologCommand() *cli.Command {
	return &cli.Command{
		Name: "prolog", Category: forGridEngine, Usage: "give the starting job its GPUs",
		Action: func(c *cli.Context) error { return withStatus(hooks.Prolog(hookOptions(c), os.Stderr)) },
	}
}

func epilogCommand() *cli.Command {
	return &cli.Command{
		Name: "epilog", Category: forGridEngine, Usage: "take the ended job's GPUs back",
		Action: func(c *cli.Context) error { return hooks.Epilog(hookOptions(c), os.Stdout, os.Stderr) },
	}
}
