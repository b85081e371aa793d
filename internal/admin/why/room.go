package why

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// best is the most that the job could have of a stage's demand, at one seat or on one host.
type best struct {
	amount float64
	seat   *seat
	// limit is the one that decides the amount.
	limit *limit
}

// offers returns the best of each host, the largest first. The stage's limits must be in force.
func (f *fit) offers(o outcome) (offers []best) {
	spansQueues := f.FewestSlots > 1 && o.failed.demand.Per == site.PerSlot
	for seats := range byHost(o.seats) {
		release(seats)
		var host best
		for _, s := range seats {
			here := best{unlimited, s, nil}
			for _, l := range s.limits {
				if o.failed.governs(l) && l.left-l.taken < here.amount && (!l.each || l.times() == 0) {
					here.amount, here.limit = max(l.left-l.taken, 0), l
				}
			}
			if here.limit == nil {
				continue
			}
			if spansQueues && !here.limit.each {
				for _, l := range s.limits {
					l.taken += here.amount
				}
				here.amount += host.amount
			}
			if host.seat == nil || here.amount > host.amount {
				host = here
			}
		}
		if host.seat != nil {
			offers = append(offers, host)
		}
	}
	if offers == nil { // each seat has enough, but not so many as the rule wants
		offers = []best{{0, o.seats[0], &limit{demand: o.failed.demand}}}
	}
	slices.SortStableFunc(offers, func(a, b best) int { return cmp.Compare(b.amount, a.amount) })
	return offers
}

// freeOnceEnded returns what is free after the last job and all whose limits come before its own.
func (l *limit) freeOnceEnded(last *holder) float64 {
	if l.ifItApplies != nil {
		return l.ifItApplies.freeOnceEnded(last)
	}
	released := 0.0
	for _, h := range l.holdings {
		if !h.end.IsZero() && (h.end.Before(last.end) || h.end.Equal(last.end) && h.Row.Number <= last.Row.Number) {
			released += h.amount
		}
	}
	return min(l.free+max(released-l.doubtful, 0), l.sound)
}

func (l *limit) isHeldWithoutEnd() bool {
	return slices.ContainsFunc(l.holdings, func(h holding) bool { return h.end.IsZero() })
}

// model returns that of the cards in the instance, or "".
func (s *seat) model() string {
	value, _ := s.value(attribute.Model.Name)
	return value.Text
}

// isReserved reports whether a reservation has, or will have, a part of the instance's host.
func (f *fit) isReserved(s *seat) bool {
	_, isReserved := f.cluster.reservationOn(s.host.Host, false)
	return isReserved
}

// rivalReservation returns one that holds, or will hold, something that the job may need: a part of
// one of the instances' hosts, a resource of the whole cluster, or slots of a parallel environment.
func (f *fit) rivalReservation(seats []*seat) (qstat.Reservation, bool) {
	if at := slices.IndexFunc(seats, f.isReserved); at >= 0 {
		return f.cluster.reservationOn(seats[at].host.Host, false)
	}
	needsGlobal := slices.ContainsFunc(f.limits, func(l *limit) bool { return l.global && l.quota == nil })
	for _, r := range f.cluster.reservations {
		if needsGlobal || r.Parallel && f.Environment != "" {
			return r, true
		}
	}
	return qstat.Reservation{}, false
}
