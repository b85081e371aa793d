package site

import (
	"errors"
	"math"
	"slices"

	"gpusensor/internal/hint"
)

// Need is a number of units that a job is to get on one host.
type Need struct {
	Count Count
	Units int
	// Bytes is the size of a share, which is always one unit.
	Bytes uint64 `json:",omitempty"`
}

// ErrBadRequest marks a request that no retry can serve.
var ErrBadRequest = errors.New("cannot be served")

// Whole returns the number of cards that a total stands for. Users of a per-slot count divide
// by their slots and round, so its total may be 2% off.
func Whole(total float64, per Per) (cards int, ok bool) {
	const tolerance, roundingError = 0.02, 1e-9
	nearest, allowed := math.Round(total), 0.0
	if per == PerSlot {
		allowed = tolerance*nearest + roundingError
	}
	if total < 0 || nearest > math.MaxInt32 || !(math.Abs(total-nearest) <= allowed) {
		return 0, false
	}
	return int(nearest), true
}

// Needs turns what a job is charged on a host into units, by the rule of [Units].
func (s Site) Needs(charged Request) (needs []Need, err error) {
	var general Need
	var all Units
	for _, count := range append(slices.Clip(s.Counts), Slots) {
		total := charged.Amounts[count.Name]
		if count.Share {
			if 0 < total && total < 1<<20 {
				return nil, hint.Errorf("submit the job again with a unit, as in -l "+count.Name+"=10G",
					"the request %s=%.6g %w: that is in bytes", count.Name, total, ErrBadRequest)
			} else if total > 0 {
				needs = append(needs, Need{count, 1, uint64(min(total, 1<<62))})
			}
			continue
		}
		units, whole := Whole(total, count.Per)
		switch {
		case !whole && count.Per == PerSlot:
			return nil, hint.Errorf(
				"submit the job again with an amount that, times its slots on each host, is a whole number of GPUs",
				"the request %s=%.6g %w: that is its total on this host", count.Name, total, ErrBadRequest)
		case !whole:
			return nil, hint.Errorf("submit the job again with a whole number of GPUs", "the request %s=%v %w",
				count.Name, total, ErrBadRequest)
		case units == 0:
		case !count.IsGeneral():
			needs = append(needs, Need{Count: count, Units: units})
		case units > general.Units:
			general = Need{Count: count, Units: units}
		}
		all.Add(&count, float64(units))
	}
	if general.Units = int(all.Cards() - all.ofModels); general.Units > 0 {
		needs = append(needs, general)
	}
	return needs, nil
}

// Cards returns how many whole cards a job gets for what it is charged on a host; 0 if it is refused.
func (s Site) Cards(charged Request) (cards int) {
	needs, _ := s.Needs(charged)
	for _, need := range needs {
		if need.Count.IsWhole() {
			cards += need.Units
		}
	}
	return cards
}

// ForEachSlot divides cards among slots. Rounding down lets the jobs that fill a host add up to no more than its capacity.
func ForEachSlot(cards float64, slots int) float64 {
	const digits = 1e6
	return math.Floor(cards/float64(slots)*digits) / digits
}
