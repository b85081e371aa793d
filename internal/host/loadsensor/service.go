package loadsensor

import (
	"cmp"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
)

// lockPatience keeps a report quick; what needs the lock is tried again at the next.
const lockPatience = 200 * time.Millisecond

// service is the sensor's part in handing out GPUs. Only the sensor that execd runs writes
// the host's state; one that is run by hand reads it, if there is any.
type service struct {
	host       state.Host
	known      bool
	underExecd bool
	// announced is the stamp of /run/gpusensor when that was last found whole.
	announced file.Stamp

	inventory state.Inventory
	// saved says that the inventory's file had what inventory has, when it had inventoryStamp.
	saved          bool
	inventoryStamp file.Stamp
	// drains are those of the last report, and unsaved the XIDs that are not in the host's state.
	drains  []state.Drain
	unsaved []state.XID

	kernelLog      *kernellog.Reader
	triedKernelLog bool

	hasProlog  question[bool]
	capacity   question[site.Capacity]
	jobs       jobWatch
	logging    task
	logFailure string
}

func newService(options Options) *service {
	s := &service{saved: true}
	if options.Spool != "" {
		s.host, s.known, s.underExecd = state.New(options.RunDir, options.Spool, options.Env), true, true
	} else if announced, err := state.Open(options.RunDir); err == nil {
		s.host, s.known = announced, true
	}
	if s.known {
		s.inventory, s.inventoryStamp = s.host.Inventory(), s.host.InventoryStamp()
	}
	return s
}

// close runs when execd ends the sensor, as it does after uninstall.
func (s *service) close() {
	if s.underExecd {
		s.host.ForgetHooks()
	}
	if s.kernelLog != nil {
		s.kernelLog.Close()
	}
}

// announce also makes again whatever has been removed from /run/gpusensor.
func (s *service) announce() error {
	if !s.underExecd {
		return nil
	}
	before := s.host.Stamp()
	if before == s.announced && before != (file.Stamp{}) {
		return nil
	}
	if err := s.host.Announce(); err != nil {
		return err
	}
	if s.host.RestoreFaults(s.drains, lockPatience) == nil {
		s.announced = before
	}
	return nil
}

// sweep comes before the GPUs are read, so that the processes it ends are not reported.
func (s *service) sweep() {
	if s.underExecd && s.host.NeedsSweep() {
		_ = s.host.Locked(lockPatience, func() error {
			_, err := s.host.Sweep()
			return err
		})
	}
}

func (s *service) sample(devices []gpu.Device) {
	if !s.underExecd || !s.host.HasUsage() {
		return
	}
	_ = s.host.Locked(lockPatience, func() error {
		s.host.SettleUsage(devices)
		s.host.SampleUsage(devices)
		return nil
	})
	s.logging.start(0, func() { // the log's file system may hang
		failure := ""
		if err := s.host.LogUsage(); err != nil {
			failure = err.Error()
		}
		if failure != "" && failure != s.logFailure {
			syslog.Printf("usage records wait in /run, since their log cannot be written: %s", failure)
		}
		s.logFailure = failure
	})
}

// updateInventory takes the last good configuration's settings, or nil if there has been none.
func (s *service) updateInventory(snapshot gpu.Snapshot, settings *jobSettings) error {
	updated := s.inventory.Updated(snapshot)
	if len(updated.UUIDs) == 0 {
		return nil
	}
	if settings != nil {
		updated.Consumable, updated.ConfineRequired = settings.consumable, settings.confineRequired
	}
	if updated.MIG != s.inventory.MIG {
		s.capacity.forget()
	}
	if updated.MIG && s.known {
		count := cmp.Or(updated.Consumable, config.DefaultConsumable)
		updated.HasCapacity = s.askCapacity(count, site.Capacity{Set: updated.HasCapacity}).Set
	}
	s.inventory, s.saved = updated, s.saved && updated.Equal(s.inventory)
	if !s.underExecd || s.saved && s.host.InventoryStamp() == s.inventoryStamp {
		return nil
	}
	err := s.host.SaveInventory(updated)
	s.saved, s.inventoryStamp = err == nil, s.host.InventoryStamp()
	return err
}
