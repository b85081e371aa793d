package loadsensor

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// addBookings adds the drains, the grants and the free count to the report, and reports whether
// a drain asks the sensor to close the devices. If the host's state could not be read or
// written, now or in earlierError, no card counts as free.
func (k *keeper) addBookings(report *attribute.Report, s site.Site, earlierError error) (release bool, err error) {
	devices := report.Snapshot.Devices
	hasCards := len(k.inventory.UUIDs) > 0 || (k.hasState && k.host.HasHadGPUs())
	bookings, err := k.host.Bookings(k.inventory)
	if err == nil {
		k.drains = bookings.Drains
	}
	if k.underExecd && hasCards {
		err = cmp.Or(k.host.CheckRoom(), err, earlierError)
	}
	k.noteFailedCards(bookings.Grants, devices)
	report.Unconfined = k.watchJobs(bookings.Grants)

	bookings.Drains = append(k.unsavedDrains(), bookings.Drains...)
	report.Snapshot = bookings.WithFaults(report.Snapshot)
	cards := bookings.Cards(devices)
	report.Uses = k.uses(cards, err == nil)
	sum := sumUp(cards)
	report.Unusable, report.Drained = sum.outOfService, sum.drained
	if len(devices) == 0 {
		report.Unusable = len(k.inventory.UUIDs)
	}

	// The scheduler's own count is exact and a load value lags, so the free count is reported only
	// while the scheduler's is too high. Without hooks it is never reported: jobs have no grants
	// then, and every job's process would look like a stray one.
	cardsAreMissing := len(devices) < k.inventory.Most || (len(devices) == 0 && hasCards)
	countIsTooHigh := sum.outOfService+sum.occupied > 0 || cardsAreMissing || err != nil
	if k.hasState && countIsTooHigh && !bookings.MIGLeftAlone && (sum.held || k.hooksInUse()) {
		report.Unusable += sum.occupied
		report.Others = k.freeCounts(s, cards)
		if err != nil {
			for i := range report.Others {
				report.Others[i].Value = 0
			}
		}
	}
	return sum.release, err
}

// cardSum sums up the state of a host's cards.
type cardSum struct {
	// occupied counts the cards that have a process but no grant.
	outOfService, drained, occupied int
	// held says that some job holds a card, and release that a drain asks the sensor to close the devices.
	held, release bool
}

func sumUp(cards []state.Card) (sum cardSum) {
	for i := range cards {
		card := &cards[i]
		if card.OutOfService() != "" {
			sum.outOfService++
		} else if card.Occupied() {
			sum.occupied++
		}
		if card.Drain != nil && card.Unhealthy() == "" {
			sum.drained++
		}
		sum.held = sum.held || card.Holders != nil
		sum.release = sum.release || (card.Drain != nil && card.Drain.Release)
	}
	return sum
}

// freeCounts returns a load value for each count that the host has a capacity of. On any other
// host, or beside a capacity in a queue, a load value would let in jobs that nothing counts.
func (k *keeper) freeCounts(s site.Site, cards []state.Card) (values []attribute.Number) {
	answer := k.askCapacities(s)
	for _, count := range s.Counts {
		capacity := answer.OnHost(count.Name)
		isOnlyCount := len(s.Counts) == 1 && count.Queues == nil
		if count.Boolean || !capacity.Set && !isOnlyCount {
			continue
		}
		values = append(values, attribute.Number{Name: count.Name, Value: countFree(s, count, capacity, cards, k.inventory.Most)})
	}
	return values
}

// countFree counts the cards of a count that a job can have, leaving out those whose ids an RSMAP lacks.
func countFree(s site.Site, count site.Count, capacity site.Capacity, cards []state.Card, mostCards int) (free int) {
	all := make([]grant.Unit, len(cards))
	for i := range cards {
		all[i] = grant.Unit{ID: cards[i].UUID, Card: i}
	}
	otherModel := func(u grant.Unit) bool { return !s.Covers(count, site.KindOf(&cards[u.Card].Device)) }
	offered, _ := grant.Offered(all, capacity.IDs, mostCards)
	if slices.ContainsFunc(offered, otherModel) {
		offered = all // the ids count only that model's cards
	}
	for _, unit := range offered {
		if !otherModel(unit) && cards[unit.Card].WhyNotFree() == "" {
			free++
		}
	}
	return free
}
