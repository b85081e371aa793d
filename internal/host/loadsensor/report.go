package loadsensor

import (
	"cmp"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/sensor"
)

// complete adds to the report what the host's state says, and reports whether a drain asks
// for the devices to be released. After a failure to keep that state, no card counts as free.
func (s *service) complete(report *sensor.Report, count string, failure error) (release bool, err error) {
	devices := report.Snapshot.Devices
	hasCards := len(s.inventory.UUIDs) > 0 || s.known && s.host.HasHadGPUs()
	bookings, err := s.host.Bookings(s.inventory)
	if err == nil {
		s.drains = bookings.Drains
	}
	if s.underExecd && hasCards {
		err = cmp.Or(s.host.CheckRoom(), err, failure)
	}
	s.noteFailedCards(bookings.Grants, devices)
	report.Unconfined = s.watchJobs(bookings.Grants)

	bookings.Drains = append(s.unsavedDrains(), bookings.Drains...)
	report.Snapshot = bookings.WithFaults(report.Snapshot)
	cards := bookings.Cards(devices)
	sum := sumUp(cards)
	report.Unusable = sum.outOfService
	if len(devices) == 0 {
		report.Unusable = len(s.inventory.UUIDs)
	}

	// The scheduler's own count is exact and a load value lags, so there is one only while
	// that count is too high. Without hooks, a process on a card is just some job's.
	cardsAreMissing := len(devices) < s.inventory.Most || len(devices) == 0 && hasCards
	countIsTooHigh := sum.outOfService+sum.occupied > 0 || cardsAreMissing || err != nil
	if s.known && countIsTooHigh && !bookings.MIGLeftAlone && (sum.held || s.hooksInUse()) {
		report.Unusable += sum.occupied
		report.Consumable = count
		if err == nil {
			report.Free = countFree(cards, devices, s.askCapacity(count, site.Capacity{}), s.inventory.Most)
		}
	}
	return sum.release, err
}

type cardSum struct {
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
		sum.release = sum.release || card.Drain != nil && card.Drain.Release
	}
	return sum
}

// countFree counts the cards that a job can have, without those that an RSMAP keeps back.
func countFree(cards []state.Card, devices []gpu.Device, capacity site.Capacity, mostCards int) (free int) {
	offered, _ := grant.Offered(grant.WholeCards(devices, ""), capacity.IDs, mostCards)
	for _, unit := range offered {
		if cards[unit.Card].WhyNotFree() == "" {
			free++
		}
	}
	return free
}
