package qstat

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/list"
)

// Row is a line of "qstat -g t": a waiting job, a running job or array task, or one slot of
// a running parallel job.
type Row struct {
	Number int
	// Tasks is an array's task or range of tasks.
	Tasks string
	Owner string
	// Project and OverrideTickets are known only from JobsWithTickets, and the first from RunningWithProjects.
	Project         string
	OverrideTickets int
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
	// Priority is 0 until the scheduler has ranked the job. Started is zero for a job that waits.
	Priority float64
	Started  time.Time
	// Place is the row's in the listing, which goes by more decimals of the Priority than it shows.
	Place int
	// MayBeHeld says that the user's default options hide whether a waiting job is held, and its priority.
	MayBeHeld bool
	// lacksDefaults says that Items has only what the job itself requests.
	lacksDefaults bool
}

// Item is one request of -l.
type Item struct {
	Scope       site.Scope
	Name, Value string
	// Per and Type are those of the complex, and known only in a Submission. Per is empty if that is no consumable.
	Per  site.Per
	Type Type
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

// Requested returns the value that the job has for a complex, or "".
func (r Row) Requested(name string) string {
	for _, item := range slices.Backward(r.Items) {
		if item.Name == name {
			return item.Value
		}
	}
	return ""
}

// AsksForGPUs reports whether the job requests a count, or is in or for a queue whose slots are cards.
func (r Row) AsksForGPUs(s site.Site) bool {
	if r.Request(s).AsksForGPUs() {
		return true
	}
	if r.Host != "" {
		return s.CountsSlotsOf(r.Queue)
	}
	namesSlotQueue := r.Queues != nil && slices.ContainsFunc(s.SlotQueues, r.MayRunIn)
	return namesSlotQueue || s.SlotQueues != nil && site.SoundsLikeGPUs(r.Environment)
}

// CardsForBudget returns how many a budget must allow for a waiting job to start. Its quota limits each count
// on its own, and the slots of the queues in which those are cards. Of a count for each host it sees one host's.
func (r Row) CardsForBudget(s site.Site) int {
	asked, cards := r.Request(s), 0.0
	for _, count := range s.OfWholeCards().Counts {
		least, _ := asked.Demand(count).Total(r.Slots, cluster.OnOneHost)
		cards = max(cards, least)
	}
	isOther := func(item string) bool { queue, _, _ := strings.Cut(item, "@"); return !s.CountsSlotsOf(queue) }
	if r.Queues != nil && !slices.ContainsFunc(r.Queues, isOther) {
		cards = max(cards, float64(r.Slots))
	}
	return int(math.Round(cards))
}

// MayRunIn reports whether the job's -q admits the queue, or some of its instances.
func (r Row) MayRunIn(queue string) bool {
	matches := func(item string) bool { return syntax.MatchQueue(item, queue) }
	return r.Queues == nil || slices.ContainsFunc(r.Queues, matches)
}

// Waits reports whether the row is of a job, or of tasks, that have not been placed.
func (r Row) Waits() bool { return r.Host == "" }

// IsTask reports whether a running row is of that task. A job that is no array is task 1.
func (r Row) IsTask(task int) bool { return cmp.Or(r.Tasks, "1") == strconv.Itoa(task) }

// Suspended reports whether the job is, by itself, with its queue, or for a threshold.
func (r Row) Suspended() bool { return strings.ContainsAny(r.State, "sST") }

// InError reports whether the job must be cleared with qmod -cj before it can run.
func (r Row) InError() bool { return strings.Contains(r.State, "E") }

// Held reports whether the job is on hold or depends on another.
func (r Row) Held() bool { return strings.Contains(r.State, "h") }

// Jobs lists everybody's jobs, running and waiting.
func (c Client) Jobs(ctx context.Context) ([]Row, error) { return c.jobs(ctx) }

// JobsWithTickets is Jobs with their projects and tickets, which make the listing half as long again.
func (c Client) JobsWithTickets(ctx context.Context) ([]Row, error) {
	return c.jobs(ctx, "-ext", "-pri") // -ext alone leaves out the times of start and submission
}

func (c Client) jobs(ctx context.Context, more ...string) ([]Row, error) {
	if c.defaultsChangeListings() {
		rows, err := c.jobsFromDetails(ctx)
		return c.withStanding(ctx, rows, more...), err
	}
	return c.list(ctx, "prs", "*", more...)
}

// SetTickets gives jobs override tickets, as only a manager or an operator may. A job may have ended meanwhile.
func (c Client) SetTickets(ctx context.Context, tickets int, jobs []int) error {
	output, err := c.run(ctx, "qalter", "-ot", strconv.Itoa(tickets), strings.Join(list.Map(jobs, strconv.Itoa), ","))
	if err != nil && strings.Contains(string(output)+err.Error(), "does not exist") {
		return nil
	}
	return err
}

// RunningWithProjects lists everybody's running jobs.
func (c Client) RunningWithProjects(ctx context.Context) ([]Row, error) {
	if c.defaultsChangeListings() {
		return c.jobsFromDetails(ctx)
	}
	return c.list(ctx, "r", "*", "-ext")
}

func (c Client) runningJobsOf(ctx context.Context, owner string) ([]Row, error) {
	if c.defaultsChangeListings() {
		return c.jobsFromDetails(ctx)
	}
	return c.list(ctx, "r", owner)
}

// list gives each option that defaultsChangeListings takes for harmless, and so overrides it.
func (c Client) list(ctx context.Context, states, users string, more ...string) ([]Row, error) {
	arguments := append([]string{"-xml", "-r", "-g", "t", "-s", states, "-u", users}, more...)
	document, err := c.run(ctx, "qstat", arguments...)
	if err != nil {
		return nil, err
	}
	return parseJobs(document)
}

// parseJobs reads the output of "qstat -xml -r -g t".
func parseJobs(document []byte) (rows []Row, err error) {
	var row Row
	var granted, fewest int
	request := func(scope site.Scope, t tag) {
		row.Items = append(row.Items, Item{Scope: scope, Name: t.attribute("name"), Value: t.text()})
	}
	for t := range tags(document) {
		switch string(t.name) {
		case "job_list":
			row, granted, fewest = Row{Master: true, Place: len(rows)}, 0, 0
		case "JB_job_number":
			row.Number, _ = strconv.Atoi(t.text())
		case "tasks":
			row.Tasks = t.text()
		case "JB_owner":
			row.Owner = t.text()
		case "JB_project":
			row.Project = t.text()
		case "JB_override_tickets":
			row.OverrideTickets, _ = strconv.Atoi(t.text())
		case "queue_name":
			row.Queue, row.Host, _ = strings.Cut(t.text(), "@")
		case "master":
			row.Master = t.text() != "SLAVE"
		case "granted_pe":
			granted, _ = strconv.Atoi(t.text())
		case "requested_pe":
			slots := t.text() + "-" // a range is written as 4-8 or 4,8
			fewest, _ = strconv.Atoi(slots[:strings.IndexAny(slots, "-,")])
			row.Environment = t.attribute("name")
		case "state":
			row.State = t.text()
		case "JAT_prio":
			row.Priority, _ = strconv.ParseFloat(t.text(), 64)
		case "JAT_start_time":
			row.Started = parseTime(t.text())
		case "hard_req_queue":
			row.Queues = append(row.Queues, t.text())
		case "soft_request":
			row.Soft = append(row.Soft, t.attribute("name"))
		case "hard_request":
			request(site.AllTasks, t)
		case "def_hard_request": // first, so that a request overrides it
			row.Items = slices.Insert(row.Items, 0, Item{Name: t.attribute("name"), Value: t.text()})
		// Open Cluster Scheduler has separate lists for the master task and for the other tasks.
		case "master_hard_request":
			request(site.MasterTask, t)
		case "slave_hard_request":
			request(site.SlaveTasks, t)
		case "/job_list":
			row.Slots = max(cmp.Or(granted, fewest), 1)
			slices.SortStableFunc(row.Items, func(a, b Item) int { return cmp.Compare(a.Scope, b.Scope) })
			rows = append(rows, row)
		}
	}
	return rows, checkWhole(document, "job_info")
}

// UserHolds returns the jobs that have a hold which their owners can release.
func (c Client) UserHolds(ctx context.Context) ([]Row, error) {
	return c.list(ctx, "hu", "*")
}

// Delete runs qdel. For another user's job that takes a manager on a submit host.
func (c Client) Delete(ctx context.Context, id spool.JobID) error {
	_, err := c.run(ctx, "qdel", strconv.Itoa(id.Number))
	return err
}
