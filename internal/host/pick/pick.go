// Package pick decides which of a host's units a job gets.
package pick

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// ErrTooFew says that the job could be served once other units are free.
var ErrTooFew = errors.New("too few GPUs are free")

// Entitlement is what a job is to get on this host.
type Entitlement struct {
	Site  site.Site
	Needs []site.Need
	// Request is what it asks of each card.
	Request site.Request
	// IDs are those that the scheduler granted of each RSMAP, and Offer has that RSMAP's capacity.
	IDs   map[string][]string
	Offer site.Offer
	// MostCards is the most cards that the host has had.
	MostCards int
	// Place has the job's queues, which stand for models and shared cards where the host has a layout.
	Place site.Place
}

// Units returns the job's units, or ErrTooFew with the reason against each other card.
func (e Entitlement) Units(snapshot gpu.Snapshot, bookings state.Bookings) (units []grant.Unit, err error) {
	// Without the sensor's report the scheduler goes by the version that setup has stored,
	// which may be of another driver.
	if has := snapshot.CUDAVersion; has.Known && float64(has.Value) < e.Request.CUDAVersion {
		return nil, fmt.Errorf("the job needs %s=%.0f, and the driver has %d",
			attribute.CUDAVersion.Name, e.Request.CUDAVersion, has.Value)
	}
	devices := snapshot.Devices
	cards := bookings.Cards(devices)
	for _, need := range e.byModel(bookings.Layout) {
		var more []grant.Unit
		switch {
		case need.Count.Share:
			more, err = e.shareFor(need.Need, devices, cards)
		case need.Count.IsWhole():
			more, err = e.cardsFor(need, devices, cards, units)
		default:
			more, err = e.instancesFor(need.Need, snapshot, cards)
		}
		if err != nil {
			return nil, err
		}
		units = append(units, more...)
	}
	slices.SortStableFunc(units, func(a, b grant.Unit) int { return a.Card - b.Card })
	return units, nil
}

// cardsFor chooses whole cards for one need, apart from those that the job has for earlier ones.
func (e Entitlement) cardsFor(
	need modelNeed, devices []gpu.Device, cards []state.Card, earlier []grant.Unit,
) ([]grant.Unit, error) {
	all := grant.WholeCards(devices, need.Count.Name)
	capacity, ids := e.Offer.Total(need.Count.Name), e.IDs[need.Count.Name]
	isNotCovered := func(u grant.Unit) bool { return !e.Site.Covers(need.Count, site.KindOf(&devices[u.Card])) }
	covered := slices.DeleteFunc(slices.Clone(all), isNotCovered)
	offered, granted := e.named(all, covered, capacity, ids)
	count := need.Units
	if capacity.Shared() && ids != nil {
		count = min(count, len(ids)) // an id that is granted twice is two shares of one card
	}
	var usable []grant.Unit
	var reasons []string
	for _, unit := range all {
		card := &cards[unit.Card]
		reason := card.WhyNotFree()
		if card.IsHeldWhole() && capacity.Shared() && unit.Among(granted) {
			reason = card.OutOfService()
		}
		mismatches := site.MatchCard(e.Request, &card.Device)
		switch {
		case slices.ContainsFunc(earlier, func(u grant.Unit) bool { return u.ID == unit.ID }):
			continue
		case !unit.Among(offered):
			reason = "its id is not in the host's capacity"
		case reason != "":
		case !unit.Among(covered):
			reason = fmt.Sprintf("its model is %s, and %s is for %s",
				site.KindOf(&card.Device).Model, need.Count.Name, need.Count.Model)
		case !need.accepts(&card.Device):
			reason = fmt.Sprintf("its model is %s, which is not that of the job's queue",
				site.KindOf(&card.Device).Model)
		case mismatches != nil:
			reason = mismatches[0]
		}
		if reason == "" {
			usable = append(usable, unit)
		} else {
			reasons = append(reasons, fmt.Sprintf("; GPU %d: %s", card.Index, text.Line(reason)))
		}
	}
	if len(usable) < count {
		return nil, tooFew(count, len(usable), reasons)
	}
	granted = granted[:min(len(granted), count)]
	// Jobs that were granted one id must meet on one card, slow or not.
	isSlow := func(u grant.Unit) bool { return devices[u.Card].Slow != "" && !capacity.Shared() }
	return choose(devices, usable, count, granted, isSlow), nil
}

