package model

import (
	"context"
	"strconv"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/sys/once"
)

// Qmaster answers what no listing shows to a user, and what depends on the job in question.
type Qmaster interface {
	// Select is [qstat.Client.Select].
	Select(option, value string) qstat.Selection
	// Environment returns a parallel environment, which is zero if that cannot be read.
	Environment(name string) qstat.Environment
	// TriedRule returns what trials show of the allocation rule of one that cannot be read, for a job with so
	// many slots: that it spreads them freely, or a number for each host. It is "" if they show neither.
	TriedRule(environment string, slots int) cluster.AllocationRule
}

// liveQmaster asks each question once, and notes its failures in the Faults.
type liveQmaster struct {
	ctx      context.Context
	client   qstat.Client
	supplies []qstat.Supply
	faults   *Faults
	// listed are the parallel environments, where the configuration has been read.
	listed environmentList

	selections   once.Map[[2]string, qstat.Selection]
	environments once.Map[string, qstat.Environment]
	trials       once.Map[trial, bool]
}

func (q *liveQmaster) Select(option, value string) qstat.Selection {
	return q.selections.Get([2]string{option, value}, func() qstat.Selection {
		selection, err := q.client.Select(q.ctx, option, value)
		q.faults.Fail(err)
		return selection
	})
}

func (q *liveQmaster) Environment(name string) qstat.Environment {
	return q.environments.Get(name, func() qstat.Environment {
		if q.listed.environments != nil || name == "" {
			return q.listed.Environment(name)
		}
		return q.client.Environment(q.ctx, name)
	})
}

// TriedRule tries jobs of other sizes on an empty cluster.
func (q *liveQmaster) TriedRule(environment string, slots int) cluster.AllocationRule {
	offered, hosts, most, largest := q.Select("-pe", environment), 0, 0, ""
	for _, host := range q.supplies {
		here := 0
		for _, instance := range host.Instances {
			if offered[instance.Name] && !host.Layout.SharesThrough(instance.Queue) {
				here += instance.Slots
			}
		}
		if hosts += min(here, 1); here > most {
			most, largest = here, host.Host
		}
	}
	// No one host could hold this job, nor all with one slot each. It is odd, so that a rule of 2, 4 or 8 fails.
	if q.fits(trial{environment, "", (max(hosts, most) + 1) | 1}) {
		return cluster.RoundRobin
	}
	fitsOnOne := func(slots int) bool { return q.fits(trial{environment, largest, slots}) }
	if most < 2 || fitsOnOne(1) && fitsOnOne(2) {
		return ""
	}
	for onEach := 1; onEach <= min(slots, most); onEach++ {
		if slots%onEach == 0 && fitsOnOne(onEach) {
			return cluster.AllocationRule(strconv.Itoa(onEach))
		}
	}
	return ""
}

// trial is a job that asks only for slots: on one host, or on any if that is "".
type trial struct {
	environment, host string
	slots             int
}

func (q *liveQmaster) fits(t trial) bool {
	return q.trials.Get(t, func() bool {
		job := qstat.Submission{Environment: t.environment, FewestSlots: t.slots, MostSlots: t.slots}
		if t.host != "" {
			job.Queues = []string{"*@" + t.host}
		}
		answer, err := q.client.TryOptions(q.ctx, qstat.Empty, job.Options())
		q.faults.Warn("ask the scheduler", err)
		return answer.Fits
	})
}
