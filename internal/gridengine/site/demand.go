package site

import "gpusensor/internal/gridengine/cluster"

// Demand is what a job asks of one consumable: for its master task, and for each of its other tasks.
type Demand struct {
	Per           Per
	Master, Slave float64
	// Boolean says that no host is charged more than 1.
	Boolean bool
}

// Charge returns what the scheduler charges for the job's part on one host.
func (d Demand) Charge(place Place) float64 { return d.charge(place.Slots, place.Master) }

func (d Demand) charge(slots int, hasMaster bool) (amount float64) {
	switch {
	case d.Per == "", d.Per == PerJob && !hasMaster:
	case d.Per == PerSlot && !hasMaster:
		amount = d.Slave * float64(slots)
	case !hasMaster:
		amount = d.Slave
	case d.Per != PerJob && slots <= 1:
		amount = d.Master
	case d.Per == PerSlot:
		amount = d.Master + d.Slave*float64(slots-1)
	default:
		amount = max(d.Master, d.Slave)
	}
	if d.Boolean {
		return min(amount, 1)
	}
	return amount
}

// Total returns the least and the most that a job of so many slots is charged on all its hosts
// together, over the placements that an allocation rule allows. An empty rule allows any.
func (d Demand) Total(slots int, rule cluster.AllocationRule) (least, most float64) {
	together := d.charge(slots, true)
	if rule == cluster.OnOneHost || slots <= 1 {
		return together, together
	}
	if each := rule.FixedSlots(); each > 0 {
		total := d.spread(slots, each, each)
		return total, total
	}
	// More hosts never cost less, but the master's may be charged more once it has a second slot.
	return min(together, d.spread(slots, 1, slots)), max(d.spread(slots, 1, 1), d.spread(slots, 2, 1))
}

// spread adds up the charges where the master's host has the first slots, and the others up to each.
func (d Demand) spread(slots, first, each int) float64 {
	first = min(first, slots)
	total := d.charge(first, true)
	if full := (slots - first) / each; full > 0 {
		total += float64(full) * d.charge(each, false)
	}
	if rest := (slots - first) % each; rest > 0 {
		total += d.charge(rest, false)
	}
	return total
}

// Units adds up what a job is charged of several counts. Counts for any model all count the same
// cards, and those include the ones of a model's own count: gpu=2,v100=2 is two V100s.
type Units struct{ general, ofModels, parts float64 }

// Add takes in so many cards, MIG instances or shares.
func (u *Units) Add(count *Count, units float64) {
	switch {
	case count.Profile != "" || count.Share:
		u.parts += units
	case count.Model == "":
		u.general = max(u.general, units)
	default:
		u.ofModels += units
	}
}

// Cards returns the whole ones.
func (u *Units) Cards() float64 { return max(u.general, u.ofModels) }

// Parts returns the MIG instances and shares.
func (u *Units) Parts() float64 { return u.parts }

// LeastCards returns the fewest whole ones that a job with so many slots can start with.
func (s Site) LeastCards(asked ScopedRequest, slots int, rule cluster.AllocationRule) float64 {
	var units Units
	for _, count := range s.Counts {
		if count.IsWhole() {
			least, _ := asked.Demand(count).Total(slots, rule)
			units.Add(&count, least)
		}
	}
	return units.Cards()
}