// choose takes a slow card only if too few are sound, or the sound ones would mix models.
func choose(
	devices []gpu.Device, usable []grant.Unit, count int, granted []grant.Unit, isSlow func(grant.Unit) bool,
) []grant.Unit {
	soundOf := func(units []grant.Unit) []grant.Unit { return slices.DeleteFunc(slices.Clone(units), isSlow) }
	areMixed := func(units []grant.Unit) bool {
		isOtherModel := func(u grant.Unit) bool { return devices[u.Card].Name != devices[units[0].Card].Name }
		return count > 1 && slices.ContainsFunc(units, isOtherModel)
	}
	all, sound := ofOneModel(devices, usable, count, granted), ofOneModel(devices, soundOf(usable), count, granted)
	if len(sound) >= count && (!areMixed(sound) || areMixed(all)) {
		return grant.Choose(devices, sound, count, withSubstitutes(granted, sound))
	}
	wanted := soundOf(all)
	for _, unit := range withSubstitutes(granted, all) {
		if !unit.Among(wanted) {
			wanted = append(wanted, unit)
		}
	}
	return grant.Choose(devices, all, count, wanted[:min(len(wanted), count)])
}

func tooFew(needed, usable int, reasons []string) error {
	return fmt.Errorf("%w: the job needs %d, and %d can be given%s",
		ErrTooFew, needed, usable, strings.Join(reasons, ""))
}

// withSubstitutes replaces each granted unit that cannot be given by the last of the usable ones. The
// scheduler grants ids from the first on, so under the quota no other job has the last ones.
func withSubstitutes(granted, usable []grant.Unit) []grant.Unit {
	wanted := slices.DeleteFunc(slices.Clone(granted), func(u grant.Unit) bool { return !u.Among(usable) })
	for _, unit := range slices.Backward(usable) {
		if len(wanted) < len(granted) && !unit.Among(wanted) {
			wanted = append(wanted, unit)
		}
	}
	return wanted
}

// named returns the units that an RSMAP's capacity offers, and those that the job was granted by id.
func (e Entitlement) named(all, covered []grant.Unit, capacity site.Capacity, ids []string) (offered, granted []grant.Unit) {
	// The ids of an RSMAP for one model may count that model's cards, and not the host's.
	offered, idsNameCards := grant.Offered(all, capacity.IDs, e.MostCards)
	otherModel := func(u grant.Unit) bool { return !u.Among(covered) }
	if len(covered) < len(all) && idsNameCards && slices.ContainsFunc(offered, otherModel) {
		return all, countedOff(covered, capacity, ids)
	}
	if idsNameCards {
		return offered, grant.Identify(all, ids)
	}
	if capacity.Shared() {
		return all, countedOff(covered, capacity, ids)
	}
	return all, grant.Identify(covered, ids)
}

// countedOff lets the capacity's nth id stand for the nth unit, so that jobs with the same id
// meet on the same card.
func countedOff(units []grant.Unit, capacity site.Capacity, ids []string) (named []grant.Unit) {
	for _, id := range ids {
		if at := slices.Index(capacity.IDs, id); at >= 0 && at < len(units) {
			named = append(named, units[at])
		}
	}
	return named
}

// ofOneModel narrows the usable units to a model that has enough of them and has all those that were
// granted. It takes that with the least memory, and then with the fewest, which leaves room for larger jobs.
func ofOneModel(devices []gpu.Device, usable []grant.Unit, count int, granted []grant.Unit) []grant.Unit {
	byModel := map[string][]grant.Unit{}
	for _, unit := range usable {
		model := devices[unit.Card].Name
		byModel[model] = append(byModel[model], unit)
	}
	var enough [][]grant.Unit
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		units := byModel[model]
		ofOtherModel := func(u grant.Unit) bool { return u.Among(usable) && !u.Among(units) }
		if len(units) >= count && !slices.ContainsFunc(granted, ofOtherModel) {
			enough = append(enough, units)
		}
	}
	if enough == nil {
		return usable
	}
	memoryOf := func(units []grant.Unit) float64 { return site.KindOf(&devices[units[0].Card]).Memory }
	return slices.MinFunc(enough, func(a, b []grant.Unit) int {
		return cmp.Or(cmp.Compare(memoryOf(a), memoryOf(b)), cmp.Compare(len(a), len(b)))
	})
}
