package fit

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Best is the most that the job could have of a condition's resource, at one instance or on one host.
type Best struct {
	Amount   float64
	Instance *Instance
	// Limit is the one that decides the amount.
	Limit *Limit
}

// Offers returns the best of each host, the largest first. The condition's limits must be in force.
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

// Forecast reports whether a job is sure to have room once the running jobs that pass have ended.
type Forecast func(hasEnded func(*model.Holder) bool) bool

// Forecast goes by the strictest allocation rule that the job can have and by every quota that may apply, and counts
// on no host that is reserved. It is nil if the job has scopes, a -ckpt, a -masterq or a wildcard -pe, or if one of
// the conditions that no job's end changes leaves no room. It holds until the Fit is narrowed again.
func (f *Fit) Forecast(conditions Conditions) Forecast {
	if f.HasOtherBounds() || len(f.MasterQueues) > 0 || qstat.IsExpression(f.Environment) {
		return nil
	}
	rules := f.Rules()
	rule := rules[len(rules)-1]
	isKnown := Condition{Admits: func(s *Instance) bool { return !s.Hidden && !f.IsReserved(s) }}
	isTaken := func(c Condition) bool { return c.Lasts == UntilFree && c.Admits == nil }
	o := f.Narrow(rule, append(Conditions{isKnown}, conditions.Without(isTaken)...))
	if o.Failed != nil {
		return nil
	}
	return func(hasEnded func(*model.Holder) bool) bool {
		for _, l := range f.Limits {
			l.Left = cmp.Or(l.IfItApplies, l).FreeWithout(hasEnded)
		}
		usable, slots := f.Place(rule, o.Instances)
		return slots >= f.FewestSlots && f.KeepsRoomForMaster(rule, usable)
	}
}

// Model returns that of the cards in the instance, or "".
func (s *Instance) Model() string {
	value, _ := s.Value(attribute.Model.Name)
	return value.Text
}

// IsReserved reports whether a reservation has, or will have, a part of the instance's host.
func (f *Fit) IsReserved(s *Instance) bool { return f.cluster.ReservationOn(s.Host) != nil }

// RivalReservation returns one that holds, or will hold, something that the job may need: a part of
// one of the instances' hosts, a resource of the whole cluster, or slots of a parallel environment.
// It is nil if there is none.
func (f *Fit) RivalReservation(instances []*Instance) *qstat.Reservation {
	if at := slices.IndexFunc(instances, f.IsReserved); at >= 0 {
		return f.cluster.ReservationOn(instances[at].Host)
	}
	needsGlobal := slices.ContainsFunc(f.Limits, func(l *Limit) bool { return l.Global && l.Quota == nil })
	for i, r := range f.cluster.Reservations {
		if needsGlobal || r.Parallel && f.Environment != "" {
			return &f.cluster.Reservations[i]
		}
	}
	return nil
}
