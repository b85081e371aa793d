package policy

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// startModes is a set of the ways in which a job can start. A greater one is of more use to an interactive job.
type startModes int

const (
	// afterWaiting is -now n, which takes a BATCH queue or a parallel environment.
	afterWaiting startModes = 1 << iota
	// atOnce is -now y, which takes an INTERACTIVE queue.
	atOnce
	eitherWay = afterWaiting | atOnce
)

// Queue is what Grid Engine's own configuration of a queue allows, on one of its hosts at least.
type Queue struct {
	name       string
	startModes startModes
	runtime    float64
}

// QueuesOf takes cluster queues as qconf prints them.
func QueuesOf(objects []cluster.Object) (queues []Queue) {
	for _, object := range objects {
		q := Queue{name: object.Get("qname")}
		if strings.Contains(object.Get("qtype"), "BATCH") {
			q.startModes |= afterWaiting
		}
		if strings.Contains(object.Get("qtype"), "INTERACTIVE") {
			q.startModes |= atOnce
		}
		standard, overrides := cluster.Overrides(object.Get("h_rt"))
		for _, limit := range overrides.With("", standard) {
			seconds, _ := unlimitedIfZero(syntax.Seconds(limit.Value))
			q.runtime = max(q.runtime, seconds)
		}
		queues = append(queues, q)
	}
	return queues
}

// needs returns the ways in which the job may have to start. No JSV is told of -now, so an
// interactive job needs both.
func (job *Job) needs() startModes {
	if job.Interactive {
		return eitherWay
	}
	return afterWaiting
}

// offers returns those of the job's needs that the queue's type meets.
func (q *Queue) offers(job *Job) startModes {
	if job.Environment != "" {
		return (q.startModes | afterWaiting) & job.needs()
	}
	return q.startModes & job.needs()
}

// offeredBy returns how the job can start in one of the policy's queues, and for how long it may run there.
func (s *applicable) offeredBy(r *ruleset, d *resources) (ways startModes, runtime float64) {
	if s.configured == nil {
		return s.job.needs(), math.Inf(1)
	}
	isShare := d.share() > 0
	for i := range s.configured {
		if q := &s.configured[i]; isShare && slices.Contains(r.sharedCards, q.name) || !isShare && q.name == r.name {
			ways, runtime = ways|q.offers(s.job), max(runtime, q.runtime)
		}
	}
	return ways, orUnlimited(runtime)
}

// longestUnrouted returns the run time with which a job that the policy does not route can still
// start in each of its ways.
func (s *applicable) longestUnrouted(d *resources) float64 {
	named := cmp.Or(s.job.Global.Queues, d.queueName)
	var waiting, immediate, ofAny float64
	for i := range s.configured {
		q := &s.configured[i]
		if named != "" && !hasQueue(named, q.name) {
			continue
		}
		ofAny = max(ofAny, q.runtime)
		if q.offers(s.job)&afterWaiting != 0 {
			waiting = max(waiting, q.runtime)
		}
		if q.offers(s.job)&atOnce != 0 {
			immediate = max(immediate, q.runtime)
		}
	}
	return min(orUnlimited(waiting), orUnlimited(immediate), orUnlimited(ofAny))
}
