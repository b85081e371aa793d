package qstat

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

// Row is a line of "qstat -g t": a waiting job, a running job or array task, or one slot of
// a running parallel job.
type Row struct {
	Number int
	// Tasks is an array's task or range of tasks.
	Tasks string
	// Host is empty for a job that waits.
	Host string
	// Master is set unless this is one of a parallel job's other slots.
	Master bool
	// Slots are those of the whole job, if it runs.
	Slots int
	State string
	// Request includes the count's default.
	Request site.ScopedRequest
	// scoped says that the job requests the count for only its master task or only the others.
	scoped bool
}

// GPUs returns the amount of the count that the job's largest task asks for.
func (r Row) GPUs() float64 { return r.Request.Largest().GPUs }

type namedValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

type listedJob struct {
	Number   int          `xml:"JB_job_number"`
	Tasks    string       `xml:"tasks"`
	Queue    string       `xml:"queue_name"`
	Role     string       `xml:"master"`
	Slots    int          `xml:"granted_pe"`
	State    string       `xml:"state"`
	Requests []namedValue `xml:"hard_request"`
	Defaults []namedValue `xml:"def_hard_request"`
	// Open Cluster Scheduler has separate lists for the master task and for the other tasks.
	MasterRequests []namedValue `xml:"master_hard_request"`
	SlaveRequests  []namedValue `xml:"slave_hard_request"`
}

// Jobs lists the jobs that the options of qstat select.
func (c Client) Jobs(ctx context.Context, s site.Site, options ...string) ([]Row, error) {
	document, err := c.run(ctx, "qstat", append([]string{"-xml", "-r", "-g", "t"}, options...)...)
	if err != nil {
		return nil, err
	}
	return parseJobs(document, s)
}

// parseJobs reads the output of "qstat -xml -r -g t".
func parseJobs(document []byte, s site.Site) ([]Row, error) {
	var listing struct {
		Running []listedJob `xml:"queue_info>job_list"`
		Waiting []listedJob `xml:"job_info>job_list"`
	}
	err := decode(document, &listing)
	var rows []Row
	for _, job := range append(listing.Running, listing.Waiting...) {
		row := Row{Number: job.Number, Tasks: job.Tasks, Master: job.Role != "SLAVE", Slots: max(job.Slots, 1), State: job.State}
		_, row.Host, _ = strings.Cut(job.Queue, "@")
		row.addRequests(s, site.AllTasks, slices.Concat(job.Defaults, job.Requests))
		row.addRequests(s, site.MasterTask, job.MasterRequests)
		row.addRequests(s, site.SlaveTasks, job.SlaveRequests)
		rows = append(rows, row)
	}
	return rows, err
}

func (r *Row) addRequests(s site.Site, scope site.Scope, requests []namedValue) {
	for _, request := range requests {
		r.Request.Add(s, scope, request.Name, request.Value)
		if request.Name == s.Count.Name && scope != site.AllTasks {
			r.scoped = true
		}
	}
}

// Delete runs qdel. For another user's job that takes a manager on a submit host.
func (c Client) Delete(ctx context.Context, id spool.JobID) error {
	_, err := c.run(ctx, "qdel", strconv.Itoa(id.Number))
	return err
}

// InUse returns how much of the count the rows' running jobs are charged on each host.
// How a parallel job is charged is not in the rows, and takes one more call.
func (c Client) InUse(ctx context.Context, rows []Row, s site.Site) map[string]int {
	per := site.PerJob
	runsInParallel := func(r Row) bool { return r.Host != "" && r.Slots > 1 && r.GPUs() > 0 }
	if i := slices.IndexFunc(rows, runsInParallel); i >= 0 {
		// A job that has just ended has no details; then the count is taken to be per job.
		if d, err := c.details(ctx, spool.JobID{Number: rows[i].Number}, s); err == nil && d.requested {
			per = d.per
		}
	}
	return inUse(rows, per)
}

func inUse(rows []Row, per site.Per) map[string]int {
	type task struct {
		number int
		tasks  string
	}
	byTask := map[task][]Row{}
	for _, row := range rows {
		if row.Host != "" && row.GPUs() > 0 {
			key := task{row.Number, row.Tasks}
			byTask[key] = append(byTask[key], row)
		}
	}
	used := map[string]int{}
	for _, parts := range byTask {
		slots, master := map[string]int{}, ""
		for _, row := range parts {
			slots[row.Host]++
			if row.Master {
				master = row.Host
			}
		}
		// Unless the job is its own first task, the master has a row beside those of the slots.
		// Only a scoped request is charged for that row too.
		if master != "" && len(parts) > parts[0].Slots && !parts[0].scoped {
			slots[master]--
		}
		for host, count := range slots {
			used[host] += parts[0].Request.Charge(per, site.Place{Slots: count, Master: host == master})
		}
	}
	return used
}
