package model

import (
	"context"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/sys/once"
)

// Qmaster answers what no listing shows to a user, and what depends on the job in question.
type Qmaster interface {
	// Select is [qstat.Client.Select].
	Select(option, value string) qstat.Selection
	// Environment returns a parallel environment, which is zero if that cannot be read.
	Environment(name string) qstat.Environment
	// Spreads reports whether one that cannot be read is shown to take any number of slots from several hosts.
	Spreads(environment string) bool
}

// liveQmaster asks each question once, and notes its failures in the Faults.
type liveQmaster struct {
	ctx      context.Context
	client   qstat.Client
	supplies []qstat.Supply
	faults   *Faults

	selections   once.Map[[2]string, qstat.Selection]
	environments once.Map[string, qstat.Environment]
	spreading    once.Map[string, bool]
}

func (q *liveQmaster) Select(option, value string) qstat.Selection {
	return q.selections.Get([2]string{option, value}, func() qstat.Selection {
		selection, err := q.client.Select(q.ctx, option, value)
		q.faults.Fail(err)
		return selection
	})
}

func (q *liveQmaster) Environment(name string) qstat.Environment {
	return q.environments.Get(name, func() qstat.Environment { return q.client.Environment(q.ctx, name) })
}

// Spreads tries a job that no one host could hold, nor all with one slot each.
func (q *liveQmaster) Spreads(environment string) bool {
	return q.spreading.Get(environment, func() bool {
		offered, hosts, largest := q.Select("-pe", environment), 0, 0
		for _, host := range q.supplies {
			slots := 0
			for _, instance := range host.Instances {
				if offered[instance.Name] && !host.Layout.SharesThrough(instance.Queue) {
					slots += instance.Slots
				}
			}
			hosts, largest = hosts+min(slots, 1), max(largest, slots)
		}
		slots := (max(hosts, largest) + 1) | 1 // odd, so that a rule of 2, 4 or 8 for each host fails
		job := qstat.Submission{Environment: environment, FewestSlots: slots}
		trial, err := q.client.TryOptions(q.ctx, qstat.Empty, job.Options())
		q.faults.Warn("ask the scheduler", err)
		return trial.Fits
	})
}
