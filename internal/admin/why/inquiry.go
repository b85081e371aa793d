package why

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/gridengine/fit"

	"gpusensor/internal/sys/once"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
)

// inquiry is one call's reading of the cluster. What only some answers need is read when it is first needed.
type inquiry struct {
	*fit.Cluster
	client          qstat.Client
	user, policyJSV string

	rows     []qstat.Row
	byNumber map[int][]qstat.Row
	// waiting has the rows that the scheduler tries to place, in the order in which it does.
	waiting     []qstat.Row
	submissions map[int]qstat.Submission
	// names are the complexes whose values the hosts have.
	names     []string
	scheduler qstat.Scheduler

	userHolds once.Map[string, []qstat.Row]
	reserving func() []job
	// wantedHosts has the instances that each of the reserving jobs could use.
	wantedHosts once.Map[int, []*fit.Instance]

	mutex    sync.Mutex
	warnings []string
	failure  error
}

func newInquiry(client qstat.Client, s site.Site, user string, rows []qstat.Row) *inquiry {
	p := &inquiry{Cluster: &fit.Cluster{Site: s, Now: time.Now()}, client: client, user: user, rows: rows, byNumber: map[int][]qstat.Row{}}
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
func (p *inquiry) waitingOf(user string) (numbers []int) {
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
func (p *inquiry) warn(what string, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if err != nil {
		p.warnings = distinct(append(p.warnings, "cannot "+what+": "+hint.Line(err)))
	}
}

// fail notes an error after which no answer can be trusted.
func (p *inquiry) fail(err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.failure = cmp.Or(p.failure, err)
}

// read reads these jobs, the values of the named complexes and the owners' quotas. It returns the jobs that still exist.
func (p *inquiry) read(ctx context.Context, numbers []int, names, owners []string) (jobs []job, _ error) {
	p.names = names
	var reading sync.WaitGroup
	reading.Go(func() {
		var err error
		p.submissions, err = p.client.Submissions(ctx, numbers)
		p.fail(err)
	})
	reading.Go(func() {
		var err error
		p.Hosts, err = p.client.Supplies(ctx, p.Site, names, fit.PoolValues(p.Site))
		p.fail(err)
	})
	reading.Go(func() {
		var err error
		p.scheduler, p.Quotas = p.client.Scheduler(ctx), map[string][]qstat.QuotaUse{}
		p.Reservations, err = p.client.Reservations(ctx)
		p.warn("read the reservations", err)
		for _, owner := range owners {
			p.Quotas[owner], err = p.client.Quotas(ctx, owner, names)
			p.warn("read the quotas", err)
		}
	})
	charged := p.client.WithCharging(ctx, p.rows, p.Site)
	reading.Wait()
	p.Site, p.reserving = charged, sync.OnceValue(func() []job { return p.readReserving(ctx) })
	p.Qmaster = &qmaster{inquiry: p, ctx: ctx}
	p.Index(p.rows)
	for _, number := range numbers {
		if submission, exists := p.submissions[number]; exists {
			jobs = append(jobs, newJob(submission, p.byNumber[number]))
		}
	}
	return jobs, p.failure
}

// namesAndOwners returns the complexes that matter to the jobs or to a suggestion for them.
func (p *inquiry) namesAndOwners(numbers []int) (names, owners []string) {
	names = append(p.Site.CountNames(), site.Slots.Name, qstat.RunTime, attribute.Model.Name)
	for _, number := range numbers {
		row := p.byNumber[number][0]
		owners = append(owners, row.Owner)
		for _, item := range row.Items {
			if !slices.Contains(names, item.Name) {
				names = append(names, item.Name)
			}
			if total := fit.TotalOf(item.Name); total != "" && !slices.Contains(names, total) {
				names = append(names, total)
			}
		}
	}
	return names, distinct(owners)
}

// readReserving returns the waiting jobs with -R y. Only the details of a job show that, so it
// looks at the front of the line, where reservations are made.
func (p *inquiry) readReserving(ctx context.Context) (jobs []job) {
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
		if s.Reserves && !s.After.After(p.Now) {
			jobs = append(jobs, newJob(s, p.byNumber[row.Number]))
		}
	}
	return jobs
}

func (j job) wasRequeued() bool { return strings.Contains(j.row.State, "R") }
