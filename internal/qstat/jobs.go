package qstat

import (
	"context"
	"slices"
	"strings"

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
	Master, Parallel bool
	// Amount is what the job requests of the consumable, or its default.
	Amount float64
}

type listedRequest struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

type listedJob struct {
	Number   int             `xml:"JB_job_number"`
	Tasks    string          `xml:"tasks"`
	Queue    string          `xml:"queue_name"`
	Role     string          `xml:"master"`
	Slots    string          `xml:"granted_pe"`
	Requests []listedRequest `xml:"hard_request"`
	Defaults []listedRequest `xml:"def_hard_request"`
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
		row := Row{Number: job.Number, Tasks: job.Tasks, Master: job.Role != "SLAVE", Parallel: job.Slots != ""}
		_, row.Host, _ = strings.Cut(job.Queue, "@")
		for _, r := range slices.Concat(job.Defaults, job.Requests) {
			if r.Name != consumable {
				continue
			}
			if row.Amount, _ = units.Number(r.Value); strings.EqualFold(r.Value, "true") {
				row.Amount = 1 // as in "-l gpu"
			}
		}
		rows = append(rows, row)
	}
	return rows, err
}
