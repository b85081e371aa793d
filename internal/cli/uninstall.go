package cli

import (
	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/plan"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "take gpusensor out of the cluster's configuration",
		Flags: append(changeFlags(), yesFlag(), planAsJSONFlag(),
			switchFlag("all", "remove the complexes and the capacities that setup added too"),
			switchFlag("force", "with --all, also remove what setup may have added, where it kept no record, and what waiting jobs need")),
		Action: func(c *cli.Context) error {
			loaded, err := loadConfig(c)
			if err != nil && c.Bool("all") { // only then does the consumable's name matter
				return err
			}
			runner := newAskingRunner(c)
			defer printOutcome(c, runner)
			removal := plan.Removal{All: c.Bool("all"), Force: c.Bool("force"), Consumable: loaded.Consumable}
			return runner.Uninstall(c.Context, removal)
		},
	}
}
