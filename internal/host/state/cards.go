package state

import (
	"cmp"
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
)

// Card is a GPU with what the host's state says about it.
type Card struct {
	// Device is a copy, with the faults that the host remembers.
	gpu.Device
	Index int
	// Drain is the manual one, if any. A drain for a fault shows in the Device's state.
	Drain *Drain
	// Holders has more than one only where an RSMAP repeats the card's id.
	Holders []grant.Grant
	// Partitioned says that MIG is on, on a host whose whole cards are handed out.
	Partitioned bool
}

// State is what the host knows of its cards beyond what the driver says.
type Bookings struct {
	Drains []Drain
	Grants []grant.Grant
	// MIGLeftAlone says that the host has MIG on and does not hand out cards.
	MIGLeftAlone bool
}

// State reads the drains and the live grants. The zero Host has none.
func (h Host) Bookings(inventory Inventory) (Bookings, error) {
	if h.Spool == "" {
		return Bookings{MIGLeftAlone: true}, nil
	}
	drains, drainsError := h.Drains()
	grants, _, grantsError := grant.List(h.Spool)
	return Bookings{drains, grants, inventory.MIGLeftAlone()}, cmp.Or(drainsError, grantsError)
}

// BookingsFor is State with the inventory as the snapshot would leave it.
func (h Host) BookingsFor(snapshot gpu.Snapshot) (Bookings, error) {
	if h.Spool == "" || !snapshot.HasMIG() {
		return h.Bookings(Inventory{})
	}
	return h.Bookings(h.Inventory().Updated(snapshot))
}

// isCard reports whether the device at i is the one that was noted by UUID and index. A GPU
// that was lost before the driver started has no UUID to be known by.
func isCard(devices []gpu.Device, i int, uuid string, index int) bool {
	if devices[i].UUID == "" || uuid == "" {
		return index == i
	}
	return devices[i].UUID == uuid
}

// Cards joins the devices with the state, and marks those that are drained for a fault.
func (s Bookings) Cards(devices []gpu.Device) []Card {
	cards := make([]Card, len(devices))
	for i := range devices {
		card := Card{Device: devices[i], Index: i, Partitioned: devices[i].MIG && !s.MIGLeftAlone}
		for d, drain := range s.Drains {
			if is := isCard(devices, i, drain.UUID, drain.Index); is && drain.ForFault() {
				card.HardwareXID, card.Unavailable = cmp.Or(card.HardwareXID, drain.XID), true
			} else if is {
				card.Drain = &s.Drains[d]
			}
		}
		for _, g := range s.Grants {
			if slices.ContainsFunc(g.Units, func(held grant.Unit) bool { return isCard(devices, i, held.ID, held.Card) }) {
				card.Holders = append(card.Holders, g)
			}
		}
		cards[i] = card
	}
	return cards
}

// WithFaults returns the snapshot with the faults that the host remembers, as in Cards.
func (s Bookings) WithFaults(snapshot gpu.Snapshot) gpu.Snapshot {
	if !slices.ContainsFunc(s.Drains, Drain.ForFault) {
		return snapshot
	}
	cards := s.Cards(snapshot.Devices)
	snapshot.Devices = make([]gpu.Device, len(cards))
	for i := range cards {
		snapshot.Devices[i] = cards[i].Device
	}
	return snapshot
}

// OutOfService returns why no job should get the card, whoever is using it, or "".
func (c *Card) OutOfService() string {
	const prohibited = 2
	switch unhealthy := c.Unhealthy(); {
	case unhealthy != "":
		return unhealthy
	case c.Drain != nil:
		return "drained: " + c.Drain.Reason
	case c.Partitioned:
		return "MIG is on"
	case c.ComputeMode.Value == prohibited:
		return "closed to compute"
	case c.UUID == "":
		return "the driver gives it no UUID"
	}
	return ""
}

// Occupied reports whether a compute process is on the card although no job holds it.
func (c *Card) Occupied() bool { return c.Holders == nil && len(c.Processes.Value) > 0 }

// WhyNotFree returns why a job cannot have the card now, or "".
func (c *Card) WhyNotFree() string {
	switch reason := c.OutOfService(); {
	case reason != "":
		return reason
	case c.Holders != nil:
		return "held by job " + c.Holders[0].String()
	case c.Occupied():
		return fmt.Sprintf("used by process %d, which has no grant", c.Processes.Value[0])
	}
	return ""
}
