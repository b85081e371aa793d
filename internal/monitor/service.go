package monitor

import (
	"cmp"
	"os"
	"slices"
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
	// most is the largest number of GPUs that this process has seen.
	most int
	// unsaved are XIDs that are not in the host's state.
	unsaved []node.Drain
	hooks   hookCheck
}

func newService(env []string) *service {
	s := &service{}
	if dir, _ := os.Getwd(); spool.Is(dir) && os.Geteuid() == 0 {
		announced, _ := node.Open()
		s.node, s.known, s.underExecd = node.New(spool.Dir(dir), env, announced.Consumable), true, true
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

// announce takes the consumable's name; "" if the configuration is too broken to tell.
func (s *service) announce(consumable string) {
	consumable = cmp.Or(consumable, s.node.Consumable, config.DefaultConsumable)
	changed := consumable != s.node.Consumable
	if s.node.Consumable = consumable; s.underExecd && (changed || !s.announced) {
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
// for the devices to be released.
func (s *service) complete(report *sensor.Report) (release bool, err error) {
	devices := report.Snapshot.Devices
	if updated, changed := s.inventory.Updated(report.Snapshot); changed && (!s.underExecd || s.node.SaveInventory(updated) == nil) {
		s.inventory = updated
	}
	cards, err := s.node.Cards(devices, s.unsaved...)
	s.most = max(s.most, len(devices))
	missing := s.most - len(devices)
	if len(devices) == 0 {
		missing = len(s.inventory.UUIDs)
	}

	outOfService, occupied, held := missing, 0, false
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
	troubled := outOfService+occupied > 0 || err != nil
	if s.known && troubled && !s.inventory.MIG && (held || s.hooks.inUse(s.node)) {
		outOfService += occupied
		report.Consumable = s.node.Consumable
		if err == nil {
			report.Free = len(node.Free(cards))
		}
	}
	report.Unusable = outOfService
	return release, err
}
