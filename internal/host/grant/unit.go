package grant

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/host/confine"
)

// Unit is what a job can be given: a whole card.
type Unit struct {
	// ID is the UUID under which CUDA finds the unit.
	ID string `json:"uuid"`
	// Card is the index of the card that the unit is, or is a part of.
	Card int `json:"index"`
	// Minor is the N of the card's /dev/nvidiaN. It and NUMANode are -1 when unknown.
	Minor    int `json:"minor"`
	NUMANode int `json:"numa_node"`
	// Resource is the complex that counts the unit.
	Resource    string `json:"resource,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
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
			Resource: resource, MemoryBytes: attribute.MemoryOf(d).Value,
		}
	}
	return units
}

// DeviceNodes returns the device nodes that a job must be able to open to use the unit.
func (u Unit) DeviceNodes() []confine.DeviceNode {
	return []confine.DeviceNode{confine.CardNode(u.Minor)}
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
		if isUUID(id) {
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
	return slices.DeleteFunc(slices.Clone(units), func(u Unit) bool { return !slices.Contains(named, u) }), true
}

func (u Unit) isNamed(id string) bool {
	if isUUID(id) {
		return strings.HasPrefix(u.ID, id)
	}
	index, numbered := trailingNumber(id)
	return numbered && index == u.Card
}

func isUUID(id string) bool { return strings.HasPrefix(id, "GPU-") }

func trailingNumber(id string) (number int, found bool) {
	number, err := strconv.Atoi(id[len(strings.TrimRight(id, "0123456789")):])
	return number, err == nil
}
