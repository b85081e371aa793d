package cli

import (
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

func usageCommand() *cli.Command {
	return &cli.Command{
		Name: "usage", Usage: "sum the usage records in FILEs, or in this host's log and its rotations", ArgsUsage: "[FILE...]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "by", Value: "user", Usage: "sum by `user` or job"},
			jsonFlag(), switchFlag("csv", "print CSV"),
		},
		Action: sumUsage,
	}
}

func sumUsage(c *cli.Context) error {
	if by := c.String("by"); by != "user" && by != "job" {
		return usageError(c, "--by is user or job, not %q", by)
	} else if c.Bool("json") && c.Bool("csv") {
		return usageError(c, "--json and --csv exclude each other")
	}
	paths, err := usageLogs(c)
	if err != nil {
		return err
	}
	sums := usage.Sums{ByJob: c.String("by") == "job"}
	if err := addUsageLogs(&sums, paths); err != nil {
		return err
	}
	if c.Bool("json") {
		return sums.WriteJSON(os.Stdout)
	} else if c.Bool("csv") {
		return sums.WriteCSV(os.Stdout)
	}
	return sums.WriteTable(os.Stdout)
}

// addUsageLogs warns of damaged lines, and fails if there are no others.
func addUsageLogs(sums *usage.Sums, paths []string) error {
	const maxWarnings = 20
	records, damaged := 0, 0
	add := func(r usage.Record) error {
		records++
		sums.Add(r)
		return nil
	}
	skip := func(err error) {
		damaged++
		if damaged <= maxWarnings {
			warn("skipped %v", err)
		}
	}
	for _, path := range paths {
		if err := usage.ReadFile(path, add, skip); err != nil {
			return hint.With(err, "name readable usage logs")
		}
	}
	if damaged > 0 && records == 0 {
		return hint.Errorf("name a log that gpusensor wrote", "no usage record in %s", text.Count(damaged, "line"))
	}
	if damaged > maxWarnings {
		warn("skipped %d damaged lines in all", damaged)
	}
	return nil
}

// usageLogs returns the files named on the command line, or else this host's log and its rotations.
func usageLogs(c *cli.Context) ([]string, error) {
	if c.Args().Present() {
		return c.Args().Slice(), nil
	}
	loaded, err := loadConfig(c)
	if err != nil {
		return nil, err
	}
	settings, err := loaded.Usage()
	if err != nil {
		return nil, err
	}
	paths, _ := filepath.Glob(settings.Log + `[.\-][0-9]*`)
	if _, err := os.Stat(settings.Log); err == nil {
		paths = append(paths, settings.Log)
	}
	if paths == nil || settings.Log == "" {
		return nil, hint.Errorf("run this on an execution host where a GPU job has ended, or name the log files", "this host has no usage log")
	}
	return paths, nil
}
