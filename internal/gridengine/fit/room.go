package fit

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Best is the most that the job could have of a stage's resource, at one instance or on one host.
type Best struct {
	Amount   float64
	Instance *Instance
	// Limit is the one that decides the amount.
	Limit *Limit
}

// Offers returns the best of each host, the largest first. The stage's limits must be in force.
func (f *Fit) Offers(o Outcome) (offers []Best) {
	spansQueues := f.FewestSlots > 1 && o.Failed.Resource.Per == site.PerSlot
	for instances := range byHost(o.Instances) {
		release(instances)
		var host Best
		for _, s := range instances {
			here := Best{model.Unlimited, s, nil}
			for _, l := range s.limits {
				if o.Failed.governs(l) && l.Left-l.taken < here.Amount && (!l.Each || l.times() == 0) {
					here.Amount, here.Limit = max(l.Left-l.taken, 0), l
				}
			}
			if here.Limit == nil {
				continue
			}
			if spansQueues && !here.Limit.Each {
				for _, l := range s.limits {
					l.taken += here.Amount
				}
				here.Amount += host.Amount
			}
			if host.Instance == nil || here.Amount > host.Amount {
				host = here
			}
		}
		if host.Instance != nil {
			offers = append(offers, host)
		}
	}
	if offers == nil { // each instance has enough, but not so many as the rule wants
		offers = []Best{{0, o.Instances[0], &Limit{Resource: o.Failed.Resource}}}
	}
	slices.SortStableFunc(offers, func(a, b Best) int { return cmp.Compare(b.Amount, a.Amount) })
	return offers
}

// FreeOnceEnded returns what is free after the last job and all whose limits come before its own.
func (l *Limit) FreeOnceEnded(last *model.Holder) float64 {
	return cmp.Or(l.IfItApplies, l).Pool.FreeOnceEnded(last)
}

// Model returns that of the cards in the instance, or "".
func (s *Instance) Model() string {
	value, _ := s.Value(attribute.Model.Name)
	return value.Text
}

// IsReserved reports whether a reservation has, or will have, a part of the instance's host.
func (f *Fit) IsReserved(s *Instance) bool { return f.cluster.ReservationOn(s.Host, false) != nil }

// RivalReservation returns one that holds, or will hold, something that the job may need: a part of
// one of the instances' hosts, a resource of the whole cluster, or slots of a parallel environment.
// It is nil if there is none.
func (f *Fit) RivalReservation(instances []*Instance) *qstat.Reservation {
	if at := slices.IndexFunc(instances, f.IsReserved); at >= 0 {
		return f.cluster.ReservationOn(instances[at].Host, false)
	}
	needsGlobal := slices.ContainsFunc(f.Limits, func(l *Limit) bool { return l.Global && l.Quota == nil })
	for i, r := range f.cluster.Reservations {
		if needsGlobal || r.Parallel && f.Environment != "" {
			return &f.cluster.Reservations[i]
		}
	}
	return nil
}
