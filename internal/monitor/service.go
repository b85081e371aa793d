package monitor

import (
	"cmp"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/node"
	"gpusensor/internal/spool"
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
	announced  bool
	inventory  node.Inventory
	// unsaved are XIDs that are not in the host's state.
	unsaved []node.Drain
	hooks   hookCheck
	logging atomic.Bool
}

func newService(env []string) *service {
	s := &service{}
	if dir, _ := os.Getwd(); spool.Is(dir) && os.Geteuid() == 0 {
		s.node, s.known, s.underExecd = node.New(spool.Dir(dir), env), true, true
	} else if announced, err := node.Open(); err == nil {
		s.node, s.known = announced, true
	}
	if s.known {
		s.inventory = s.node.Inventory()
	}
	return s
}

// close runs when execd ends the sensor, as it does after uninstall.
func (s *service) close() {
	if s.underExecd {
		s.node.ForgetHooks()
	}
}

func (s *service) announce() {
	if s.underExecd && !s.announced {
		s.announced = s.node.Announce() == nil
	}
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
	if s.underExecd && s.node.HasUsage() {
		_ = s.node.Locked(lockPatience, func() error {
			s.node.SettleUsage(devices)
			s.node.SampleUsage(devices)
			return nil
		})
		// The log's file system may hang.
		if s.logging.CompareAndSwap(false, true) {
			go func() {
				s.node.LogUsage()
				s.logging.Store(false)
			}()
		}
	}
}

func (s *service) noteXIDs(devices []gpu.Device) {
	for i := range devices {
		if d := &devices[i]; d.HardwareXID != 0 {
			syslog.Printf("GPU %d (%s) raised hardware XID %d and is drained until gpusensor resume %[1]d", i, d.UUID, d.HardwareXID)
			s.unsaved = slices.DeleteFunc(s.unsaved, func(old node.Drain) bool { return old.UUID == d.UUID })
			s.unsaved = append(s.unsaved, node.Drain{UUID: d.UUID, Index: i, XID: d.HardwareXID})
		}
	}
	s.unsaved = slices.DeleteFunc(s.unsaved, func(d node.Drain) bool { return s.underExecd && s.node.Drain(d, lockPatience) == nil })
}

// complete adds to the report what the host's state says, and reports whether a drain asks
// for the devices to be released. The consumable is "" if the configuration is too broken to tell.
func (s *service) complete(report *sensor.Report, consumable string) (release bool, err error) {
	devices := report.Snapshot.Devices
	if updated, changed := s.inventory.Updated(report.Snapshot, consumable); changed && (!s.underExecd || s.node.SaveInventory(updated) == nil) {
		s.inventory = updated
	}
	cards, err := s.node.Cards(devices, s.unsaved...)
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
		held = held || card.Holder != nil
		release = release || card.Drain != nil && card.Drain.Release
	}
	// The scheduler's own count is exact and a load value lags, so there is one only while
	// that count is too high. Without hooks, a process on a GPU is just some job's.
	troubled := outOfService+occupied > 0 || len(devices) < s.inventory.Most || err != nil
	if s.known && troubled && !s.inventory.MIG && (held || s.hooks.inUse(s.node)) {
		outOfService += occupied
		report.Consumable = cmp.Or(consumable, s.inventory.Consumable, config.DefaultConsumable)
		if err == nil {
			report.Free = len(node.Free(cards))
		}
	}
	report.Unusable = outOfService
	return release, err
}
