// Package placement adds to a GPU job what the scheduler needs to place it well. It adds only what
// cannot keep a job from starting.
package placement

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
)

// mostRemembered bounds the requests whose answers are kept.
const mostRemembered = 1024

// Placer remembers what it has worked out for the last cluster. Its zero value is ready.
type Placer struct {
	cluster *model.Cluster
	// preferences is the soft request for all that the cluster has.
	preferences string
	needs       map[request]need
}

// request is the part of a job that its need depends on.
type request struct {
	global, master, slave, environment string
	fewestSlots, mostSlots             int
}

// need is what a job asks of whole cards.
type need struct {
	cards float64
	// spansHosts says that it can get cards on several.
	spansHosts bool
}

// Place returns the job with a reservation if it is for several cards, which smaller jobs would
// otherwise take one by one, and with soft requests for the cards that setup prefers. The changes
// are options of qsub; nil if there are none.
func (p *Placer) Place(c *model.Cluster, job policy.Job) (_ policy.Job, changes []string) {
	if job.Reservation != "" { // which has its hosts already
		return job, nil
	}
	n := p.needOf(c, &job)
	if n.cards > 1 && job.Reserve == "" {
		job.Reserve, changes = "y", append(changes, "-R y")
	}
	// The scheduler only counts the soft requests that are not met, so ours would outweigh the job's own.
	// A job on several hosts would get the last of the small cards beside large ones.
	hasOwn := job.SoftResources != "" || job.SoftQueues != ""
	if n.cards > 0 && p.preferences != "" && !hasOwn && !n.spansHosts {
		job.SoftResources, changes = p.preferences, append(changes, "-soft -l "+p.preferences)
	}
	return job, changes
}

func (p *Placer) needOf(c *model.Cluster, job *policy.Job) need {
	if c != p.cluster || len(p.needs) >= mostRemembered {
		*p = Placer{c, preferencesOf(c), map[request]need{}}
	}
	key := request{job.Global.Resources, job.Master.Resources, job.Slave.Resources, job.Environment, job.MinSlots, job.MaxSlots}
	n, isKnown := p.needs[key]
	if !isKnown {
		n = wholeCardsOf(c, known.Submission(c, job))
		p.needs[key] = n
	}
	return n
}

// wholeCardsOf returns the fewest that the job can start with.
func wholeCardsOf(c *model.Cluster, job qstat.Submission) (n need) {
	rule := cluster.OnOneHost
	if job.Environment != "" {
		rule = c.Qmaster.Environment(job.Environment).Rule
	}
	mostOnOneHost := max(rule.FixedSlots(), 1)
	maySpread := rule != cluster.OnOneHost && job.MostSlots > mostOnOneHost
	asked := known.Request(c, job)
	for _, count := range c.Site.OfWholeCards().Counts {
		least, _ := asked.Demand(count).Total(job.FewestSlots, rule)
		n.cards = max(n.cards, least)
		n.spansHosts = n.spansHosts || least > 0 && maySpread && count.Per != site.PerJob
	}
	return n
}

// preferencesOf leaves out those that no cards have any more.
func preferencesOf(c *model.Cluster) string {
	var requests []string
	for step := 1; ; step++ {
		name := attribute.Preference(step)
		if !slices.ContainsFunc(c.Supplies, func(host qstat.Supply) bool { return hasValue(host, name) }) {
			return strings.Join(requests, ",")
		}
		requests = append(requests, name+"=1")
	}
}

func hasValue(host qstat.Supply, name string) bool {
	_, has := host.Values[name]
	return has || slices.ContainsFunc(host.Instances, func(instance qstat.QueueInstance) bool {
		_, has := instance.Values[name]
		return has
	})
}
