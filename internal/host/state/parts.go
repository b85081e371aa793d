package state

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
)

// heldAs returns the first job that has a unit of this sort on the card.
func (c *Card) heldAs(isOfSort func(grant.Unit) bool) (holder spool.JobID, found bool) {
	for _, g := range c.Holders {
		if slices.ContainsFunc(g.Units, func(u grant.Unit) bool { return u.CardID() == c.UUID && isOfSort(u) }) {
			return g.JobID, true
		}
	}
	return spool.JobID{}, false
}

// IsHeldWhole reports whether the card is handed out whole, and some job has it so.
func (c *Card) IsHeldWhole() bool {
	_, partIsHeld := c.heldAs(func(u grant.Unit) bool { return !u.IsWhole() })
	return c.Holders != nil && !partIsHeld && c.Shared == nil && !c.Split
}

// WhyInstanceNotFree returns why a job cannot have one of the card's MIG instances now, or "".
func (c *Card) WhyInstanceNotFree(instance gpu.Instance) string {
	holder, held := c.heldAs(func(u grant.Unit) bool { return u.ID == instance.UUID || u.Profile == "" })
	switch reason := c.OutOfService(); {
	case reason != "":
		return reason
	case !c.Split:
		return "its instances are not handed out"
	case held:
		return "held by job " + holder.String()
	case len(instance.Processes.Value) > 0:
		return usedWithoutGrant(instance.Processes.Value)
	}
	// A job whose instance was destroyed can still open the nodes, which a new one may have been given.
	holder, held = c.heldAs(func(u grant.Unit) bool {
		return len(u.Caps) > 0 && u.Caps[len(u.Caps)-1].Minor == instance.CapMinors[len(instance.CapMinors)-1]
	})
	if held {
		return "its device nodes are still those of job " + holder.String()
	}
	return ""
}

// WhyNoShares returns why no job can have a share of a Shared card, however small, or "".
func (c *Card) WhyNoShares() string {
	holder, held := c.heldAs(func(u grant.Unit) bool { return !u.Share })
	switch reason := c.OutOfService(); {
	case reason != "":
		return reason
	case held:
		return "held whole by job " + holder.String()
	case c.Occupied():
		return usedWithoutGrant(c.Processes.Value)
	}
	return ""
}

// ShareableBytes returns what the shares of a Shared card may add up to. The card that is
// there now may be smaller than the one that setup saw.
func (c *Card) ShareableBytes() uint64 {
	return min(c.Shared.Bytes, attribute.AllocatableBytes(&c.Device))
}

// SharedBytes returns what the card's shares add up to now.
func (c *Card) SharedBytes() (sum uint64) {
	for _, g := range c.Holders {
		for _, unit := range g.Units {
			if unit.Share && unit.ID == c.UUID {
				sum += unit.MemoryBytes
			}
		}
	}
	return sum
}
