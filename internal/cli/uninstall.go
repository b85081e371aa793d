package cli

import (
	"github.com/urfave/cli/v2"

	"gpusensor/internal/setup"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "take gpusensor out of the cluster's configuration",
		Flags: append(changeFlags(), yesFlag(), switchFlag("all", "remove the complexes too")),
		Action: func(c *cli.Context) error {
			return newAskingRunner(c).Uninstall(c.Context, setup.Uninstall{All: c.Bool("all")})
		},
	}
}
