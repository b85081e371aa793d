package loadsensor

import (
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
)

// lockTimeout is short to keep a report quick. What needs the lock is tried again at the next.
const lockTimeout = 200 * time.Millisecond

// keeper keeps the host's state up to date between jobs' hooks. Only the sensor that execd runs
// writes that state; one that is run by hand reads it, if there is any.
type keeper struct {
	host state.Host
	// hasState is false for a sensor that is run by hand where none runs under execd.
	hasState   bool
	underExecd bool
	// announced is the stamp of the run directory when that was last found complete.
	announced file.Stamp
	// observing says that hooks in observe mode have run on this host.
	observing bool
	// hasRequeued says that a prolog has refused a job on this host.
	hasRequeued bool

	inventory state.Inventory
	// inventorySaved says that the file with inventoryStamp holds inventory.
	inventorySaved bool
	inventoryStamp file.Stamp
	// drains are those of the last report, to restore them if the run directory is removed.
	drains []state.Drain
	// unsavedXIDs could not yet be written to the host's state.
	unsavedXIDs []state.XID

	kernelLog      *kernellog.Reader
	triedKernelLog bool

	hasProlog cachedQuery[bool]
	inQuota   cachedQuery[bool]
	capacity  cachedQuery[capacities]
	jobs      jobWatch
	orders    orderWatch
	shares    shareWatch
	idle      idleWatch
	usage     usageWork
	taskless  tasklessWatch
	requeues  wait.Background
}

func newKeeper(options Options) *keeper {
	k := &keeper{inventorySaved: true, underExecd: options.Spool != ""}
	if k.underExecd {
		k.host, k.hasState = state.New(options.RunDir, options.Spool, options.Env), true
		k.host.KnownAs = options.Name
	} else if announced, err := state.Open(options.RunDir); err == nil {
		k.host, k.hasState = announced, true
	}
	k.host.Logger = options.Logger
	if k.hasState {
		k.inventory, k.inventoryStamp = k.host.Inventory(), k.host.InventoryStamp()
	}
	return k
}

// close runs when execd ends the sensor, as it does after uninstall.
func (k *keeper) close() {
	if k.underExecd {
		k.host.ForgetHooks()
	}
	if k.kernelLog != nil {
		k.kernelLog.Close()
	}
}

// announce creates the run directory, and restores whatever has been removed from it.
func (k *keeper) announce() error {
	if !k.underExecd {
		return nil
	}
	if stamp := k.host.Stamp(); stamp == k.announced && stamp != (file.Stamp{}) {
		return nil
	}
	if err := k.host.Announce(); err != nil {
		return err
	}
	k.observing = k.host.HasObserved() || file.StampOf(k.host.ObservedFile()) != (file.Stamp{})
	restored := k.host.RestoreFaults(k.drains, lockTimeout) == nil
	// The stamp is taken after Announce, which changes it, and before the checks, so that a
	// change in between is noticed.
	if stamp := k.host.Stamp(); restored && k.host.RunDirComplete() && (k.observing || !k.host.HasObserved()) {
		k.announced = stamp
	}
	k.hasRequeued = k.host.HasRequeued()
	return nil
}

// sweep cleans up after ended jobs. It runs before the GPUs are read, so that the processes
// it kills are not reported.
func (k *keeper) sweep() {
	if k.underExecd && k.host.NeedsSweep() {
		_ = k.host.Locked(lockTimeout, func() error {
			_, err := k.host.Sweep()
			return err
		})
	}
}

// updateInventory saves the inventory if it has changed, or if someone else has changed its file.
func (k *keeper) updateInventory(snapshot gpu.Snapshot, settings jobSettings, counting site.Site) error {
	updated := k.inventory.Updated(snapshot)
	if len(updated.UUIDs) == 0 {
		return nil
	}
	updated.Consumable, updated.ConfineOff = settings.consumable, settings.confineOff
	updated.ConfineRequired, updated.ConfineWaived = settings.confineRequired, settings.confineWaived
	updated.Site = nil
	if counting.Digest != "" {
		updated.Site = &counting
	}
	if updated.MIG != k.inventory.MIG {
		k.capacity.forget()
	}
	if updated.MIG && counting.LayoutOf(k.host.Name()).HasMIG {
		updated.HasCapacity = true
	} else if updated.MIG && k.hasState {
		if answer := k.askCapacities(counting); answer.known {
			updated.HasCapacity = answer.Capacities != nil
		}
	}
	if !updated.Equal(k.inventory) {
		k.inventorySaved = false
	}
	k.inventory = updated
	if !k.underExecd {
		return nil
	}
	if k.inventorySaved && k.host.InventoryStamp() == k.inventoryStamp {
		return nil
	}
	err := k.host.SaveInventory(updated)
	k.inventorySaved = err == nil
	k.inventoryStamp = k.host.InventoryStamp()
	return err
}
