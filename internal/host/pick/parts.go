package pick

import (
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// instancesFor chooses MIG instances: those that were granted by id, then the first that are free,
// and last those of slow cards.
func (e Entitlement) instancesFor(need site.Need, snapshot gpu.Snapshot, cards []state.Card) ([]grant.Unit, error) {
	var granted, others, slow []grant.Unit
	var reasons []string
	for i, whole := range grant.WholeCards(snapshot.Devices, need.Count.Name) {
		card := &cards[i]
		mismatches := site.MatchCard(e.Request, &card.Device)
		for _, instance := range card.Instances {
			if instance.Profile != need.Count.Profile {
				continue
			}
			reason := card.WhyInstanceNotFree(instance)
			if reason == "" && mismatches != nil {
				reason = mismatches[0]
			} else if reason == "" && !snapshot.CapsMajor.Known {
				reason = "/proc/devices lacks nvidia-caps"
			}
			switch unit := grant.Instance(whole, instance, snapshot.CapsMajor.Value); {
			case reason != "":
				reasons = append(reasons, fmt.Sprintf("; GPU %d: %s", i, text.Line(reason)))
			case card.Slow != "":
				slow = append(slow, unit)
			case slices.Contains(e.IDs[need.Count.Name], unit.ID):
				granted = append(granted, unit)
			default:
				others = append(others, unit)
			}
		}
	}
	usable := slices.Concat(granted, others, slow)
	if len(usable) >= need.Units {
		return usable[:need.Units], nil
	}
	if reasons == nil {
		reasons = []string{fmt.Sprintf("; the host has no more instances of %s, "+
			"so an administrator should run gpusensor setup", need.Count.Profile)}
	}
	return nil, tooFew(need.Units, len(usable), slices.Compact(reasons))
}

// shareFor gives a share of the card that the job's queue stands for.
func (e Entitlement) shareFor(need site.Need, devices []gpu.Device, cards []state.Card) ([]grant.Unit, error) {
	isOfTheQueue := func(c state.Card) bool { return c.Shared != nil && c.Shared.Queue == e.Place.FirstQueue }
	i := slices.IndexFunc(cards, isOfTheQueue)
	if i < 0 {
		return nil, fmt.Errorf("%w: no card that is shared through %s is there",
			ErrTooFew, text.Line(e.Place.FirstQueue))
	}
	card := &cards[i]
	reason := card.WhyNoShares()
	left := card.ShareableBytes() - min(card.SharedBytes(), card.ShareableBytes())
	if mismatches := site.MatchCard(e.Request, &card.Device); reason == "" && mismatches != nil {
		reason = mismatches[0]
	} else if reason == "" && need.Bytes > left {
		reason = "only " + syntax.Size(float64(left)) + " is left"
	}
	if reason != "" {
		return nil, fmt.Errorf("%w: the job needs %s of GPU %d: %s",
			ErrTooFew, syntax.Size(float64(need.Bytes)), i, text.Line(reason))
	}
	unit := grant.WholeCards(devices, need.Count.Name)[i]
	unit.Share, unit.MemoryBytes = true, need.Bytes
	return []grant.Unit{unit}, nil
}
