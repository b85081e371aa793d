package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/config"
	"gpusensor/internal/text"
)

func checkConfigCommand() *cli.Command {
	return &cli.Command{
		Name: "check-config", ArgsUsage: "[FILE]",
		Usage: "check every section of FILE; or check the configuration in use, and show where each key comes from",
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return usageError(c, "check-config takes one file at most")
			}
			loaded, err := config.Load(cmp.Or(c.Args().First(), commonFlag(c, "config")), commonDir())
			if err != nil {
				return err
			}
			if err := errors.Join(doctor.ConfigErrors(loaded)...); err != nil {
				return err
			}
			if loaded.File.Path == "" {
				fmt.Println("There is no configuration file; the defaults apply.")
			}
			for _, path := range loaded.File.Paths() {
				fmt.Println(text.Line(path), "is valid.")
			}
			if settings := loaded.File.Settings(); settings != nil && !c.Args().Present() {
				fmt.Println()
				for _, s := range settings {
					fmt.Println(text.Line(fmt.Sprintf("%-40s # %s:%d", s.Key+": "+s.Value, s.Path, s.Line)))
				}
				fmt.Println("Every other key has its default.")
			}
			return nil
		},
	}
}
