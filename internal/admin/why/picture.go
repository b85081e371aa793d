package why

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
)

// picture is the cluster at one moment. What only some answers need is read when it is first needed.
type picture struct {
	client          qstat.Client
	site            site.Site
	user, policyJSV string
	now             time.Time

	rows     []qstat.Row
	byNumber map[int][]qstat.Row
	// waiting has the rows that the scheduler tries to place, in the order in which it does.
	waiting     []qstat.Row
	submissions map[int]qstat.Submission
	// names are the complexes whose values the hosts have.
	names        []string
	hosts        []qstat.Supply
	holders      map[string][]holder
	pools        map[string][]site.Pool
	scheduler    qstat.Scheduler
	reservations []qstat.Reservation
	quotas       map[string][]qstat.QuotaUse

	holdings     memo[[2]string, map[place][]holding]
	selections   memo[[2]string, qstat.Selection]
	environments memo[string, qstat.Environment]
	spreading    memo[string, bool]
	userHolds    memo[string, []qstat.Row]
	reserving    func() []job
	// wantedHosts has the seats that each of the reserving jobs could use.
	wantedHosts memo[int, []*seat]

	mutex    sync.Mutex
	warnings []string
	failure  error
}

// holder is a running job's part on a host.
type holder struct {
	qstat.Booking
	// end is when it reaches its run time limit; zero if it has none.
	end time.Time
}

// memo reads each value once, whoever asks for it.
type memo[Key comparable, Value any] struct{ readers sync.Map }

func (m *memo[Key, Value]) get(key Key, read func() Value) Value {
	reader, _ := m.readers.LoadOrStore(key, sync.OnceValue(read))
	return reader.(func() Value)()
}

func newPicture(client qstat.Client, s site.Site, user string, rows []qstat.Row) *picture {
	p := &picture{client: client, site: s, user: user, now: time.Now(), rows: rows, byNumber: map[int][]qstat.Row{}}
	for _, row := range rows {
		p.byNumber[row.Number] = append(p.byNumber[row.Number], row)
		if row.Waits() && !row.Held() && !row.InError() {
			p.waiting = append(p.waiting, row)
		}
	}
	slices.SortStableFunc(p.waiting, inTurn)
	return p
}

func inTurn(a, b qstat.Row) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Number, b.Number))
}

// waitingOf returns a user's waiting jobs, those whose turn comes first in front.
func (p *picture) waitingOf(user string) (numbers []int) {
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(r qstat.Row) bool { return r.Owner != user || !r.Waits() })
	slices.SortStableFunc(rows, inTurn)
	seen := map[int]bool{}
	for _, row := range rows {
		if !seen[row.Number] {
			numbers, seen[row.Number] = append(numbers, row.Number), true
		}
	}
	return numbers
}

// warn notes that the answers go without something.
func (p *picture) warn(what string, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if err != nil {
		p.warnings = distinct(append(p.warnings, "cannot "+what+": "+hint.Line(err)))
	}
}

// fail notes an error after which no answer can be trusted.
func (p *picture) fail(err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.failure = cmp.Or(p.failure, err)
}

// read completes the picture for these jobs, and returns those that still exist.
func (p *picture) read(ctx context.Context, numbers []int) (jobs []job, _ error) {
	names, owners := p.namesAndOwners(numbers)
	p.names = names
	usable := p.findPools()
	var reading sync.WaitGroup
	reading.Go(func() {
		var err error
		p.submissions, err = p.client.Submissions(ctx, numbers)
		p.fail(err)
	})
	reading.Go(func() {
		var err error
		p.hosts, err = p.client.Supplies(ctx, p.site, names, usable)
		p.fail(err)
	})
	reading.Go(func() {
		var err error
		p.scheduler, p.quotas = p.client.Scheduler(ctx), map[string][]qstat.QuotaUse{}
		p.reservations, err = p.client.Reservations(ctx)
		p.warn("read the reservations", err)
		for _, owner := range owners {
			p.quotas[owner], err = p.client.Quotas(ctx, owner, names)
			p.warn("read the quotas", err)
		}
	})
	charged := p.client.WithCharging(ctx, p.rows, p.site)
	reading.Wait()
	p.site, p.reserving = charged, sync.OnceValue(func() []job { return p.readReserving(ctx) })
	p.uncoverModels()
	p.findHolders()
	for _, number := range numbers {
		if submission, exists := p.submissions[number]; exists {
			jobs = append(jobs, newJob(submission, p.byNumber[number]))
		}
	}
	return jobs, p.failure
}

