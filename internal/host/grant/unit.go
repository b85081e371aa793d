package grant

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/confine"
)

// Unit is what a job can be given: a whole card, a MIG instance, or a share of a card's memory.
type Unit struct {
	// ID is the UUID under which CUDA finds the unit. That of a share is its card's.
	ID string `json:"uuid"`
	// Card is the index of the card that the unit is, or is a part of.
	Card int `json:"index"`
	// Minor is that of the card's device node, and NUMANode the card's. Both are -1 when unknown.
	Minor    int    `json:"minor"`
	NUMANode int    `json:"numa_node"`
	BusID    string `json:"bus_id,omitempty"`
	// Resource is the complex that counts the unit.
	Resource string `json:"resource,omitempty"`
	// MemoryBytes is what the job may use: all of a card's, an instance's own part, or the share's size.
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	// Share marks a share.
	Share bool `json:"share,omitempty"`
	// Profile, Parent (the card's UUID), Place and Caps (its two further device nodes) are those of a MIG instance.
	Profile string               `json:"profile,omitempty"`
	Parent  string               `json:"parent,omitempty"`
	Place   *caps.Access         `json:"place,omitempty"`
	Caps    []confine.DeviceNode `json:"caps,omitempty"`
}

// CardID returns the UUID of the card that the unit is, or is a part of.
func (u Unit) CardID() string { return cmp.Or(u.Parent, u.ID) }

// IsWhole reports whether the unit is a whole card.
func (u Unit) IsWhole() bool { return !u.Share && u.Profile == "" }

// Instance returns the unit for a MIG instance of the card that whole is.
func Instance(whole Unit, instance gpu.Instance, capsMajor int) Unit {
	unit := whole
	_, memory := instance.Memory()
	unit.ID, unit.Parent, unit.Profile, unit.MemoryBytes = instance.UUID, whole.ID, instance.Profile, memory.Value
	unit.Place = &caps.Access{GPUInstance: instance.GPUInstance, ComputeInstance: instance.ComputeInstance}
	for _, minor := range instance.CapMinors {
		unit.Caps = append(unit.Caps, confine.DeviceNode{Major: capsMajor, Minor: minor})
	}
	return unit
}

// Among reports whether the list has a unit with the same ID on the same card.
func (u Unit) Among(list []Unit) bool {
	return slices.ContainsFunc(list, func(other Unit) bool { return other.ID == u.ID && other.Card == u.Card })
}

// WholeCards returns a unit for each device, in their order, counted by resource.
func WholeCards(devices []gpu.Device, resource string) []Unit {
	orUnknown := func(r gpu.Reading[int]) int {
		if !r.Known {
			return -1
		}
		return r.Value
	}
	units := make([]Unit, len(devices))
	for i := range devices {
		d := &devices[i]
		units[i] = Unit{
			ID: d.UUID, Card: i, Minor: orUnknown(d.DeviceMinor), NUMANode: orUnknown(d.NUMANode),
			BusID: d.BusID, Resource: resource, MemoryBytes: d.TotalBytes.Value,
		}
	}
	return units
}

// DeviceNodes returns the device nodes that a job must be able to open to use the unit.
func (u Unit) DeviceNodes() []confine.DeviceNode {
	return append([]confine.DeviceNode{confine.CardNode(u.Minor)}, u.Caps...)
}

// Identify returns the units that ids stand for. An id is a UUID or the start of one, or
// ends in the card's index, as 2 and gpu2 do. Other ids are skipped.
func Identify(units []Unit, ids []string) (named []Unit) {
	for _, id := range ids {
		if at := slices.IndexFunc(units, func(u Unit) bool { return u.isNamed(id) }); at >= 0 {
			named = append(named, units[at])
		}
	}
	return named
}

// Offered returns the units that an RSMAP's ids stand for. If the ids do not each name a
// different card, they are only labels: it then returns all units and false. mostCards is the
// most that the host has had, so that the id of a card that has vanished is still a card's.
func Offered(units []Unit, ids []string, mostCards int) (offered []Unit, idsNameCards bool) {
	seen := map[int]bool{}
	for _, id := range ids {
		if source.IsUUID(id) {
			continue
		}
		index, numbered := trailingNumber(id)
		if !numbered || seen[index] || index >= max(mostCards, len(units)) {
			return units, false
		}
		seen[index] = true
	}
	if len(ids) == 0 {
		return units, false
	}
	named := Identify(units, ids)
	return slices.DeleteFunc(slices.Clone(units), func(u Unit) bool { return !u.Among(named) }), true
}

func (u Unit) isNamed(id string) bool {
	if source.IsUUID(id) {
		return strings.HasPrefix(u.ID, id)
	}
	index, numbered := trailingNumber(id)
	return numbered && index == u.Card
}

func trailingNumber(id string) (number int, found bool) {
	number, err := strconv.Atoi(id[len(strings.TrimRight(id, "0123456789")):])
	return number, err == nil
}
