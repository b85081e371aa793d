package loadsensor

import (
	"cmp"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/sensor"
)

// addBookings adds the drains, the grants and the free count to the report, and reports whether
// a drain asks the sensor to close the devices. If the host's state could not be read or
// written, now or in earlierError, no card counts as free.
func (k *keeper) addBookings(report *sensor.Report, count string, earlierError error) (release bool, err error) {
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
	sum := sumUp(cards)
	report.Unusable = sum.outOfService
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
		report.Consumable = count
		if err == nil {
			report.Free = countFree(cards, devices, k.askCapacity(count, site.Capacity{}), k.inventory.Most)
		}
	}
	return sum.release, err
}

// cardSum sums up the state of a host's cards.
type cardSum struct {
	// occupied counts the cards that have a process but no grant.
	outOfService, occupied int
	// held says that some job holds a card, and release that some drain asks for the devices.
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
		sum.held = sum.held || card.Holders != nil
		sum.release = sum.release || (card.Drain != nil && card.Drain.Release)
	}
	return sum
}

// countFree counts the cards that a job can have, leaving out those whose ids an RSMAP lacks.
func countFree(cards []state.Card, devices []gpu.Device, capacity site.Capacity, mostCards int) (free int) {
	offered, _ := grant.Offered(grant.WholeCards(devices, ""), capacity.IDs, mostCards)
	for _, unit := range offered {
		if cards[unit.Card].WhyNotFree() == "" {
			free++
		}
	}
	return free
}
