package qstat

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/syntax"
)

// Row is a line of "qstat -g t": a waiting job, a running job or array task, or one slot of
// a running parallel job.
type Row struct {
	Number int
	// Tasks is an array's task or range of tasks.
	Tasks string
	Owner string
	// Queue and Host are empty for a job that waits.
	Queue, Host string
	// Master is set unless this is one of a parallel job's other slots.
	Master bool
	// Slots are those of the whole job: the granted ones, or the fewest that it asks for.
	Slots int
	State string
	// Items are the job's hard -l, with the defaults of consumables. Soft names its soft ones.
	Items []Item
	Soft  []string
	// Queues are the job's hard -q, and Environment its -pe.
	Queues      []string
	Environment string
	// lacksDefaults says that Items has only what the job itself requests.
	lacksDefaults bool
}

// Item is one request of -l.
type Item struct {
	Scope       site.Scope
	Name, Value string
}

// Request returns what the job asks for in the way of GPUs.
func (r Row) Request(s site.Site) (request site.ScopedRequest) {
	for _, item := range r.Items {
		request.Add(s, item.Scope, item.Name, item.Value)
	}
	if r.lacksDefaults {
		return request.WithDefaults(s)
	}
	return request
}

// Requests reports whether the job asks for more than 0 of the complex.
func (r Row) Requests(name string) bool {
	return slices.ContainsFunc(r.Items, func(item Item) bool {
		if item.Name != name {
			return false
		}
		amount, err := site.Amount(item.Value)
		return amount > 0 || err != nil
	})
}

// AsksForGPUs reports whether the job requests a count, or is in or for a queue whose slots are cards.
func (r Row) AsksForGPUs(s site.Site) bool {
	if r.Request(s).AsksForGPUs() {
		return true
	}
	if r.Host != "" {
		return s.CountsSlotsOf(r.Queue)
	}
	return s.SlotQueues != nil && (site.SoundsLikeGPUs(r.Environment) || r.Queues != nil && slices.ContainsFunc(s.SlotQueues, r.MayRunIn))
}

// MayRunIn reports whether the job's -q admits the queue, or some of its instances.
func (r Row) MayRunIn(queue string) bool {
	return r.Queues == nil || slices.ContainsFunc(r.Queues, func(item string) bool {
		expression, _, _ := strings.Cut(item, "@")
		return syntax.Match(cmp.Or(expression, "*"), queue)
	})
}

type namedValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

type listedJob struct {
	Number      int          `xml:"JB_job_number"`
	Tasks       string       `xml:"tasks"`
	Owner       string       `xml:"JB_owner"`
	Queue       string       `xml:"queue_name"`
	Role        string       `xml:"master"`
	Slots       int          `xml:"granted_pe"`
	Environment namedValue   `xml:"requested_pe"`
	State       string       `xml:"state"`
	Queues      []string     `xml:"hard_req_queue"`
	Requests    []namedValue `xml:"hard_request"`
	Soft        []namedValue `xml:"soft_request"`
	Defaults    []namedValue `xml:"def_hard_request"`
	// Open Cluster Scheduler has separate lists for the master task and for the other tasks.
	MasterRequests []namedValue `xml:"master_hard_request"`
	SlaveRequests  []namedValue `xml:"slave_hard_request"`
}

// Jobs lists everybody's jobs, running and waiting.
func (c Client) Jobs(ctx context.Context) ([]Row, error) {
	if c.defaultsChangeListings() {
		return c.jobsFromDetails(ctx)
	}
	return c.list(ctx, "prs", "*")
}

func (c Client) runningJobsOf(ctx context.Context, owner string) ([]Row, error) {
	if c.defaultsChangeListings() {
		return c.jobsFromDetails(ctx)
	}
	return c.list(ctx, "r", owner)
}

// list gives each option that defaultsChangeListings takes for harmless, and so overrides it.
func (c Client) list(ctx context.Context, states, users string) ([]Row, error) {
	document, err := c.run(ctx, "qstat", "-xml", "-r", "-g", "t", "-s", states, "-u", users)
	if err != nil {
		return nil, err
	}
	return parseJobs(document)
}

// parseJobs reads the output of "qstat -xml -r -g t".
func parseJobs(document []byte) ([]Row, error) {
	var listing struct {
		Running []listedJob `xml:"queue_info>job_list"`
		Waiting []listedJob `xml:"job_info>job_list"`
	}
	err := decode(document, &listing)
	var rows []Row
	for _, job := range append(listing.Running, listing.Waiting...) {
		// A range of slots is written as 4-8 or 4,8.
		fewest, _ := strconv.Atoi(job.Environment.Value[:strings.IndexAny(job.Environment.Value+"-", "-,")])
		row := Row{
			Number: job.Number, Tasks: job.Tasks, Owner: job.Owner, Master: job.Role != "SLAVE", Slots: max(cmp.Or(job.Slots, fewest), 1),
			State: job.State, Queues: job.Queues, Environment: job.Environment.Name,
		}
		row.Queue, row.Host, _ = strings.Cut(job.Queue, "@")
		lists := [...][]namedValue{site.AllTasks: append(job.Defaults, job.Requests...), site.MasterTask: job.MasterRequests, site.SlaveTasks: job.SlaveRequests}
		for scope, list := range lists {
			for _, item := range list {
				row.Items = append(row.Items, Item{site.Scope(scope), item.Name, item.Value})
			}
		}
		for _, item := range job.Soft {
			row.Soft = append(row.Soft, item.Name)
		}
		rows = append(rows, row)
	}
	return rows, err
}

// Delete runs qdel. For another user's job that takes a manager on a submit host.
func (c Client) Delete(ctx context.Context, id spool.JobID) error {
	_, err := c.run(ctx, "qdel", strconv.Itoa(id.Number))
	return err
}
