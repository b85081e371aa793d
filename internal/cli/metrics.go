package cli

import (
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/hint"
)

func metricsCommand() *cli.Command {
	return &cli.Command{
		Name: "metrics", Usage: "print this host's readings in Prometheus' text format",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Usage: "replace `FILE`.prom at once, for node_exporter's textfile collector", TakesFile: true},
			switchFlag("cluster", "print the cluster's waiting jobs instead"), timeoutFlag(),
		},
		Action: func(c *cli.Context) error {
			path := c.String("output")
			if c.IsSet("output") && filepath.Ext(path) != ".prom" {
				return usageError(c, "node_exporter reads only files whose names end in .prom, and %q does not", path)
			}
			metrics, err := readMetrics(c)
			if err != nil {
				return err
			} else if path == "" {
				_, err = fmt.Print(metrics)
				return err
			}
			if err := renameio.WriteFile(path, []byte(metrics), 0o644, renameio.IgnoreUmask()); err != nil {
				return hint.Errorf("name a file in a directory that you can write to", "cannot write %s: %w", path, err)
			}
			return nil
		},
	}
}

func readMetrics(c *cli.Context) (string, error) {
	if !c.Bool("cluster") {
		host, _, err := hostStatus(c)
		return host.Metrics(), err
	}
	loaded, err := loadConfig(c)
	if err != nil {
		return "", err
	}
	files, _ := plan.LoadFiles(commonDir(), loaded.Consumable, cluster.State{})
	if files.SiteError != nil {
		return "", files.SiteError
	}
	now, err := model.Reader{Client: newCluster(c)}.Read(c.Context, files.Stored, model.Parts{Jobs: true})
	return status.ClusterMetrics(&now, files.TendedAt), err
}