// namesAndOwners returns the complexes that matter to the jobs or to a suggestion for them.
func (p *picture) namesAndOwners(numbers []int) (names, owners []string) {
	names = append(p.site.CountNames(), site.Slots.Name, qstat.RunTime, attribute.Model.Name)
	for _, number := range numbers {
		row := p.byNumber[number][0]
		owners = append(owners, row.Owner)
		for _, item := range row.Items {
			if !slices.Contains(names, item.Name) {
				names = append(names, item.Name)
			}
			if total := totalOf(item.Name); total != "" && !slices.Contains(names, total) {
				names = append(names, total)
			}
		}
	}
	return names, distinct(owners)
}

// uncoverModels gives each model's queue its own values where a sensor's first reports hide them.
// Those soon go, and are no reason for a job never to start. On a host that lacks the site file they stay.
func (p *picture) uncoverModels() {
	for _, host := range p.hosts {
		if host.Digest != p.site.Digest {
			continue
		}
		for _, instance := range host.Instances {
			model, _ := host.Layout.ModelIn(instance.Queue)
			for _, own := range model.Kind.Values() {
				if instance.Values[own.Name].Source == qstat.Load {
					amount, _ := qstat.Amount(own.Value)
					instance.Values[own.Name] = qstat.Value{Text: own.Value, Amount: amount, Level: qstat.OfQueue, Source: qstat.Fixed}
				}
			}
		}
	}
}

func (p *picture) findHolders() {
	limits := map[string]string{}
	for _, host := range p.hosts {
		for _, instance := range host.Instances {
			limits[instance.Name] = instance.Values[qstat.RunTime].Text
		}
	}
	p.holders = map[string][]holder{}
	for _, booking := range qstat.AllBookings(p.rows, p.site) {
		h, row := holder{Booking: booking}, booking.Row
		// A job keeps the limit that it asked for, even if its queue's has been lowered since.
		seconds, isLimited := qstat.Amount(cmp.Or(requested(row, qstat.RunTime), limits[row.Queue+"@"+row.Host]))
		if !isLimited {
			seconds = math.Inf(1)
		}
		const years = 10 * 365 * 24 * 60 * 60
		if end := row.Started.Add(time.Duration(min(seconds, years)) * time.Second); seconds < years && p.now.Sub(end) < overdue {
			h.end = end
		}
		p.holders[booking.Host] = append(p.holders[booking.Host], h)
	}
}

// requested returns the value that the row has for a complex, or "".
func requested(row qstat.Row, name string) string {
	for _, item := range slices.Backward(row.Items) {
		if item.Name == name {
			return item.Value
		}
	}
	return ""
}

// readReserving returns the waiting jobs with -R y. Only the details of a job show that, so it
// looks at the front of the line, where reservations are made.
func (p *picture) readReserving(ctx context.Context) (jobs []job) {
	const front = 500
	if p.scheduler.NeverReserves {
		return nil
	}
	rows := p.waiting[:min(len(p.waiting), front)]
	var unread []int
	for _, row := range rows {
		if _, isRead := p.submissions[row.Number]; !isRead {
			unread = append(unread, row.Number)
		}
	}
	others, err := p.client.Submissions(ctx, unread)
	p.fail(err)
	for _, row := range rows {
		s, isRead := p.submissions[row.Number]
		if !isRead {
			s = others[row.Number]
		}
		if s.Reserves && !s.After.After(p.now) {
			jobs = append(jobs, newJob(s, p.byNumber[row.Number]))
		}
	}
	return jobs
}

func (p *picture) selection(ctx context.Context, option, value string) qstat.Selection {
	return p.selections.get([2]string{option, value}, func() qstat.Selection {
		selection, err := p.client.Select(ctx, option, value)
		p.fail(err)
		return selection
	})
}

// reservationOn returns one that has a part of the host, at this moment if inForce.
func (p *picture) reservationOn(host string, inForce bool) (qstat.Reservation, bool) {
	for _, r := range p.reservations {
		if slices.Contains(r.Hosts, host) && (!inForce || !r.Start.After(p.now)) {
			return r, true
		}
	}
	return qstat.Reservation{}, false
}

// runningTasks returns a holder for each running job or task that passes.
func (p *picture) runningTasks(passes func(qstat.Row) bool) (tasks []holder) {
	for _, holders := range p.holders {
		for _, h := range holders {
			if h.Place.Master && passes(h.Row) {
				tasks = append(tasks, h)
			}
		}
	}
	return tasks
}

func (j job) wasRequeued() bool { return strings.Contains(j.row.State, "R") }
