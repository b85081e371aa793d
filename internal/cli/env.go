package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/host/hooks"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

func envCommand() *cli.Command {
	return &cli.Command{
		Name: "env", Usage: `print the calling job's GPU variables, for: eval "$(gpusensor env)"`,
		Description: "In a confined login it prints those for the cards of all your jobs on the host, and elsewhere nothing.",
		Flags:       []cli.Flag{switchFlag("csh", "print them for csh and tcsh")},
		Action: func(c *cli.Context) error {
			own, found, err := hooks.FindOwn(state.RunDir)
			if !found {
				return err
			}
			format := "export %s=%s;\n"
			if c.Bool("csh") {
				format = "setenv %s %s;\n"
			}
			for _, variable := range own.Variables(own.Confined) {
				name, value, _ := strings.Cut(variable, "=")
				fmt.Printf(format, name, text.Quote(value))
			}
			return nil
		},
	}
}
