package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/state"
)

const forGridEngine = "run by Grid Engine"

func hookOptions(c *cli.Context) hooks.Options {
	return hooks.Options{Config: commonFlag(c, "config"), Replay: commonFlag(c, "replay"), RunDir: state.RunDir}
}

func withStatus(status int, err error) error { return exitError{status, err} }

// Package hookguard acts on the hooks' commands before main.

// hookFlags has --with and --with-global only for the help: the guard acts on them, and asks
// the program with --site-user how to run the site's command.
func hookFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("observe", "change nothing for the job, and record what would have been done"),
		&cli.StringFlag{Name: "with", Usage: "also run the site's own `COMMAND`, which is the rest of the line"},
		&cli.StringFlag{Name: "with-global", Usage: "the same for a `COMMAND` that is copied from the global or the host's configuration"},
		&cli.StringFlag{Name: "site-user", Hidden: true},
	}
}

func printSiteScript(script hooks.SiteScript, err error) error {
	if err == nil {
		_, err = fmt.Print(script)
	}
	return err
}

func prologCommand() *cli.Command {
	return &cli.Command{
		Name: "prolog", Category: forGridEngine, Usage: "give the starting job its GPUs",
		Flags: append(hookFlags(), &cli.StringFlag{Name: hooks.EarlyFlag, Hidden: true}), // for the guard
		Action: func(c *cli.Context) error {
			switch {
			case c.IsSet("site-user"):
				return printSiteScript(hooks.SitesProlog(hookOptions(c), c.String("site-user")))
			case c.Bool("observe"):
				return hooks.Observe(hookOptions(c))
			}
			return withStatus(hooks.Prolog(hookOptions(c), os.Stderr))
		},
	}
}

func epilogCommand() *cli.Command {
	return &cli.Command{
		Name: "epilog", Category: forGridEngine, Usage: "take the ended job's GPUs back",
		Flags: hookFlags(),
		Action: func(c *cli.Context) error {
			switch {
			case c.IsSet("site-user"):
				return printSiteScript(hooks.SitesEpilog(hookOptions(c), c.String("site-user")))
			case c.Bool("observe"):
				return nil
			}
			return withStatus(hooks.Epilog(hookOptions(c), os.Stdout, os.Stderr))
		},
	}
}
