package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/cluster"
	"gpusensor/internal/grant"
	"gpusensor/internal/node"
	"gpusensor/internal/qstat"
	"gpusensor/internal/text"
)

var errTooFew = errors.New("too few GPUs are free")

// order is what a job is to get on this host.
type order struct {
	qstat.Charge
	// capacity is read only for an RSMAP.
	capacity cluster.Capacity
}

// pick returns the indices of the job's cards, or errTooFew with each other card's reason.
func (o order) pick(devices []gpu.Device, state node.State) ([]int, error) {
	offered, granted := o.namedCards(devices)
	count := o.Count
	if o.capacity.Shared() && o.IDs != nil {
		count = len(o.IDs) // an id that is granted twice is two shares of one card
	}
	var usable []int
	var reasons []string
	for _, card := range state.Cards(devices) {
		reason := card.WhyNotFree()
		if o.capacity.Shared() && slices.Contains(granted, card.Index) && card.Holders != nil {
			reason = card.OutOfService()
		}
		if offered != nil && !slices.Contains(offered, card.Index) {
			reason = "its id is not in the host's capacity"
		} else if reason == "" {
			reason = o.Needs.UnmetBy(card.Device)
		}
		if reason == "" {
			usable = append(usable, card.Index)
		} else {
			reasons = append(reasons, fmt.Sprintf("; GPU %d: %s", card.Index, text.Line(reason)))
		}
	}
	if len(usable) < count {
		return nil, fmt.Errorf("%w: it needs %d and %d can be had%s", errTooFew, count, len(usable), strings.Join(reasons, ""))
	}
	return grant.Choose(devices, ofOneModel(devices, usable, count, granted), count, granted), nil
}

// namedCards returns the cards that an RSMAP offers, nil for all, and those that the job
// was granted.
func (o order) namedCards(devices []gpu.Device) (offered, granted []int) {
	offered = slices.Compact(slices.Sorted(slices.Values(grant.Identify(devices, o.capacity.IDs))))
	if len(offered) == len(o.capacity.IDs) {
		return offered, grant.Identify(devices, o.IDs)
	} else if !o.capacity.Shared() {
		return nil, grant.Identify(devices, o.IDs)
	}
	// The ids do not name cards, but jobs with the same one must meet on the same card.
	for _, id := range o.IDs {
		granted = append(granted, slices.Index(o.capacity.IDs, id))
	}
	return nil, granted
}

// ofOneModel narrows the usable cards to a model that has enough of them and has all those
// that were granted. It takes the model with the fewest, which leaves room for larger jobs.
func ofOneModel(devices []gpu.Device, usable []int, count int, granted []int) []int {
	byModel := map[string][]int{}
	for _, index := range usable {
		byModel[devices[index].Name] = append(byModel[devices[index].Name], index)
	}
	best := usable
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		cards := byModel[model]
		lacksGranted := slices.ContainsFunc(granted, func(index int) bool { return slices.Contains(usable, index) && !slices.Contains(cards, index) })
		if count > 1 && len(cards) >= count && len(cards) < len(best) && !lacksGranted {
			best = cards
		}
	}
	return best
}
