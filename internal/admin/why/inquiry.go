package why

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/once"
)

// inquiry is one call's reading of the cluster. What only some answers need is read when it is first needed.
type inquiry struct {
	*model.Cluster
	Question
	ctx    context.Context
	client qstat.Client
	// isBrief has judge stop at the outcome, before any words, and so uses up no job numbers.
	isBrief bool

	byNumber map[int][]qstat.Row
	// waiting has the rows that the scheduler tries to place, in the order in which it does.
	waiting []qstat.Row

	// accounts has the ids with which root acts as a job's owner; nil for one whom this host does not know.
	accounts once.Map[string, *syscall.Credential]
	// userHolds has the jobs with a hold that their owners can release.
	userHolds func() map[int]bool
	reserving func() []job
	// wantedHosts has the instances that each of the reserving jobs could use.
	wantedHosts once.Map[int, []*fit.Instance]
}

func newInquiry(ctx context.Context, c *model.Cluster, client qstat.Client, q Question) *inquiry {
	p := &inquiry{Cluster: c, Question: q, ctx: ctx, client: client, byNumber: map[int][]qstat.Row{}}
	for _, row := range c.Jobs {
		p.byNumber[row.Number] = append(p.byNumber[row.Number], row)
		if row.Waits() && !row.Held() && !row.InError() {
			p.waiting = append(p.waiting, row)
		}
	}
	slices.SortStableFunc(p.waiting, inTurn)
	p.reserving, p.userHolds = sync.OnceValue(p.readReserving), sync.OnceValue(p.readUserHolds)
	return p
}

func inTurn(a, b qstat.Row) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Place, b.Place), cmp.Compare(a.Number, b.Number))
}

// waitingAmong returns the jobs in question that wait: in the order in which they were named, or else in turn.
func (q Question) waitingAmong(_ site.Site, rows []qstat.Row) (numbers []int) {
	rows = list.Where(rows, func(r qstat.Row) bool { return r.Waits() && (q.Numbers != nil || q.isAbout(r.Owner)) })
	slices.SortStableFunc(rows, inTurn)
	waits := map[int]bool{}
	for _, row := range rows {
		if !waits[row.Number] {
			numbers, waits[row.Number] = append(numbers, row.Number), true
		}
	}
	if q.Numbers == nil {
		return numbers
	}
	return list.Where(q.Numbers, func(number int) bool { return waits[number] })
}

// readReserving returns the waiting jobs with -R y. Only the details of a job show that, so it
// looks at the front of the line, where reservations are made.
func (p *inquiry) readReserving() (jobs []job) {
	const front = 500
	if p.Scheduler.NeverReserves() {
		return nil
	}
	rows := p.waiting[:min(len(p.waiting), front)]
	known := map[int]qstat.Submission{}
	for _, submission := range p.Examined {
		known[submission.Number] = submission
	}
	var unread []int
	for _, row := range rows {
		if _, isRead := known[row.Number]; !isRead {
			unread = append(unread, row.Number)
		}
	}
	others, err := p.client.Submissions(p.ctx, unread)
	p.Faults.Fail(err)
	maps.Copy(known, others)
	for _, row := range rows {
		if s := known[row.Number]; s.Reserves && !s.After.After(p.Now) {
			jobs = append(jobs, newJob(s, p.byNumber[row.Number]))
		}
	}
	return jobs
}

func (j job) wasRequeued() bool { return strings.Contains(j.row.State, "R") }
