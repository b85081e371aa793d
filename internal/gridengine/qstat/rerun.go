package qstat

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/spool"
)

// Rerun is what qmaster says about running a job again.
type Rerun struct {
	// Allowed says that the job has "-r y", or has no "-r n" and its queue has rerun.
	Allowed bool
	// Deleted says that qdel has been run on it.
	Deleted bool
	// Count is what CountRerun has last stored.
	Count int
}

// rerunsVariable is in the job's context, which follows it from host to host and ends with it.
func rerunsVariable(id spool.JobID) string { return fmt.Sprint("gpusensor_reruns_", id.Task) }

// Rerun asks about a running job.
func (c Client) Rerun(ctx context.Context, id spool.JobID) (r Rerun, err error) {
	const asItsQueue, yes = 0, 1
	submissions, err := c.Submissions(ctx, []int{id.Number})
	job, exists := submissions[id.Number]
	if err != nil || !exists {
		return Rerun{Deleted: err == nil}, err
	}
	rows, err := c.runningJobsOf(ctx, job.Owner)
	isMaster := func(row Row) bool {
		return row.Number == id.Number && row.IsTask(id.Task) && row.Master && !row.Waits()
	}
	at := slices.IndexFunc(rows, isMaster)
	if err != nil || at < 0 || strings.Contains(rows[at].State, "d") {
		return Rerun{Deleted: err == nil}, err
	}
	r.Count, _ = strconv.Atoi(variable(job.context, rerunsVariable(id)))
	switch r.Count = max(r.Count, 0); job.restart {
	case yes:
		r.Allowed = true
	case asItsQueue:
		var rerunning Selection
		rerunning, err = c.Select(ctx, "-l", "rerun=true")
		for instance := range rerunning {
			queue, host, _ := strings.Cut(instance, "@")
			r.Allowed = r.Allowed || queue == rows[at].Queue && cluster.SameHost(host, rows[at].Host)
		}
	}
	return r, err
}

// CountRerun runs qalter. For another user's job that takes a manager on a submit host.
func (c Client) CountRerun(ctx context.Context, id spool.JobID, count int) error {
	_, err := c.run(ctx, "qalter", "-ac", fmt.Sprint(rerunsVariable(id), "=", count), strconv.Itoa(id.Number))
	return err
}

// TaskFaults returns the hosts of a parallel job that report a fault of its cards. allHeard says
// that each of those with a sensor has looked at its cards since that time.
func (c Client) TaskFaults(
	ctx context.Context, id spool.JobID, hosts []string, since time.Time,
) (faulty []string, allHeard bool, err error) {
	names := []string{attribute.Cards.Name, attribute.TaskFaults.Name}
	listed, err := c.qhost(ctx, "-h", strings.Join(hosts, ","), "-F", nameList(names))
	allHeard = err == nil
	for _, host := range listed {
		faults := attribute.ParseFaultedJobs(host.Load.Get(attribute.TaskFaults.Name))
		if faults.At.Before(since) { // it may be of the job's last run
			allHeard = allHeard && (!host.Up() || host.Load.Get(attribute.Cards.Name) == "")
		} else if slices.Contains(faults.Jobs, id.String()) {
			faulty = append(faulty, host.Name)
		}
	}
	return faulty, allHeard, err
}
