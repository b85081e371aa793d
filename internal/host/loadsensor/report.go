package loadsensor

import (
	"cmp"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/state"
)

// readBookings also keeps the drains for failed row remaps up to date.
func (k *keeper) readBookings(devices []gpu.Device) (state.Bookings, error) {
	bookings, err := k.host.Bookings(k.inventory)
	if err != nil {
		return bookings, err
	}
	if k.drains = bookings.Drains; k.underExecd {
		_ = k.host.NoteRemaps(devices, k.drains, lockTimeout) // the card's own flag keeps it out until the next try
	}
	return bookings, nil
}

func (k *keeper) hasCards() bool {
	return len(k.inventory.UUIDs) > 0 || (k.hasState && k.host.HasHadGPUs())
}

// stateError returns why the host's state cannot be relied on. Writing it matters only where cards are handed out.
func (k *keeper) stateError(readError, writeError error) error {
	if k.underExecd && k.hasCards() {
		return cmp.Or(k.host.CheckRoom(), readError, writeError)
	}
	return readError
}

// addBookings adds the drains, the grants and the usable amounts to the report, and reports whether
// a drain asks the sensor to close the devices. Unless stateIsKnown, no card counts as free.
func (k *keeper) addBookings(
	report *attribute.Report, s site.Site, bookings state.Bookings, activity state.Activity, stateIsKnown bool,
) (release bool) {
	report.Snapshot = activity.WithMeans(report.Snapshot)
	devices, hasCards := report.Snapshot.Devices, k.hasCards()
	k.noteFailedCards(bookings.Grants, devices)
	report.Unconfined = k.watchJobs(bookings.Grants, devices)

	bookings.Drains = append(k.unsavedDrains(), bookings.Drains...)
	report.Snapshot = bookings.WithFaults(report.Snapshot)
	cards := bookings.Cards(devices)
	report.Uses = k.uses(cards, activity)
	sum := sumUp(cards)
	report.Unusable, report.Drained = sum.outOfService, sum.drained
	if len(devices) == 0 {
		report.Unusable = len(k.inventory.UUIDs)
	}

	report.ByModel = bookings.Layout.Models != nil && !report.First
	k.watchShares(cards)

	// Without hooks jobs have no grants, and every job's process would look like a stray one.
	cardsAreMissing := len(devices) < k.inventory.Most || (len(devices) == 0 && hasCards)
	hasTrouble := sum.outOfService+sum.occupied > 0 || cardsAreMissing || !stateIsKnown
	if hasTrouble && k.hasState && s.HasQuota(k.host.Name()) && !k.hasProlog.last(false) {
		k.hasProlog.forget() // it may be from before setup
	}
	withholdsCards := k.hasState && hasTrouble && !bookings.MIGLeftAlone && (sum.held || k.hooksInUse())
	supply := pick.Supply{Site: s, Bookings: bookings, Cards: cards, MostCards: k.inventory.Most}
	supply.Bookings.Grants = k.withoutTasksFailedUnits(supply)
	if withholdsCards {
		report.Unusable += sum.occupied
	}
	if withholdsCards || report.First && hasCards && !s.HasQuota(k.host.Name()) && k.hooksInUse() {
		supply.Offer = k.askCapacities(s).Offer
	}
	if hasCards {
		k.addAmounts(report, supply, withholdsCards, stateIsKnown)
	}
	return sum.release
}

// uses returns who holds each card, and why any is out of service or slow.
func (k *keeper) uses(cards []state.Card, activity state.Activity) (uses []attribute.Use) {
	for i := range cards {
		use := k.host.Use(&cards[i], activity)
		if use.Holders == nil && use.Instances == nil && use.Reason == "" && use.Slow == "" && use.XIDs == nil {
			continue
		}
		idlestFirst := func(a, b attribute.Holder) int { return cmp.Compare(b.Idle.Value, a.Idle.Value) }
		// Where a value has no room for all of them, the idlest are worth most.
		slices.SortStableFunc(use.Holders, idlestFirst)
		if uses == nil {
			uses = make([]attribute.Use, len(cards))
		}
		uses[i] = use
	}
	return uses
}

// cardSum sums up the state of a host's cards.
type cardSum struct {
	// occupied counts the cards that have a process but no grant.
	outOfService, drained, occupied int
	// held says that some job holds a card, and release that a drain asks the sensor to close
	// the devices, for a card that no job holds any more.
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
		sum.release = sum.release || (card.Drain != nil && card.Drain.Release && card.Holders == nil)
	}
	return sum
}
