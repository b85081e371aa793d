package monitor

import (
	"cmp"
	"os"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/kernellog"
	"gpusensor/internal/node"
	"gpusensor/internal/spool"
	"gpusensor/internal/stamp"
	"gpusensor/internal/syslog"
	"gpusensor/sensor"
)

// lockPatience keeps a report quick; what needs the lock is tried again at the next.
const lockPatience = 200 * time.Millisecond

// service is the sensor's part in handing out GPUs. Only the sensor that execd runs writes
// the host's state; one that is run by hand reads it, if there is any.
type service struct {
	node       node.Node
	known      bool
	underExecd bool
	// announced is the stamp of /run/gpusensor when that was last found whole.
	announced stamp.Stamp

	inventory node.Inventory
	// saved says that the inventory's file had what inventory has, when it had inventoryStamp.
	saved          bool
	inventoryStamp stamp.Stamp
	// drains are those of the last report, and unsaved the XIDs that are not in the host's state.
	drains  []node.Drain
	unsaved []node.XID

	kernelLog      *kernellog.Reader
	triedKernelLog bool

	hasProlog, hasCapacity question
	jobs                   jobWatch
	logging                task
	logFailure             string
}

func newService(env []string) *service {
	s := &service{saved: true}
	if dir, _ := os.Getwd(); spool.Is(dir) && os.Geteuid() == 0 {
		s.node, s.known, s.underExecd = node.New(spool.Dir(dir), env), true, true
	} else if announced, err := node.Open(); err == nil {
		s.node, s.known = announced, true
	}
	if s.known {
		s.inventory, s.inventoryStamp = s.node.Inventory(), s.node.InventoryStamp()
	}
	return s
}

// close runs when execd ends the sensor, as it does after uninstall.
func (s *service) close() {
	if s.underExecd {
		s.node.ForgetHooks()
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
	before := node.Stamp()
	if before == s.announced && before != (stamp.Stamp{}) {
		return nil
	}
	if err := s.node.Announce(); err != nil {
		return err
	}
	if s.node.RestoreFaults(s.drains, lockPatience) == nil {
		s.announced = before
	}
	return nil
}

// sweep comes before the GPUs are read, so that the processes it ends are not reported.
func (s *service) sweep() {
	if s.underExecd && s.node.NeedsSweep() {
		_ = s.node.Locked(lockPatience, func() error {
			_, err := s.node.Sweep()
			return err
		})
	}
}

func (s *service) sample(devices []gpu.Device) {
	if !s.underExecd || !s.node.HasUsage() {
		return
	}
	_ = s.node.Locked(lockPatience, func() error {
		s.node.SettleUsage(devices)
		s.node.SampleUsage(devices)
		return nil
	})
	s.logging.start(0, func() { // the log's file system may hang
		failure := ""
		if err := s.node.LogUsage(); err != nil {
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
		s.hasCapacity.forget()
	}
	if updated.MIG && s.known {
		consumable := cmp.Or(updated.Consumable, config.DefaultConsumable)
		updated.HasCapacity = s.hasCapacity.ask(updated.HasCapacity, func() (bool, error) { return findCapacity(s.node, consumable) })
	}
	s.inventory, s.saved = updated, s.saved && updated.Equal(s.inventory)
	if !s.underExecd || s.saved && s.node.InventoryStamp() == s.inventoryStamp {
		return nil
	}
	err := s.node.SaveInventory(updated)
	s.saved, s.inventoryStamp = err == nil, s.node.InventoryStamp()
	return err
}

// complete adds to the report what the host's state says, and reports whether a drain asks
// for the devices to be released. After a failure to keep that state, no GPU counts as free.
func (s *service) complete(report *sensor.Report, consumable string, failure error) (release bool, err error) {
	devices := report.Snapshot.Devices
	hasGPUs := len(s.inventory.UUIDs) > 0 || s.known && s.node.HasHadGPUs()
	state, err := s.node.State(s.inventory)
	if err == nil {
		s.drains = state.Drains
	}
	if s.underExecd && hasGPUs {
		err = cmp.Or(node.CheckRoom(), err, failure)
	}
	s.noteFailedCards(state.Grants, devices)
	report.Unconfined = s.watchJobs(state.Grants, s.inventory.ConfineRequired)

	state.Drains = append(s.unsavedDrains(), state.Drains...)
	cards := state.Cards(devices)
	outOfService, occupied, held := 0, 0, false
	if len(devices) == 0 {
		outOfService = len(s.inventory.UUIDs)
	}
	for _, card := range cards {
		if card.OutOfService() != "" {
			outOfService++
		} else if card.Occupied() {
			occupied++
		}
		held = held || card.Holders != nil
		release = release || card.Drain != nil && card.Drain.Release
	}
	// The scheduler's own count is exact and a load value lags, so there is one only while
	// that count is too high. Without hooks, a process on a GPU is just some job's.
	troubled := outOfService+occupied > 0 || len(devices) < s.inventory.Most || len(devices) == 0 && hasGPUs || err != nil
	if s.known && troubled && !state.MIGLeftAlone && (held || s.hooksInUse()) {
		outOfService += occupied
		report.Consumable = cmp.Or(consumable, s.inventory.Consumable, config.DefaultConsumable)
		if err == nil {
			report.Free = len(node.Free(cards))
		}
	}
	report.Unusable = outOfService
	return release, err
}
