package hooks

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

var errTooFew = errors.New("too few GPUs are free")

// demand is what a job is to get on this host.
type demand struct {
	qstat.Charge
	// capacity is read only for an RSMAP.
	capacity site.Capacity
	// mostCards is the most cards that the host has had.
	mostCards int
}

// pick returns the job's units, or errTooFew with the reason against each other card.
func (d demand) pick(devices []gpu.Device, bookings state.Bookings) ([]grant.Unit, error) {
	units := grant.WholeCards(devices, d.Resource)
	offered, granted := d.namedUnits(units)
	count := d.Count
	if d.capacity.Shared() && d.IDs != nil {
		count = len(d.IDs) // an id that is granted twice is two shares of one card
	}
	var usable []grant.Unit
	var reasons []string
	for _, card := range bookings.Cards(devices) {
		unit := units[card.Index]
		reason := d.whyUnusable(card, slices.Contains(offered, unit), slices.Contains(granted, unit))
		if reason == "" {
			usable = append(usable, unit)
		} else {
			reasons = append(reasons, fmt.Sprintf("; GPU %d: %s", card.Index, text.Line(reason)))
		}
	}
	if len(usable) < count {
		return nil, fmt.Errorf("%w: it needs %d and %d can be had%s", errTooFew, count, len(usable), strings.Join(reasons, ""))
	}
	return grant.Choose(devices, ofOneModel(devices, usable, count, granted), count, granted), nil
}

// whyUnusable returns why the job cannot have the card, or "". offered and granted say whether
// the host's capacity has its id, and whether the scheduler gave that id to the job.
func (d demand) whyUnusable(card state.Card, offered, granted bool) string {
	if !offered {
		return "its id is not in the host's capacity"
	}
	reason := card.WhyNotFree()
	if granted && d.capacity.Shared() && card.Holders != nil {
		reason = card.OutOfService()
	}
	if reason != "" {
		return reason
	}
	if mismatches := site.MatchCard(d.Request, &card.Device); mismatches != nil {
		return mismatches[0].String()
	}
	return ""
}

// namedUnits returns the units that the capacity offers, and those that the job was granted by id.
func (d demand) namedUnits(units []grant.Unit) (offered, granted []grant.Unit) {
	if offered, idsNameCards := grant.Offered(units, d.capacity.IDs, d.mostCards); idsNameCards {
		return offered, grant.Identify(units, d.IDs)
	}
	if !d.capacity.Shared() {
		return units, grant.Identify(units, d.IDs)
	}
	// Jobs with the same id must meet on the same card, so the nth id stands for the nth card.
	for _, id := range d.IDs {
		if at := slices.Index(d.capacity.IDs, id); at >= 0 && at < len(units) {
			granted = append(granted, units[at])
		}
	}
	return units, granted
}

// ofOneModel narrows the usable units to a model that has enough of them and has all those
// that were granted. It takes the model with the fewest, which leaves room for larger jobs.
func ofOneModel(devices []gpu.Device, usable []grant.Unit, count int, granted []grant.Unit) []grant.Unit {
	if count == 1 {
		return usable
	}
	byModel := map[string][]grant.Unit{}
	for _, unit := range usable {
		model := devices[unit.Card].Name
		byModel[model] = append(byModel[model], unit)
	}
	best := usable
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		units := byModel[model]
		ofOtherModel := func(u grant.Unit) bool { return slices.Contains(usable, u) && !slices.Contains(units, u) }
		if len(units) >= count && len(units) < len(best) && !slices.ContainsFunc(granted, ofOtherModel) {
			best = units
		}
	}
	return best
}
