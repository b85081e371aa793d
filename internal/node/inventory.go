package node

import (
	"cmp"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/statefile"
)

// Inventory is the GPUs that the sensor last saw. It outlasts a reboot, so that a host
// whose driver is gone is not taken for one without GPUs.
type Inventory struct {
	// UUIDs are by index. That of a GPU which has never answered is empty.
	UUIDs []string `json:"uuids"`
	MIG   bool     `json:"mig"`
	// Most is the most GPUs that the host has had.
	Most int `json:"most"`
	// Consumable is its name in the last good configuration.
	Consumable string `json:"consumable"`
}

func (n Node) inventoryFile() string { return n.Spool.Path("gpusensor.inventory") }

// Inventory is empty if there is none, or it is damaged: the sensor then writes a new one.
func (n Node) Inventory() Inventory {
	inventory, _, _ := statefile.Read[Inventory](n.inventoryFile())
	return inventory
}

// SaveInventory replaces the inventory.
func (n Node) SaveInventory(inventory Inventory) error {
	return n.Spool.AsOwner(func() error { return statefile.Write(n.inventoryFile(), inventory) })
}

// Updated returns the inventory after a snapshot, and whether that differs. A consumable
// of "" leaves its name as it is.
func (old Inventory) Updated(snapshot gpu.Snapshot, consumable string) (Inventory, bool) {
	if len(snapshot.Devices) == 0 {
		return old, false
	}
	count := len(snapshot.Devices)
	now := Inventory{make([]string, count), snapshot.HasMIG(), max(old.Most, count), cmp.Or(consumable, old.Consumable)}
	for i := range snapshot.Devices {
		if now.UUIDs[i] = snapshot.Devices[i].UUID; now.UUIDs[i] == "" && len(old.UUIDs) == len(now.UUIDs) {
			now.UUIDs[i] = old.UUIDs[i]
		}
	}
	return now, now.MIG != old.MIG || now.Consumable != old.Consumable || !slices.Equal(now.UUIDs, old.UUIDs)
}
