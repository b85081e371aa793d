// Package placement adds to a GPU job what the scheduler needs to place it well. It adds nothing that
// could keep a job from ever starting.
package placement

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
)

// mostRemembered bounds the requests whose answers are kept.
const mostRemembered = 1024

// Placer remembers what it has worked out for the last cluster. Its zero value is ready.
type Placer struct {
	// Current, unless nil, returns a reading that is new enough to choose a model by, or nil.
	Current func() *model.Cluster

	cluster *model.Cluster
	// preferences is the soft request for all that the cluster has.
	preferences string
	additions   map[request]addition
}

// request is the part of a job that its addition depends on.
type request struct {
	global, master, slave  policy.Scope
	environment            string
	fewestSlots, mostSlots int
	mayGetModel, isArray   bool
	hasBudget              bool
}

// addition is what a request gets.
type addition struct {
	reserves, prefers, hasModel bool
	// hard tells the further items of its -l, and resources is that list as a whole.
	hard, resources string
}

// Place returns the job with what it needs for its whole cards: a reservation, a place in the line, one
// model on all its hosts, and soft requests for the cards that setup prefers. The changes are options
// of qsub; nil if there are none.
func (p *Placer) Place(c *model.Cluster, job policy.Job) (_ policy.Job, changes []string) {
	if job.Reservation != "" { // which has its hosts already
		return job, nil
	}
	a := p.additionFor(c, &job, !wishesForCards(&job))
	if a.hasModel && p.Current != nil {
		current := p.Current()
		a = p.additionFor(cmp.Or(current, c), &job, current != nil)
	}
	if a.reserves && job.Reserve == "" {
		job.Reserve, changes = "y", append(changes, "-R y")
	}
	if a.resources != job.Global.Resources {
		job.Global.Resources, changes = a.resources, append(changes, "-l "+cmp.Or(a.hard, attribute.Urgency+"=0"))
	}
	// The scheduler only counts the soft requests that are not met, so ours would outweigh the job's own.
	if a.prefers && p.preferences != "" && job.SoftResources == "" && job.SoftQueues == "" {
		job.SoftResources, changes = p.preferences, append(changes, "-soft -l "+p.preferences)
	}
	return job, changes
}

func (p *Placer) additionFor(c *model.Cluster, job *policy.Job, mayGetModel bool) addition {
	if c != p.cluster || len(p.additions) >= mostRemembered {
		*p = Placer{p.Current, c, preferencesOf(c), map[request]addition{}}
	}
	// Only a setup that places jobs stores preferences, as it does wherever there are two models.
	mayGetModel = mayGetModel && p.preferences != ""
	key := request{
		job.Global, job.Master, job.Slave, job.Environment, job.MinSlots, job.MaxSlots,
		mayGetModel, job.IsArray, job.HasBudget,
	}
	a, isKnown := p.additions[key]
	if !isKnown {
		a = computeAddition(c, *job, mayGetModel)
		p.additions[key] = a
	}
	return a
}

func computeAddition(c *model.Cluster, job policy.Job, mayGetModel bool) addition {
	// An urgency that the job brings, as from qresub, may be more than its due.
	own := list.Where(strings.Split(job.Global.Resources, ","), func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return name != "" && name != attribute.Urgency
	})
	job.Global.Resources = strings.Join(own, ",")
	submission := known.Submission(c, &job)
	if job.HasBudget && !known.Request(c, submission).AsksForGPUs() {
		if rest, isChanged := withoutZeros(c, own); isChanged {
			resources := strings.Join(rest, ",")
			return addition{hard: cmp.Or(resources, "NONE") + " " + WithoutZero, resources: resources}
		}
	}
	cards, spansHosts := wholeCardsOf(c, submission)
	var hard []string
	isScoped := job.Master != (policy.Scope{}) || job.Slave != (policy.Scope{})
	if mayGetModel && spansHosts && !isScoped {
		if name := oneModel(c, submission); name != "" {
			submission, hard = withModel(submission, name), append(hard, attribute.Model.Name+"="+name)
		}
	}
	hasModel := hard != nil
	if amount := urgencyOf(c, submission, cards, job.IsArray); amount > 0 {
		hard = append(hard, attribute.Urgency+"="+strconv.FormatFloat(amount, 'f', 6, 64))
	}
	return addition{
		reserves: cards > 1, hasModel: hasModel,
		// A job on several hosts would get the last of the small cards beside large ones.
		prefers: cards > 0 && !spansHosts,
		hard:    strings.Join(hard, ","), resources: strings.Join(append(own, hard...), ","),
	}
}

// wholeCardsOf returns the fewest that the job can start with, and whether it can get them on several hosts.
func wholeCardsOf(c *model.Cluster, job qstat.Submission) (cards float64, spansHosts bool) {
	rule := cluster.OnOneHost
	if job.Environment != "" {
		rule = c.Qmaster.Environment(job.Environment).Rule
	}
	mostOnOneHost := max(rule.FixedSlots(), 1)
	maySpread := rule != cluster.OnOneHost && job.MostSlots > mostOnOneHost
	asked := known.Request(c, job)
	isOnEachHost := func(count site.Count) bool {
		demand := asked.Demand(count)
		return count.IsWhole() && demand.Per != site.PerJob && demand.Master+demand.Slave > 0
	}
	cards = c.Site.LeastCards(asked, job.FewestSlots, rule)
	return cards, maySpread && slices.ContainsFunc(c.Site.Counts, isOnEachHost)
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
