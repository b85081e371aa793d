package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/proc"
)

func jobCommand() *cli.Command {
	return &cli.Command{
		Name: "job", Usage: "show how a running or ended job used its GPUs, from the cluster's records or those in FILEs",
		ArgsUsage:   "[JOB[.TASK] [FILE...]]",
		Description: "Without JOB it shows the job that it is called from, which may be a qrsh or a qlogin.",
		Flags: []cli.Flag{
			switchFlag("all", fmt.Sprintf("show every task and host, even if there are over %d", accounting.MaxRuns)),
			jsonFlag(), timeoutFlag(),
		},
		Action: showJob,
	}
}

func showJob(c *cli.Context) error {
	id, err := jobInQuestion(c)
	if err != nil {
		return err
	}
	var records []usage.Record
	source := newRecordSource(c, func(r *usage.Record) { records = append(records, *r) })
	source.Job = id.Number
	if err := readJob(c, source); err != nil {
		return err
	}
	choices := accounting.ChoicesOf(source.site, source.offers)
	report, found := accounting.NewJobReport(id, records, choices, source.price(c))
	if found && report.IsComplete() {
		source.caveats.Lacking, source.caveats.HostsUnchecked = nil, ""
	}
	if source.warnOfCaveats(); !found {
		return whyNoRecord(c, id, source)
	}
	if report.Caveats = source.caveats; c.Bool("json") {
		_, err = fmt.Print(asJSON(report))
	} else {
		_, err = fmt.Print(report.Text(c.Bool("all"), colored()))
	}
	return err
}

// jobInQuestion takes an empty argument for none, since qrsh and qlogin do not set $JOB_ID.
func jobInQuestion(c *cli.Context) (spool.JobID, error) {
	if word := c.Args().First(); word != "" {
		id, err := accounting.ParseJob(word)
		if err != nil {
			return id, usageError(c, "%.40q: %v", word, err)
		}
		return id, nil
	}
	if here, err := state.Open(state.RunDir); err == nil {
		if task, found := here.Spool.TaskOf(proc.Self()); found {
			return task.Job, nil
		}
	}
	if id, err := accounting.ParseJob(os.Getenv("JOB_ID")); err == nil { // on a host without the sensor
		return id, nil
	}
	return spool.JobID{}, usageError(c,
		"which job? qstat lists those that run, and gpusensor usage --cluster --by job those that have ended")
}

// jobPatience is short, since qmaster only adds to the answer.
func jobPatience(c *cli.Context) time.Duration {
	if c.IsSet("timeout") {
		return c.Duration("timeout")
	}
	return 3 * time.Second
}

// readJob reads this host's own records where the cluster has no shared folder.
func readJob(c *cli.Context, source *recordSource) error {
	if files := c.Args().Tail(); len(files) > 0 {
		return source.readNamed(files)
	}
	folder, err := source.sharedFolder(c)
	if err != nil {
		return err
	} else if folder != "" {
		return source.readCluster(c, folder, jobPatience(c), time.Time{})
	}
	var pending []usage.Record
	if here, err := state.Open(state.RunDir); err == nil {
		for _, tally := range here.PendingUsage() {
			pending = append(pending, tally.Record)
		}
	}
	paths, err := hostLogs(source.config)
	if paths == nil && pending == nil || err != nil {
		return cmp.Or(err, noSharedFolder())
	}
	source.caveats.HostsUnchecked = "there is no shared folder, so only this host's were read"
	return source.Files(paths, pending)
}

func whyNoRecord(c *cli.Context, id spool.JobID, source *recordSource) error {
	name := cmp.Or(c.Args().First(), fmt.Sprint(id.Number))
	if c.NArg() > 1 {
		return hint.Errorf("gpusensor usage --by job FILE... lists the jobs there",
			"these files have no record of job %s", name)
	}
	// Without them, the answer is only vaguer.
	rows, _ := qstat.Client{Env: os.Environ(), Timeout: jobPatience(c)}.Jobs(c.Context)
	rows = slices.DeleteFunc(rows, func(row qstat.Row) bool {
		return row.Number != id.Number || id.Task != 0 && row.Host != "" && !row.IsTask(id.Task)
	})
	switch {
	case len(rows) == 0:
		return hint.Errorf(
			"a record arrives within a load interval, for a job that was granted GPUs in a queue that has the hooks",
			"there is no record of job %s", name)
	case !slices.ContainsFunc(rows, func(row qstat.Row) bool { return row.AsksForGPUs(source.site) }):
		return hint.Errorf("gpusensor status --cluster shows what can be requested", "job %s requests no GPU", name)
	case !slices.ContainsFunc(rows, func(row qstat.Row) bool { return row.Host != "" }):
		return hint.Errorf(fmt.Sprint("gpusensor why ", id.Number, " says what it waits for"),
			"job %s has not started", name)
	}
	return hint.Errorf("try again after a load interval; if this stays, its queue may lack the hooks",
		"job %s runs, but no figures have arrived yet", name)
}
