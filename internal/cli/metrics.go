package cli

import (
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"gpusensor/internal/hint"
)

func metricsCommand() *cli.Command {
	return &cli.Command{
		Name: "metrics", Usage: "print this host's readings in Prometheus' text format",
		Flags: []cli.Flag{&cli.StringFlag{Name: "output", Usage: "replace `FILE`.prom at once, for node_exporter's textfile collector", TakesFile: true}},
		Action: func(c *cli.Context) error {
			path := c.String("output")
			if c.IsSet("output") && filepath.Ext(path) != ".prom" {
				return usageError(c, "node_exporter reads only files whose names end in .prom, and %q does not", path)
			}
			host, _, err := hostStatus(c)
			if err != nil {
				return err
			} else if path == "" {
				_, err = fmt.Print(host.Metrics())
				return err
			}
			if err := renameio.WriteFile(path, []byte(host.Metrics()), 0o644, renameio.IgnoreUmask()); err != nil {
				return hint.Errorf("name a file in a directory that you can write to", "cannot write %s: %w", path, err)
			}
			return nil
		},
	}
}
