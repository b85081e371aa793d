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
	// Drain is the administrator's drain, if any. A drain for a fault shows in the Device's state.
	Drain *Drain
	// Holders has more than one only where an RSMAP repeats the card's id.
	Holders []grant.Grant
	// Partitioned says that MIG is on, on a host whose whole cards are handed out.
	Partitioned bool
}

// Bookings is what the host knows of its cards beyond what the driver says: which are drained
// and which are granted.
type Bookings struct {
	Drains []Drain
	Grants []grant.Grant
	// MIGLeftAlone says that the host has MIG on and does not hand out cards.
	MIGLeftAlone bool
}

// Bookings reads the drains and the live grants. The zero Host has none.
func (h Host) Bookings(inventory Inventory) (Bookings, error) {
	if h.Spool == "" {
		return Bookings{MIGLeftAlone: true}, nil
	}
	drains, drainsError := h.Drains()
	grants, _, grantsError := grant.List(h.Spool)
	return Bookings{drains, grants, inventory.MIGLeftAlone()}, cmp.Or(drainsError, grantsError)
}

// BookingsFor is Bookings with the saved inventory, updated from the snapshot.
func (h Host) BookingsFor(snapshot gpu.Snapshot) (Bookings, error) {
	if h.Spool == "" || !snapshot.HasMIG() {
		return h.Bookings(Inventory{})
	}
	return h.Bookings(h.Inventory().Updated(snapshot))
}

// isCard reports whether devices[i] is the card that was saved with this UUID and index. The
// index decides only for a card that was lost before the driver started, which has no UUID.
func isCard(devices []gpu.Device, i int, uuid string, index int) bool {
	if devices[i].UUID == "" || uuid == "" {
		return index == i
	}
	return devices[i].UUID == uuid
}

// Cards returns each device with its drain, its remembered faults and the jobs that hold it.
func (b Bookings) Cards(devices []gpu.Device) []Card {
	cards := make([]Card, len(devices))
	for i := range devices {
		card := Card{Device: devices[i], Index: i, Partitioned: devices[i].MIG && !b.MIGLeftAlone}
		for d, drain := range b.Drains {
			if !isCard(devices, i, drain.UUID, drain.Index) {
				continue
			}
			if drain.ForFault() {
				card.HardwareXID = cmp.Or(card.HardwareXID, drain.XID)
				card.Unavailable = true
			} else {
				card.Drain = &b.Drains[d]
			}
		}
		for _, g := range b.Grants {
			if slices.ContainsFunc(g.Units, func(held grant.Unit) bool { return isCard(devices, i, held.CardID(), held.Card) }) {
				card.Holders = append(card.Holders, g)
			}
		}
		cards[i] = card
	}
	return cards
}

// WithFaults returns the snapshot with the faults that the host remembers, as in Cards.
func (b Bookings) WithFaults(snapshot gpu.Snapshot) gpu.Snapshot {
	if !slices.ContainsFunc(b.Drains, Drain.ForFault) {
		return snapshot
	}
	cards := b.Cards(snapshot.Devices)
	snapshot.Devices = make([]gpu.Device, len(cards))
	for i := range cards {
		snapshot.Devices[i] = cards[i].Device
	}
	return snapshot
}

// OutOfService returns why no job should get the card, whoever is using it, or "".
func (c *Card) OutOfService() string {
	const prohibited = 2 // NVML_COMPUTEMODE_PROHIBITED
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
