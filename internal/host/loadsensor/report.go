package loadsensor

import (
	"cmp"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/state"
)

// addBookings adds the drains, the grants and the usable amounts to the report, and reports whether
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

	report.ByModel = bookings.Layout.Models != nil && !report.First
	k.watchShares(cards)

	// Without hooks jobs have no grants, and every job's process would look like a stray one.
	cardsAreMissing := len(devices) < k.inventory.Most || (len(devices) == 0 && hasCards)
	hasTrouble := sum.outOfService+sum.occupied > 0 || cardsAreMissing || err != nil
	handsOutLess := k.hasState && hasTrouble && !bookings.MIGLeftAlone && (sum.held || k.hooksInUse())
	supply := pick.Supply{Site: s, Bookings: bookings, Cards: cards, MostCards: k.inventory.Most}
	if handsOutLess {
		report.Unusable += sum.occupied
	}
	if handsOutLess || report.First && hasCards && !s.HasQuota(k.host.Spool.Host()) && k.hooksInUse() {
		supply.Offer = k.askCapacities(s).Offer
	}
	if hasCards {
		k.addAmounts(report, supply, handsOutLess, err == nil)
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
