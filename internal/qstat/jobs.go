package qstat

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/spec"
	"gpusensor/internal/spool"
	"gpusensor/internal/units"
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
	// Amount is what the job requests of the consumable, or its default: the larger of
	// masterAmount and slaveAmount, which are for those tasks of a parallel job.
	Amount, masterAmount, slaveAmount float64
	// scoped says that the job has a request for only one of those.
	scoped bool
	// Needs are what it asks of its cards.
	Needs spec.Needs
}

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
	// Open Cluster Scheduler lists apart what is only for the master task or the others.
	MasterRequests []namedValue `xml:"master_hard_request"`
	SlaveRequests  []namedValue `xml:"slave_hard_request"`
}

// Jobs lists the jobs that the options of qstat select.
func (c Client) Jobs(ctx context.Context, consumable string, options ...string) ([]Row, error) {
	document, err := c.run(ctx, "qstat", append([]string{"-xml", "-r", "-g", "t"}, options...)...)
	if err != nil {
		return nil, err
	}
	return parseJobs(document, consumable)
}

func parseJobs(document []byte, consumable string) ([]Row, error) {
	var listing struct {
		Running []listedJob `xml:"queue_info>job_list"`
		Waiting []listedJob `xml:"job_info>job_list"`
	}
	err := decode(document, &listing)
	var rows []Row
	for _, job := range append(listing.Running, listing.Waiting...) {
		row := Row{Number: job.Number, Tasks: job.Tasks, Master: job.Role != "SLAVE", Slots: max(job.Slots, 1), State: job.State}
		_, row.Host, _ = strings.Cut(job.Queue, "@")
		row.masterAmount = amountIn(slices.Concat(job.Defaults, job.Requests, job.MasterRequests), consumable)
		row.slaveAmount = amountIn(slices.Concat(job.Defaults, job.Requests, job.SlaveRequests), consumable)
		row.Amount = max(row.masterAmount, row.slaveAmount)
		row.scoped = amountIn(job.MasterRequests, consumable)+amountIn(job.SlaveRequests, consumable) > 0
		// One host has to meet the needs of a task that has GPUs.
		scoped := job.MasterRequests
		if row.slaveAmount > row.masterAmount {
			scoped = job.SlaveRequests
		}
		for _, r := range slices.Concat(job.Requests, scoped) {
			row.Needs.Add(r.Name, r.Value)
		}
		rows = append(rows, row)
	}
	return rows, err
}

// amountIn returns the last of the requests for the consumable.
func amountIn(requests []namedValue, consumable string) (amount float64) {
	for _, r := range requests {
		if r.Name != consumable {
			continue
		}
		number, _, _ := strings.Cut(r.Value, "(") // an RSMAP's ids
		if amount, _ = units.Number(number); strings.EqualFold(r.Value, "true") {
			amount = 1 // as in "-l gpu"
		}
	}
	return amount
}

// Delete deletes a job, as a manager may on a submit host.
func (c Client) Delete(ctx context.Context, id spool.JobID) error {
	_, err := c.run(ctx, "qdel", strconv.Itoa(id.Number))
	return err
}

// InUse returns how much of the consumable the rows' running jobs are charged on each host.
// How a parallel job is charged is not in the rows, and takes one more call.
func (c Client) InUse(ctx context.Context, rows []Row, consumable string) map[string]int {
	per := PerJob
	if i := slices.IndexFunc(rows, func(r Row) bool { return r.Host != "" && r.Slots > 1 && r.Amount > 0 }); i >= 0 {
		// A job that has just ended has no details, and leaves the usual way.
		if d, err := c.details(ctx, spool.JobID{Number: rows[i].Number}, consumable); err == nil && d.requests != nil {
			per = d.requests[0].per()
		}
	}
	return inUse(rows, per)
}

func inUse(rows []Row, per Per) map[string]int {
	type task struct {
		number int
		tasks  string
	}
	byTask := map[task][]Row{}
	for _, row := range rows {
		if key := (task{row.Number, row.Tasks}); row.Host != "" && row.Amount > 0 {
			byTask[key] = append(byTask[key], row)
		}
	}
	used := map[string]int{}
	for _, parts := range byTask {
		slots, master := map[string]int{}, ""
		for _, row := range parts {
			if slots[row.Host]++; row.Master {
				master = row.Host
			}
		}
		// Unless the job is its own first task, the master has a row beside those of the slots.
		// Only a scoped request is charged for that row too.
		if len(parts) > parts[0].Slots && !parts[0].scoped {
			slots[master]--
		}
		for host, count := range slots {
			used[host] += parts[0].chargedFor(per, count, host == master)
		}
	}
	return used
}

// chargedFor returns what the job is charged on a host where it has that many slots.
func (r Row) chargedFor(per Per, slots int, master bool) int {
	switch {
	case !master:
		return int(r.slaveAmount) * per.Times(slots, false)
	case per == PerSlot:
		return int(r.masterAmount) + int(r.slaveAmount)*max(slots-1, 0)
	case slots > 1 || per == PerJob:
		return int(r.Amount)
	}
	return int(r.masterAmount)
}
