package cli

import (
	"os"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

func usageCommand() *cli.Command {
	return &cli.Command{
		Name: "usage", Usage: "sum the usage records of the cluster, in FILEs, or in this host's log and its rotations", ArgsUsage: "[FILE...]",
		Flags: []cli.Flag{
			switchFlag("cluster", "read every host's records; works on any submit host"),
			&cli.StringSliceFlag{
				Name: "by", DefaultText: "user",
				Usage: "sum by those in `LIST`: user, job, project, department, queue, model, host, month, day",
			},
			&cli.StringFlag{Name: "since", Usage: "count from `TIME`, such as 2026-11-03, 2026-11-03T09:30 or 30d"},
			&cli.StringFlag{Name: "until", Usage: "count up to the start of `TIME`"},
			&cli.StringFlag{Name: "month", Usage: "count only `MONTH`, such as 2026-11, this or last"},
			&cli.StringSliceFlag{Name: "user", Usage: "count only the users in `LIST`"},
			&cli.StringSliceFlag{Name: "project", Usage: "count only the projects in `LIST`"},
			&cli.StringSliceFlag{Name: "job", Usage: "count only the jobs in `LIST`, each JOB or JOB.TASK"},
			jsonFlag(), switchFlag("csv", "print CSV"), timeoutFlag(),
		},
		Action: sumUsage,
	}
}

func sumUsage(c *cli.Context) error {
	sums, err := wantedSums(c)
	if err != nil {
		return err
	}
	debug.SetGCPercent(50) // the sums hold few pointers, so collecting often costs little
	source := newRecordSource(c, sums.Add)
	sums.Price = source.price(c)
	if source.Since = sums.Filter.Since; len(sums.Filter.Jobs) == 1 {
		source.Job = sums.Filter.Jobs[0].Number
	}
	err = readUsage(c, source, sums.Filter.Until)
	if source.warnOfCaveats(); err != nil {
		return err
	}
	if sums.WithoutProject > 0 {
		warn("left out %s from before projects were recorded", text.Count(sums.WithoutProject, "record"))
	}
	switch {
	case c.Bool("json"):
		return sums.WriteJSON(os.Stdout, source.caveats)
	case c.Bool("csv"):
		return sums.WriteCSV(os.Stdout)
	case sums.IsEmpty() && c.Bool("cluster"):
		defer warn("no record matches; only jobs in queues that have the hooks (gpusensor setup) leave records")
	case sums.IsEmpty():
		defer warn("no record matches")
	}
	return sums.WriteTable(os.Stdout, accounting.Layout{
		Total: c.Bool("cluster"), Bars: term.IsTerminal(int(os.Stdout.Fd())),
	})
}

func readUsage(c *cli.Context, source *recordSource, until time.Time) error {
	if c.Args().Present() {
		return source.readNamed(c.Args().Slice())
	}
	if c.Bool("cluster") {
		folder, err := source.sharedFolder(c)
		if err != nil {
			return err
		} else if folder == "" {
			return noSharedFolder()
		}
		return source.readCluster(c, folder, c.Duration("timeout"), until)
	}
	loaded, err := loadConfig(c)
	if err != nil {
		return err
	}
	paths, err := hostLogs(loaded)
	if err != nil {
		return err
	} else if paths == nil {
		return hint.Errorf("gpusensor usage --cluster reads those of all hosts", "this host has no usage log")
	}
	return source.Files(paths, false, nil)
}

func wantedSums(c *cli.Context) (sums *accounting.Sums, err error) {
	if c.Bool("json") && c.Bool("csv") {
		return nil, usageError(c, "--json and --csv exclude each other")
	} else if c.Bool("cluster") && c.Args().Present() {
		return nil, usageError(c, "--cluster takes no FILE, but got %q", c.Args().First())
	}
	sums = &accounting.Sums{}
	var by, jobs []string
	lists := map[string]*[]string{"by": &by, "job": &jobs, "user": &sums.Filter.Users, "project": &sums.Filter.Projects}
	for name, list := range lists {
		if *list, err = listFlag(c, name); err != nil {
			return nil, err
		}
	}
	if by == nil {
		by = []string{accounting.User.String()}
	}
	if sums.By, err = accounting.ParseDimensions(by); err != nil {
		return nil, usageError(c, "--by: %v", err)
	}
	for _, job := range jobs {
		id, err := accounting.ParseJob(job)
		if err != nil {
			return nil, usageError(c, "--job %.40q: %v", job, err)
		}
		sums.Filter.Jobs = append(sums.Filter.Jobs, id)
	}
	sums.Filter.Period, err = wantedPeriod(c)
	return sums, err
}

func wantedPeriod(c *cli.Context) (period accounting.Period, err error) {
	now := time.Now()
	if c.IsSet("month") {
		if c.IsSet("since") || c.IsSet("until") {
			return period, usageError(c, "--month does not go with --since or --until")
		} else if period, err = accounting.ParseMonth(c.String("month"), now); err != nil {
			return period, usageError(c, "--month %.40q: %v", c.String("month"), err)
		}
	}
	for name, edge := range map[string]*time.Time{"since": &period.Since, "until": &period.Until} {
		if !c.IsSet(name) {
			continue
		} else if *edge, err = accounting.ParseTime(c.String(name), now); err != nil {
			return period, usageError(c, "--%s %.40q: %v", name, c.String(name), err)
		}
	}
	if !period.Until.IsZero() && !period.Since.Before(period.Until) {
		return period, usageError(c, "--until must be later than --since; a day or a month stands for its first moment")
	}
	return period, nil
}
