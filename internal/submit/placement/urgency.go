package placement

import (
	"math"
	"time"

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
	// longestLead is in how many hours of waiting any other job must be able to make up for those.
	longestLead = 72
	// largeCardLead is by how many hours a job for one large card goes further ahead. While cards are kept for a job that
	// needs several, it would else wait beside idle ones. An array has no lead, since all its tasks would use it.
	largeCardLead = 2
)

// Line has the scheduler's weights that give a job its place among the waiting ones.
type Line struct {
	// perUrgency is that of attribute.Urgency.
	perUrgency, perSlot, perHour float64
}

// StandardLine is for a user, who may not read the complexes. It takes weight_waiting_time.
func StandardLine(perSecond float64) Line {
	return Line{site.StandardUrgency, site.StandardUrgency, 3600 * perSecond}
}

func lineOf(c *model.Cluster) Line {
	weightOf := func(name string) float64 {
		row, _ := c.Complexes.Find(name)
		weight, _ := qstat.Amount(row.Urgency)
		return weight
	}
	perSecond, _ := qstat.Amount(c.SchedulerConfiguration.Get("weight_waiting_time"))
	return Line{weightOf(attribute.Urgency), weightOf(site.Slots.Name), 3600 * perSecond}
}

// Urgency returns the scheduler's for a job with that amount of attribute.Urgency, which it multiplies by the slots.
func (l Line) Urgency(amount float64, slots int, waited time.Duration) float64 {
	return (amount*l.perUrgency+l.perSlot)*float64(slots) + waited.Hours()*l.perHour
}

// Amount is the inverse of Urgency for a new job.
func (l Line) Amount(urgency float64, slots int) float64 {
	return (urgency/float64(slots) - l.perSlot) / l.perUrgency
}

// urgencyForSpecificCards is the urgency that a new job gets if not any one card will do for it.
func (l Line) urgencyForSpecificCards() float64 {
	return min(choosySlots*l.perUrgency, longestLead*l.perHour)
}

// Most is the urgency that a new job for one large card gets. No other gets more.
func (l Line) Most() float64 {
	return l.urgencyForSpecificCards() + largeCardLead*min(l.perHour, l.perUrgency)
}

// urgencyOf returns how much of attribute.Urgency a job is to request; 0 for none, as where waiting counts for nothing.
// A reservation holds only against jobs that are behind in the line, and Grid Engine puts those with more
// slots first. Jobs that need large cards go before those that would take any, which have the small ones to themselves.
func urgencyOf(c *model.Cluster, job qstat.Submission, cards float64, isArray bool) float64 {
	line := lineOf(c)
	urgency := line.urgencyForSpecificCards()
	switch {
	case line.perUrgency <= 0 || cards == 0:
		return 0
	case math.Round(cards) > 1:
	case !needsLargeCards(c, job):
		return 0
	case !isArray:
		urgency = line.Most()
	}
	allowed, _ := qstat.Amount(c.GlobalHost.Values.Get(attribute.Urgency))
	return min(line.Amount(urgency, job.FewestSlots), allowed)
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
	outcome := fit.Quick(c, job, nil).Loosest(func(c fit.Condition) bool { return c.Lasts != fit.ForGood })
	if outcome.Failed != nil {
		return nil
	}
	return outcome.Instances
}
