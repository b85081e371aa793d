package loadsensor

import (
	"slices"

	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/state"
)

// noteXIDs records the XIDs among the driver's events and in the kernel's log. Those that
// cannot be written stay in unsavedXIDs, and take their cards out of service all the same.
func (k *keeper) noteXIDs(events []driver.XID, hardware []int) error {
	logged := k.readKernelLog()
	for _, event := range events {
		// Other XIDs are taken from the kernel's log where it can be read. The hooks read that
		// too, so an XID reaches the job that held the card at the time.
		if x := state.Classify(event, hardware); x.Hardware || k.kernelLog == nil {
			k.addUnsaved(x)
		}
	}
	for _, x := range k.inventory.FromKernelLog(logged, hardware) {
		k.addUnsaved(x)
	}
	if len(k.unsavedXIDs) == 0 || !k.underExecd {
		return nil
	}
	err := k.host.Locked(lockTimeout, func() error { return k.host.NoteXIDs(k.unsavedXIDs) })
	if err == nil {
		k.unsavedXIDs = nil
	}
	return err
}

func (k *keeper) addUnsaved(x state.XID) {
	k.unsavedXIDs = slices.DeleteFunc(k.unsavedXIDs, func(old state.XID) bool { return old.XID == x.XID })
	k.unsavedXIDs = append(k.unsavedXIDs, x)
}

func (k *keeper) readKernelLog() []kernellog.XID {
	if k.kernelLog != nil {
		return k.kernelLog.Read()
	}
	if k.triedKernelLog {
		return nil
	}
	k.triedKernelLog = true
	log, err := kernellog.Open()
	if err != nil {
		return nil // doctor reports an unreadable log
	}
	k.kernelLog = log
	old := log.Read()
	if k.underExecd {
		return k.host.UnhandledXIDs(old, log.End)
	}
	return nil
}

func (k *keeper) unsavedDrains() (drains []state.Drain) {
	for _, x := range k.unsavedXIDs {
		if x.Hardware {
			drains = append(drains, x.Drain())
		}
	}
	return drains
}
