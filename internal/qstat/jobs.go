package qstat

import (
	"context"
	"slices"
	"strings"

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
	// Amount is what the job requests of the consumable, or its default.
	Amount float64
	// Model and Memory are its requests for cuda.model and cuda.mem.
	Model  string
	Memory float64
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
		for _, r := range slices.Concat(job.Defaults, job.Requests) {
			switch r.Name {
			case consumable:
				if row.Amount, _ = units.Number(r.Value); strings.EqualFold(r.Value, "true") {
					row.Amount = 1 // as in "-l gpu"
				}
			case "cuda.model":
				row.Model = r.Value
			case "cuda.mem":
				row.Memory, _ = units.Number(r.Value)
			}
		}
		rows = append(rows, row)
	}
	return rows, err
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
		if len(parts) > parts[0].Slots {
			slots[master]--
		}
		for host, count := range slots {
			used[host] += int(parts[0].Amount) * per.Times(count, host == master)
		}
	}
	return used
}
