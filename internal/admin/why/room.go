package why

import (
	"context"
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// Waiter is a job that waits only because other jobs have the cards, and of which it can be told when it would fit.
type Waiter struct {
	Job int
	// FitsWithout reports whether it would have room if the running jobs that pass had ended.
	FitsWithout func(hasEnded func(qstat.Row) bool) bool
}

// mostWaiters bounds the trials that the scheduler is asked for.
const mostWaiters = 40

// Waiters returns the first job of each user's different requests that is one, in their turn.
func Waiters(ctx context.Context, reader model.Reader, s site.Site, q Question) (waiters []Waiter, err error) {
	c, err := reader.Read(ctx, s, model.Parts{Examine: q.firstOfEachRequest, QuotaUses: true, Tickets: true})
	if err != nil {
		return nil, err
	}
	p := newInquiry(ctx, &c, reader.Qstat(), q)
	p.isBrief = true
	for _, submission := range c.Examined {
		j := newJob(submission, p.byNumber[submission.Number])
		e := p.explainerOf(j)
		if e.explainBudget() || e.explainStanding() || j.row.MayBeHeld {
			continue
		}
		e.judge()
		if failed := e.outcome.Failed; failed == nil || failed.Cause != fit.CardsTaken || !e.now.Fails {
			continue
		}
		if hasRoom := e.Forecast(e.conditions); hasRoom != nil {
			waiters = append(waiters, Waiter{j.Number, func(hasEnded func(qstat.Row) bool) bool {
				return hasRoom(func(h *model.Holder) bool { return hasEnded(h.Row) })
			}})
		}
	}
	return waiters, c.Faults.Err()
}

// firstOfEachRequest takes turns between the owners, so that one's many requests do not crowd out the others'.
func (q Question) firstOfEachRequest(s site.Site, rows []qstat.Row) []int {
	rows = list.Where(rows, func(r qstat.Row) bool {
		isInLine := r.Waits() && !r.Held() && !r.InError()
		return isInLine && r.AsksForGPUs(s) && q.Standing.Stopping(r.Owner, r.Project, 1) == nil
	})
	slices.SortStableFunc(rows, inTurn)
	seen, rounds, roundOf := map[string]bool{}, map[string]int{}, map[int]int{}
	rows = slices.DeleteFunc(rows, func(r qstat.Row) bool {
		request := fmt.Sprint(r.Owner, r.Project, r.Items, r.Queues, r.Environment, r.Slots)
		if seen[request] {
			return true
		}
		seen[request], roundOf[r.Number], rounds[r.Owner] = true, rounds[r.Owner], rounds[r.Owner]+1
		return false
	})
	slices.SortStableFunc(rows, func(a, b qstat.Row) int { return roundOf[a.Number] - roundOf[b.Number] })
	return list.Map(rows[:min(len(rows), mostWaiters)], func(r qstat.Row) int { return r.Number })
}
