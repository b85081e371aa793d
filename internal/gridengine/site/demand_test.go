package site

import (
	"slices"
	"testing"

	"gpusensor/internal/gridengine/cluster"
)

// placements calls visit with each way to divide the slots over hosts, of which the first has the master task.
func placements(slots int, hosts []int, visit func([]int)) {
	if slots == 0 {
		visit(hosts)
	}
	for here := 1; here <= slots; here++ {
		placements(slots-here, append(hosts, here), visit)
	}
}

func obeys(hosts []int, rule cluster.AllocationRule) bool {
	if each := rule.FixedSlots(); each > 0 {
		return slices.Min(hosts) == each && slices.Max(hosts) == each
	}
	return rule != cluster.OnOneHost || len(hosts) == 1
}

func TestTotalIsTheLeastAndTheMostOfAllPlacements(t *testing.T) {
	var demands []Demand
	for _, per := range []Per{PerSlot, PerJob, PerHost} {
		for _, amounts := range [][2]float64{{1, 1}, {2, 0}, {0, 1}, {1, 3}, {3, 1}} {
			demands = append(demands, Demand{per, amounts[0], amounts[1], false})
		}
		demands = append(demands, Demand{per, 1, 1, true})
	}
	for _, d := range demands {
		for _, rule := range []cluster.AllocationRule{"", "$fill_up", cluster.OnOneHost, "1", "2", "3"} {
			for slots := 1; slots <= 6; slots++ {
				var totals []float64
				placements(slots, nil, func(hosts []int) {
					total := 0.0
					for i, here := range hosts {
						total += d.Charge(Place{Slots: here, Master: i == 0})
					}
					if obeys(hosts, rule) {
						totals = append(totals, total)
					}
				})
				least, most := d.Total(slots, rule)
				if totals != nil && (least != slices.Min(totals) || most != slices.Max(totals)) {
					t.Errorf("%+v with %d slots under %q: got %v to %v, of %v", d, slots, rule, least, most, totals)
				}
			}
		}
	}
}

func TestChargeOnOneHost(t *testing.T) {
	master, other := Place{Slots: 4, Master: true}, Place{Slots: 4}
	for per, want := range map[Per][2]float64{PerSlot: {2 + 3, 4}, PerJob: {2, 0}, PerHost: {2, 1}, "": {0, 0}} {
		d := Demand{Per: per, Master: 2, Slave: 1}
		if got := [2]float64{d.Charge(master), d.Charge(other)}; got != want {
			t.Errorf("for each %s: got %v, want %v", per, got, want)
		}
	}
}
