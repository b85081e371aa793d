package loadsensor

import (
	"slices"

	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/state"
)

// noteXIDs takes in the driver's events and the kernel's log. What cannot be put in the
// host's state stays in unsaved, and counts all the same.
func (s *service) noteXIDs(events []driver.XID, hardware []int) error {
	logged := s.readKernelLog()
	for _, event := range events {
		// The log has the same XIDs, and the hooks see to it that they are blamed on the right job.
		if x := state.Classify(event, hardware); x.Hardware || s.kernelLog == nil {
			s.keep(x)
		}
	}
	for _, x := range s.inventory.FromKernelLog(logged, hardware) {
		s.keep(x)
	}
	if len(s.unsaved) == 0 || !s.underExecd {
		return nil
	}
	err := s.host.Locked(lockPatience, func() error { return s.host.NoteXIDs(s.unsaved) })
	if err == nil {
		s.unsaved = nil
	}
	return err
}

func (s *service) keep(x state.XID) {
	s.unsaved = append(slices.DeleteFunc(s.unsaved, func(old state.XID) bool { return old.XID == x.XID }), x)
}

func (s *service) readKernelLog() []kernellog.XID {
	if s.kernelLog != nil {
		return s.kernelLog.Read()
	} else if s.triedKernelLog {
		return nil
	}
	s.triedKernelLog = true
	log, err := kernellog.Open()
	if err != nil {
		return nil // doctor says what is missed then
	}
	s.kernelLog = log
	if old := log.Read(); s.underExecd {
		return s.host.Unseen(old, log.End)
	}
	return nil
}

func (s *service) unsavedDrains() (drains []state.Drain) {
	for _, x := range s.unsaved {
		if x.Hardware {
			drains = append(drains, x.Drain())
		}
	}
	return drains
}
