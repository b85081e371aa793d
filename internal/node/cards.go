package node

import (
	"cmp"
	"fmt"

	"gpusensor/gpu"
	"gpusensor/internal/grant"
)

// Card is a GPU with what the host's state says about it.
type Card struct {
	*gpu.Device
	Index int
	// Drain is the manual one, if any. A drain for an XID shows as the Device's HardwareXID.
	Drain  *Drain
	Holder *grant.Grant
}

// Cards joins the devices with drains and grants, and marks those with a standing XID.
func Cards(devices []gpu.Device, drains []Drain, grants []grant.Grant) []Card {
	cards := make([]Card, len(devices))
	for i := range devices {
		card := Card{Device: &devices[i], Index: i}
		// A GPU that was lost before the driver started has no UUID to be known by.
		is := func(uuid string, index int) bool { return uuid == card.UUID || card.UUID == "" && index == i }
		for d, drain := range drains {
			if is(drain.UUID, drain.Index) && drain.XID != 0 {
				card.HardwareXID = drain.XID
			} else if is(drain.UUID, drain.Index) {
				card.Drain = &drains[d]
			}
		}
		for g := range grants {
			for _, held := range grants[g].GPUs {
				if is(held.UUID, held.Index) {
					card.Holder = &grants[g]
				}
			}
		}
		cards[i] = card
	}
	return cards
}

// Cards is the function Cards with the node's drains and live grants. The zero Node has none.
func (n Node) Cards(devices []gpu.Device, moreDrains ...Drain) ([]Card, error) {
	if n.Spool == "" {
		return Cards(devices, moreDrains, nil), nil
	}
	drains, drainsError := n.Drains()
	grants, _, grantsError := grant.List(n.Spool)
	return Cards(devices, append(drains, moreDrains...), grants), cmp.Or(drainsError, grantsError)
}

// OutOfService returns why no job should get the card, whoever is using it, or "".
func (c Card) OutOfService() string {
	const prohibited = 2
	switch unhealthy := c.Unhealthy(); {
	case unhealthy != "":
		return unhealthy
	case c.Drain != nil:
		return "drained: " + c.Drain.Reason
	case c.ComputeMode.Value == prohibited:
		return "closed to compute"
	case c.UUID == "":
		return "the driver gives it no UUID"
	}
	return ""
}

// Occupied reports whether a compute process is on the card although no job holds it.
func (c Card) Occupied() bool { return c.Holder == nil && len(c.Processes.Value) > 0 }

// Unavailable returns why a job cannot have the card now, or "".
func (c Card) Unavailable() string {
	switch reason := c.OutOfService(); {
	case reason != "":
		return reason
	case c.Holder != nil:
		return "held by job " + c.Holder.String()
	case c.Occupied():
		return fmt.Sprintf("used by process %d, which has no grant", c.Processes.Value[0])
	}
	return ""
}

// Free returns the indices of the cards that a job can have.
func Free(cards []Card) []int {
	var free []int
	for _, card := range cards {
		if card.Unavailable() == "" {
			free = append(free, card.Index)
		}
	}
	return free
}
