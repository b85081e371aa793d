package state

import (
	"cmp"
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
)

// Card is a GPU with what the host's state says about it.
type Card struct {
	// Device is a copy, with the faults that the host remembers.
	gpu.Device
	Index int
	// Drain is the administrator's drain, if any. A drain for a fault shows in the Device's state.
	Drain *Drain
	// Holders has more than one where jobs have parts of the card, or an RSMAP repeats its id.
	Holders []grant.Grant
	// Partitioned says that MIG is on, on a host of which only whole cards are handed out.
	Partitioned bool
	// Split says that its MIG instances are handed out.
	Split bool
	// Shared is set for a card that is set aside for sharing.
	Shared *site.SharedCard
	XIDs   []attribute.XIDCount
}

// Bookings is what the host knows of its cards beyond what the driver says: which are drained
// and which are granted.
type Bookings struct {
	Drains []Drain
	Grants []grant.Grant
	// MIGLeftAlone says that the host has MIG on and does not hand out cards.
	MIGLeftAlone bool
	Layout       site.Layout
	// Jobs are all that have a directory, with a grant or without.
	Jobs []spool.JobID
	XIDs XIDCounts
}

// Bookings reads the drains and the live grants. The zero Host has none.
func (h Host) Bookings(inventory Inventory) (Bookings, error) {
	if h.Spool == "" {
		return Bookings{MIGLeftAlone: true}, nil
	}
	drains, drainsError := h.Drains()
	jobs, jobsError := h.Spool.Jobs()
	grants, _, grantsError := grant.ListOf(h.Spool, jobs)
	var layout site.Layout
	if inventory.Site != nil {
		layout = inventory.Site.LayoutOf(h.Name())
	}
	return Bookings{drains, grants, inventory.MIGLeftAlone(), layout, jobs, h.XIDCounts()},
		cmp.Or(drainsError, jobsError, grantsError)
}

// BookingsFor is Bookings with the saved inventory, updated from the snapshot.
func (h Host) BookingsFor(snapshot gpu.Snapshot) (Bookings, error) {
	if h.Spool == "" {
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
		card := Card{
			Device: devices[i], Index: i, Split: devices[i].MIG && b.Layout.HasMIG, XIDs: b.XIDs[devices[i].UUID],
		}
		for s, shared := range b.Layout.Shares {
			if isCard(devices, i, shared.UUID, shared.Card) {
				card.Shared, card.Split = &b.Layout.Shares[s], false
			}
		}
		card.Partitioned = card.MIG && !card.Split && !b.MIGLeftAlone
		for d, drain := range b.Drains {
			if !isCard(devices, i, drain.UUID, drain.Index) {
				continue
			}
			switch {
			case drain.RemapFailed:
				card.RemapFailed = card.RemapFailed || card.MIG
			case drain.ForFault():
				card.HardwareXID = cmp.Or(card.HardwareXID, drain.XID)
				card.Unavailable = true
			default:
				card.Drain = &b.Drains[d]
			}
		}
		for _, g := range b.Grants {
			isOnCard := func(held grant.Unit) bool { return isCard(devices, i, held.CardID(), held.Card) }
			if slices.ContainsFunc(g.Units, isOnCard) {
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
	const prohibited, exclusive = 2, 3 // NVML's compute modes
	switch unhealthy := c.Unhealthy(); {
	case unhealthy != "":
		return unhealthy
	case c.Drain != nil:
		return c.Drain.Account().String()
	case c.Partitioned:
		return "MIG is on"
	case c.LacksInstanceNodes():
		return "the driver does not tell the device nodes of its MIG instances"
	case c.ComputeMode.Value == prohibited:
		return "closed to compute"
	case c.ComputeMode.Value == exclusive && c.Shared != nil:
		return "shared, but its compute mode allows only one process"
	case c.UUID == "":
		return "the driver gives it no UUID"
	}
	return ""
}

// LacksInstanceNodes reports whether a job could not be kept to one of the instances that are to be handed out.
func (c *Card) LacksInstanceNodes() bool {
	return c.Split && slices.ContainsFunc(c.Instances, func(i gpu.Instance) bool { return i.CapMinors == nil })
}

// Occupied reports whether a process is on the card although no job holds it. On one
// that is Split, a process occupies only its instance.
func (c *Card) Occupied() bool { return c.Holders == nil && !c.Split && len(c.Processes.Value) > 0 }

// WhyNotFree returns why a job cannot have the whole card now, or "".
func (c *Card) WhyNotFree() string {
	switch reason := c.OutOfService(); {
	case reason != "":
		return reason
	case c.Split:
		return "MIG is on"
	case c.Shared != nil:
		return "set aside for sharing"
	case c.Holders != nil:
		return "held by job " + c.Holders[0].String()
	case c.Occupied():
		return usedWithoutGrant(c.Processes.Value)
	}
	return ""
}

func usedWithoutGrant(processes []int) string {
	return fmt.Sprintf("used by process %d, which has no grant", processes[0])
}
