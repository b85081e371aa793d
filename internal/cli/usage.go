package cli

import (
	"bytes"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/report"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

func usageCommand() *cli.Command {
	return &cli.Command{
		Name: "usage", ArgsUsage: "[FILE...]",
		Usage: "sum the usage records of the cluster, in FILEs, or in this host's log and its rotations",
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
			&cli.StringFlag{
				Name: "html", TakesFile: true,
				Usage: "write a report of the period, by default last month, to `FILE`; --csv or --json prints its figures",
			},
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
	// The sums hold few pointers, so collecting often costs little. Those by job are nearly all of the heap.
	growth := 50
	if slices.Contains(sums.By, accounting.Job) {
		growth = 10
	}
	debug.SetGCPercent(growth)
	if c.IsSet("html") {
		return writeReport(c, sums.Filter.Period)
	}
	source := newRecordSource(c, sums.Add)
	if sums.Price = source.price(c); c.Bool("cluster") && slices.Contains(sums.By, accounting.Department) {
		source.addDepartments(c)
	}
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
	return source.Files(paths, nil)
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

// writeReport is usage with --html.
func writeReport(c *cli.Context, period accounting.Period) error {
	path, now := c.String("html"), time.Now().Truncate(time.Second)
	if err := checkReportFlags(c, path); err != nil {
		return err
	}
	period, err := report.PeriodFor(period, now)
	if err != nil {
		return usageError(c, "--html: %v", err)
	}
	source := newRecordSource(c, nil)
	records := report.NewRecords(period, source.price(c))
	if source.Each, source.Since = records.Add, records.NeededSince(); c.Bool("cluster") {
		source.addDepartments(c)
	}
	err = readUsage(c, source, period.Until)
	if source.warnOfCaveats(); err != nil {
		return err
	}
	history := report.History{Absent: "without --cluster a report has no history, and may lack hosts"}
	if c.Bool("cluster") {
		history = report.LoadHistory(commonDir(), now)
	}
	figures := report.New(records, history, source.caveats, now)
	for _, note := range figures.Notes {
		warn("%s", note)
	}
	var page bytes.Buffer
	if err := figures.WriteHTML(&page); err != nil {
		return err
	} else if err := os.WriteFile(path, page.Bytes(), 0o666); err != nil {
		return hint.With(err, "give --html a file that you can write")
	}
	if c.Bool("json") {
		_, err = os.Stdout.WriteString(asJSON(figures))
	} else if c.Bool("csv") {
		err = figures.WriteCSV(os.Stdout)
	}
	return err
}

func checkReportFlags(c *cli.Context, path string) error {
	for _, name := range []string{"by", "user", "project", "job"} {
		if c.IsSet(name) {
			return usageError(c, "--html reports on all jobs, and does not go with --%s", name)
		}
	}
	if path == "" || path[0] == '-' {
		return usageError(c, "--html needs the FILE to write, but got %q", path)
	}
	// With FILE forgotten, the first log would take its place.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 &&
		!strings.Contains(strings.ToLower(info.Name()), ".htm") {
		return usageError(c, "--html would overwrite %s; name a new file, or one that ends in .html", path)
	}
	return nil
}
