package plan

import (
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// The scheduler orders jobs by a weighted sum of their -p, their tickets and their urgency, each scaled to
// between 0 and 1. Waiting is a part of urgency.
var (
	priorityWeight = schedulerEntry("weight_priority")
	ticketWeight   = schedulerEntry("weight_ticket")
	urgencyWeight  = schedulerEntry("weight_urgency")
	waitingWeight  = schedulerEntry("weight_waiting_time")
)

// installersWeights are those that Grid Engine's installer leaves, beside a waitingWeight of 0.
var installersWeights = map[Address]float64{
	priorityWeight: 1, ticketWeight: 0.01, urgencyWeight: 0.1, schedulerEntry("weight_deadline"): 3_600_000,
}

// leastUrgencyWeight is the least that qconf keeps. Urgency then decides only between jobs with equal -p and tickets.
const leastUrgencyWeight = "0.000001"

// isWeight tells the scheduler's weights from its settings for reservations.
func (a Address) isWeight() bool { return a == ticketWeight || a.letsWaitingCount() }

func (a Address) letsWaitingCount() bool { return a == waitingWeight || a == urgencyWeight }

func (s *State) weight(entry string) float64 { return s.weightWith(nil, schedulerEntry(entry)) }

// weightWith returns a weight as the settings leave it.
func (s *State) weightWith(settings Settings, where Address) float64 {
	number, _ := qstat.Amount(settings.valueOr(where, s.SchedulerConfiguration.Get(where.Entry)))
	return number
}

// sitesWeight returns a weight without what setup has done to it.
func (s *State) sitesWeight(where Address) float64 {
	return s.weightWith(s.originalWeight(where), where)
}

// originalWeight returns the entry as it was before setup, if it is still as setup left it.
func (s *State) originalWeight(where Address) (settings Settings) {
	if original, isKnown := s.Record.original(where, s.SchedulerConfiguration.Get(where.Entry)); isKnown {
		settings.set(where, original)
	}
	return settings
}

// hasOwnWeights reports whether the site has weighed the scheduler's policies, or its complexes, for itself.
func (s *State) hasOwnWeights() bool {
	for where, standard := range installersWeights {
		if s.sitesWeight(where) != standard {
			return true
		}
	}
	return slices.ContainsFunc(s.Complexes.Rows, func(row qconf.Complex) bool {
		urgency, _ := qstat.Amount(row.Urgency)
		if row.Name == site.Slots.Name {
			return row.Urgency != standardUrgency
		}
		// This is Grid Engine's, for exclusive hosts.
		isAsInTheManual := row.Relation == "EXCL" && row.Urgency == standardUrgency
		return urgency != 0 && !isAsInTheManual && row.Name != attribute.Urgency
	})
}

// waitingSettings let a job catch up, by waiting, with those that the JSV puts ahead. Without that the JSV puts
// none ahead. Waiting must not wear down an order that somebody has asked for: so it gives way to any -p and
// any tickets, and does not count at all where the site has weights of its own.
func (v *view) waitingSettings() (settings Settings) {
	isZero := v.SchedulerConfiguration.Get(waitingWeight.Entry) != "" && v.weight(waitingWeight.Entry) == 0
	givesWay := v.declinesJSV() || v.sitesOrderCounts()
	switch {
	case givesWay, v.hasOwnWeights(), isZero && v.wasSetOnce(waitingWeight):
		if isZero && !givesWay && v.placesJobs() {
			v.notes.add("a job for several cards can wait for ever behind those with more slots while %s is 0; "+
				"qconf -msconf can make it %s", waitingWeight.Entry, qstat.BuiltInWaitingWeight)
		}
		settings = append(v.originalWeight(waitingWeight), v.originalWeight(urgencyWeight)...)
		settings.caution("setup had changed that to put jobs for several or for large cards first; " +
			"the site now has an order of its own, or no JSV")
	case isZero && v.placesJobs():
		settings.set(urgencyWeight, leastUrgencyWeight)
		settings.set(waitingWeight, qstat.BuiltInWaitingWeight)
		settings.caution("all jobs then go by -p and tickets, and where those are equal, an hour of waiting counts " +
			"as much as one more slot; if you put the 0 back, setup leaves it")
	}
	return settings
}
