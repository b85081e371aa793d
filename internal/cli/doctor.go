package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check this host and the cluster, and say how to fix what is wrong",
		Flags: []cli.Flag{jsonFlag(), timeoutFlag()},
		Action: func(c *cli.Context) error {
			report := doctor.Examine(c.Context, doctor.Options{
				Config: commonFlag(c, "config"), Replay: commonFlag(c, "replay"),
				Path: ownPath(), RunDir: state.RunDir, Cluster: newCluster(c),
			})
			if c.Bool("json") {
				fmt.Print(asJSON(report))
			} else {
				fmt.Print(report.Text(colored()))
			}
			if problems := report.Problems(); problems > 0 {
				return fmt.Errorf("%s found", text.Count(problems, "problem"))
			}
			return nil
		},
	}
}
