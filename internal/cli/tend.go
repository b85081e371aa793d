package cli

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/admin/tend"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/sys/wait"
)

// tendLimit ends a run that hangs, as on a file server, before doctor says that tend has stopped.
const tendLimit = 4 * time.Minute

func tendCommand() *cli.Command {
	return &cli.Command{
		Name:  "tend",
		Usage: "set up new hosts and cards, tell of faults and idle cards, and keep budgets and fair share; a timer runs this each minute",
		Flags: changeFlags(),
		Action: func(c *cli.Context) error {
			options := tend.Options{
				Options: doctor.Options{Config: commonFlag(c, "config"), Path: ownPath(), Cluster: newCluster(c)},
				DryRun:  c.Bool("dry-run"), Out: os.Stdout,
			}
			err, inTime := wait.For(tendLimit, func() error { return tend.Run(c.Context, options) })
			if !inTime {
				err = hint.Errorf("see whether the cell's common directory answers", "tend has not ended within %v", tendLimit)
			}
			if err != nil && !options.DryRun {
				syslog.Print("tend: " + hint.Line(err))
			}
			return err
		},
	}
}
