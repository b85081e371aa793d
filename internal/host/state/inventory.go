package state

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
)

// Inventory is the GPUs that the sensor last saw. It survives a reboot, so that a host
// whose driver is gone is not mistaken for one without GPUs.
type Inventory struct {
	// UUIDs are by index. That of a GPU which has never answered is empty.
	UUIDs []string `json:"uuids"`
	// BusIDs are by index too, and tell which GPU a message in the kernel's log is about.
	BusIDs []string `json:"bus_ids,omitempty"`
	// Models are by index too, for a card that is lost.
	Models []string `json:"models,omitempty"`
	MIG    bool     `json:"mig"`
	// HasCapacity says that Grid Engine counts the host's GPUs or their instances. It is up to date
	// only while MIG is on.
	HasCapacity bool `json:"has_capacity,omitempty"`
	// Most is the most GPUs that the host has had.
	Most int `json:"most"`
	// Consumable and the three on confinement are those of the last good configuration.
	Consumable      string `json:"consumable"`
	ConfineRequired bool   `json:"confine_required,omitempty"`
	ConfineWaived   bool   `json:"confine_waived,omitempty"`
	ConfineOff      bool   `json:"confine_off,omitempty"`
	// Site is that of the last good site file, if there has been one since the sensor started.
	Site *site.Site `json:"site,omitempty"`
}

// MIGLeftAlone reports whether the host is one that the site manages itself: it has MIG on
// and no capacity. On any other, a card with MIG on is just out of service.
func (i Inventory) MIGLeftAlone() bool { return i.MIG && !i.HasCapacity }

// Equal compares inventories.
func (i Inventory) Equal(other Inventory) bool {
	return slices.Equal(i.UUIDs, other.UUIDs) &&
		slices.Equal(i.BusIDs, other.BusIDs) && slices.Equal(i.Models, other.Models) &&
		i.MIG == other.MIG && i.HasCapacity == other.HasCapacity && i.Most == other.Most &&
		i.Consumable == other.Consumable && i.ConfineRequired == other.ConfineRequired &&
		i.ConfineWaived == other.ConfineWaived && i.ConfineOff == other.ConfineOff &&
		i.siteDigest() == other.siteDigest()
}

func (i Inventory) siteDigest() string {
	if i.Site == nil {
		return ""
	}
	return i.Site.Digest
}

func (h Host) inventoryFile() string { return h.Spool.Path("gpusensor.inventory") }

// Inventory returns the saved inventory. It is empty if the file is missing or damaged; the
// sensor then writes a new one.
func (h Host) Inventory() Inventory {
	inventory, _, _ := file.ReadState[Inventory](h.inventoryFile())
	return inventory
}

// HasHadGPUs reports whether there is an inventory, even a damaged one.
func (h Host) HasHadGPUs() bool { return mayExist(h.inventoryFile()) }

// InventoryStamp changes with the inventory's file.
func (h Host) InventoryStamp() file.Stamp { return file.StampOf(h.inventoryFile()) }

// SaveInventory replaces the inventory.
func (h Host) SaveInventory(inventory Inventory) error {
	return h.Spool.AsOwner(func() error { return file.WriteState(h.inventoryFile(), inventory) })
}

// Updated returns the inventory after a snapshot. A card that no longer answers keeps its UUID,
// bus id and model, and a snapshot without cards changes nothing.
func (i Inventory) Updated(snapshot gpu.Snapshot) Inventory {
	count := len(snapshot.Devices)
	if count == 0 {
		return i
	}
	now := i
	now.Most = max(i.Most, count)
	updated := func(known []string, read func(*gpu.Device) string) []string {
		list := make([]string, count)
		for index := range list {
			if list[index] = read(&snapshot.Devices[index]); list[index] == "" && len(known) == count {
				list[index] = known[index]
			}
		}
		return list
	}
	now.UUIDs = updated(i.UUIDs, func(d *gpu.Device) string { return d.UUID })
	now.BusIDs = updated(i.BusIDs, func(d *gpu.Device) string { return d.BusID })
	now.Models = updated(i.Models, func(d *gpu.Device) string { return d.Name })
	if !slices.ContainsFunc(now.UUIDs, func(uuid string) bool { return uuid == "" || slices.Contains(i.UUIDs, uuid) }) {
		now.Most = count // all have been replaced, so none is missing
	}
	// A host that had only whole cards goes on handing them out until qmaster says otherwise.
	now.MIG = snapshot.HasMIG()
	if now.MIG != i.MIG {
		now.HasCapacity = now.MIG && i.UUIDs != nil
	}
	return now
}
