package placement

import (
	"math"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// What a job's cards count for in the line, in slots. A host seldom has more cores for a card, so a job's
// real slots decide only among jobs that are alike in cards.
const (
	forEachFurtherCard = 32
	forLargeCards      = 16
)

// urgencyOf returns how much of attribute.Urgency a job is to request; 0 for none. A reservation holds
// only against jobs that are behind in the line, and Grid Engine puts those with more slots first. Jobs
// that need large cards go before those that would take any, which have the small ones to themselves.
func urgencyOf(c *model.Cluster, job qstat.Submission, cards float64) float64 {
	row, _ := c.Complexes.Find(attribute.Urgency)
	allowed, _ := qstat.Amount(c.GlobalHost.Values.Get(attribute.Urgency))
	if weight, _ := qstat.Amount(row.Urgency); weight == 0 || cards == 0 {
		return 0
	}
	slots := forEachFurtherCard * max(math.Round(cards)-1, 0)
	if needsLargeCards(c, job) {
		slots += forLargeCards
	}
	return min(slots/float64(job.FewestSlots), allowed) // Grid Engine multiplies it by them
}

// needsLargeCards reports whether the smallest of the cluster's whole cards are of no use to a job.
func needsLargeCards(c *model.Cluster, job qstat.Submission) bool {
	counts := c.Site.OfWholeCards()
	job = job.Without(func(item qstat.Item) bool { return !counts.HasCount(item.Name) && !describesCards(item) })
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

// describesCards reports whether an item is about what setup stores of them.
func describesCards(item qstat.Item) bool {
	return slices.ContainsFunc(attribute.Pinned, func(row attribute.Row[attribute.Host]) bool { return row.Name == item.Name })
}

// hostsFor returns the queue instances that could have a part of the job on an idle cluster; nil if it cannot start.
func hostsFor(c *model.Cluster, job qstat.Submission) []*fit.Instance {
	outcome := fit.Quick(c, job, nil).Loosest(func(s fit.Stage) bool { return s.Term != fit.ForGood })
	if outcome.Failed != nil {
		return nil
	}
	return outcome.Instances
}
