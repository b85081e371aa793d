package placement

import (
	"math"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

const (
	// choosySlots is how many slots a job stands for in the line if not any one card will do for it. A job
	// with a single card seldom has as many of its own.
	choosySlots = 64
	// slotsPerHour is how much less such a job stands for with each hour by which it is submitted later. That keeps
	// them in line where waiting counts for nothing, as Grid Engine's installer has it: equal amounts would not, since
	// each is rounded after a division by the job's slots. A finer step would give the scheduler more kinds of job.
	slotsPerHour = 1e-6
	// largeCardLead is by how many hours a job for one large card goes ahead. While cards are kept for a job that needs
	// several, it would else wait beside idle ones. An array has no lead, since all its tasks would use it.
	largeCardLead = 2
	// anyCardLag is for how many days a job for any card is passed by those. Where waiting counts, Grid Engine
	// sees to that itself, by default in about as many.
	anyCardLag = 3
)

// urgencyOf returns how much of attribute.Urgency a job is to request in that hour of Unix time; 0 for none.
// A reservation holds only against jobs that are behind in the line, and Grid Engine puts those with more
// slots first. Jobs that need large cards go before those that would take any, which have the small ones to themselves.
func urgencyOf(c *model.Cluster, job qstat.Submission, cards float64, isArray bool, hour int64) float64 {
	row, _ := c.Complexes.Find(attribute.Urgency)
	allowed, _ := qstat.Amount(c.GlobalHost.Values.Get(attribute.Urgency))
	weight, _ := qstat.Amount(row.Urgency)
	perSecond, _ := qstat.Amount(c.SchedulerConfiguration.Get("weight_waiting_time"))
	slots := float64(choosySlots + 1)
	switch {
	case weight == 0 || cards == 0:
		return 0
	case math.Round(cards) > 1:
	case needsLargeCards(c, job):
		if !isArray {
			slots += largeCardLead * (slotsPerHour + min(perSecond*3600/weight, 1))
		}
	case perSecond > 0:
		return 0
	default:
		hour = (hour/24 + anyCardLag) * 24
	}
	slots -= slotsPerHour * float64(hour)
	return min(slots/float64(job.FewestSlots)-1, allowed) // Grid Engine multiplies it by them, and adds their own
}

// needsLargeCards reports whether the smallest of the cluster's whole cards are of no use to a job.
func needsLargeCards(c *model.Cluster, job qstat.Submission) bool {
	counts := c.Site.OfWholeCards()
	job = job.Without(func(item qstat.Item) bool { return !counts.HasCount(item.Name) && !attribute.IsPinned(item.Name) })
	anyCard := qstat.Submission{FewestSlots: 1}
	for _, item := range job.Items {
		if counts.HasCount(item.Name) {
			item.Value, item.Scope = "1", site.AllTasks
			anyCard.Items = append(anyCard.Items, item)
		}
	}
	smallest := func(job qstat.Submission) float64 {
		least := math.Inf(1)
		for _, instance := range hostsFor(c, job) {
			if memory, has := instance.Value(attribute.Memory.Name); has {
				least = min(least, memory.Amount)
			}
		}
		return least
	}
	return anyCard.Items != nil && smallest(job) > smallest(anyCard)
}

// hostsFor returns the queue instances that could have a part of the job on an idle cluster; nil if it cannot start.
func hostsFor(c *model.Cluster, job qstat.Submission) []*fit.Instance {
	outcome := fit.Quick(c, job, nil).Loosest(func(s fit.Stage) bool { return s.Term != fit.ForGood })
	if outcome.Failed != nil {
		return nil
	}
	return outcome.Instances
}
