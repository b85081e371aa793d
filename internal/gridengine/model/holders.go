package model

import (
	"cmp"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/list"
)

// Holder is a running job's part on a host.
type Holder struct {
	qstat.Booking
	// End is when it reaches its run time limit; zero if it has none.
	End time.Time
}

// ByEnd orders holders by their run time limits, and then by their numbers.
func ByEnd(a, b *Holder) int {
	return cmp.Or(a.End.Compare(b.End), cmp.Compare(a.Row.Number, b.Row.Number))
}

func (c *Cluster) findHolders() map[string][]Holder {
	queueLimits := map[place]string{}
	for _, host := range c.Supplies {
		for _, instance := range host.Instances {
			if limit, found := instance.Values[qstat.RunTime]; found {
				queueLimits[place{host.Host, instance.Queue}] = limit.Text
			}
		}
	}
	holders := map[string][]Holder{}
	for _, booking := range qstat.AllBookings(c.Jobs, c.Site) {
		row := booking.Row
		// A job keeps the limit that it asked for, even if its queue's has been lowered since.
		limit := cmp.Or(row.Requested(qstat.RunTime), queueLimits[place{row.Host, row.Queue}])
		holders[booking.Host] = append(holders[booking.Host], Holder{booking, c.endOf(row.Started, limit)})
	}
	return holders
}

// endOf is zero for a job without a run time limit, and for one that is well past it.
func (c *Cluster) endOf(start time.Time, limit string) time.Time {
	const tenYears, overdue = 10 * 365 * 24 * 60 * 60, 2 * time.Minute
	seconds, isLimited := qstat.Amount(limit)
	if !isLimited || seconds >= tenYears {
		return time.Time{}
	}
	if end := start.Add(time.Duration(seconds) * time.Second); c.Now.Sub(end) < overdue {
		return end
	}
	return time.Time{}
}

// dropEndedHolders takes the jobs that no longer run off the cards. The load values have one until the next report,
// and a slow qmaster can keep it until the card's next job.
func (c *Cluster) dropEndedHolders() {
	for _, supply := range c.Supplies {
		runs := func(h attribute.Holder) bool {
			id, _ := spool.ParseJobID(h.Job)
			return c.HolderOn(supply.Host, id) != nil
		}
		for i, card := range supply.EachCard {
			if running := list.Where(card.Holders, runs); len(running) < len(card.Holders) {
				// The processes may be that job's, and must not pass for stray ones.
				supply.EachCard[i].Holders, supply.EachCard[i].Processes = running, gpu.Reading[int]{}
			}
		}
	}
}

// HoldersOn returns the parts of jobs that run on a host.
func (c *Cluster) HoldersOn(host string) []Holder { return c.holders[host] }

// HolderOn returns a job's part on a host, or nil if it does not run there.
func (c *Cluster) HolderOn(host string, job spool.JobID) *Holder {
	for i, h := range c.holders[host] {
		if h.Row.Number == job.Number && h.Row.IsTask(job.Task) {
			return &c.holders[host][i]
		}
	}
	return nil
}

// RunningTasks returns a holder for each running job or task that passes.
func (c *Cluster) RunningTasks(passes func(qstat.Row) bool) (tasks []*Holder) {
	for _, holders := range c.holders {
		for i, h := range holders {
			if h.Place.Master && passes(h.Row) {
				tasks = append(tasks, &holders[i])
			}
		}
	}
	return tasks
}

// Holding is what a running job has of a consumable.
type Holding struct {
	*Holder
	Amount float64
}

func sum(holdings []Holding) (total float64) {
	for _, h := range holdings {
		total += h.Amount
	}
	return total
}

// place is a host, or one of its queues.
type place struct{ host, queue string }

func (c *Cluster) findHoldings(k Consumable) map[place][]Holding {
	holdings := map[place][]Holding{}
	add := func(at place, h Holding) { holdings[at] = append(holdings[at], h) }
	for host, holders := range c.holders {
		for i := range holders {
			h := &holders[i]
			amount := c.chargeOf(h, k)
			if amount <= 0 {
				continue
			}
			add(place{host, ""}, Holding{h, amount})
			if k.Per == site.PerJob || k.Per == site.PerHost { // whichever queues its other slots are in
				add(place{host, h.Place.FirstQueue}, Holding{h, amount})
				continue
			}
			for queue, slots := range h.Place.Queues {
				add(place{host, queue}, Holding{h, amount * float64(slots) / float64(h.Place.Slots)})
			}
		}
	}
	return holdings
}

func (c *Cluster) chargeOf(h *Holder, k Consumable) float64 {
	switch {
	case c.Site.HasCount(k.Name):
		return h.Charged.Amounts[k.Name]
	case k.Name == site.Slots.Name:
		return float64(h.Place.Slots)
	}
	amount, _ := qstat.Amount(h.Row.Requested(k.Name))
	return site.Demand{Per: k.Per, Master: amount, Slave: amount}.Charge(h.Place)
}

// Outlasts reports whether the other job reaches its run time limit no later than this one.
func (h *Holder) Outlasts(other *Holder) bool { return !other.End.IsZero() && ByEnd(other, h) <= 0 }
