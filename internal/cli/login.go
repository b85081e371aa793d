package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/host/login"
	"gpusensor/internal/host/state"
)

func loginCommand() *cli.Command {
	return &cli.Command{
		Name: "login", Category: "run by sshd", Usage: "keep a login to the GPUs of its user's jobs",
		Description: "The last session line of " + login.ServiceFile + " runs it:\n" + login.Line,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "exempt", Usage: "leave the members of `GROUP` alone, in place of wheel and sudo; may be repeated"},
		},
		Action: func(c *cli.Context) error {
			return login.Confine(state.RunDir, os.Getenv("PAM_USER"), c.StringSlice("exempt"))
		},
	}
}
