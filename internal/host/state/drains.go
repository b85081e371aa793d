package state

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/sys/file"
)

// Drain takes one GPU out of service.
type Drain struct {
	UUID  string    `json:"uuid"`
	Index int       `json:"index"`
	Since time.Time `json:"since"`
	// By is the administrator's user name.
	By string `json:"by,omitempty"`
	// XID or Unavailable is set for a drain that a hardware fault caused, which a reboot ends.
	XID         int    `json:"xid,omitempty"`
	Unavailable bool   `json:"unavailable,omitempty"`
	Reason      string `json:"reason,omitempty"`
	// Release makes the sensor close the devices between reports.
	Release bool `json:"release,omitempty"`
	// RemapFailed stands in for the card's own flag while MIG hides that. It is kept with the
	// administrators' drains, since a reboot mends nothing.
	RemapFailed bool `json:"row_remap_failed,omitempty"`
}

// ForFault reports whether a hardware fault caused the drain, and not an administrator.
func (d Drain) ForFault() bool { return d.XID != 0 || d.Unavailable || d.RemapFailed }

// Account says who made an administrator's drain, when and why.
func (d Drain) Account() attribute.Drain {
	return attribute.Drain{By: d.By, Since: d.Since, Reason: d.Reason}
}

func (h Host) manualDrainsFile() string { return h.Spool.Path("gpusensor.drains") }

// Drains returns the administrators' drains and those that faults caused.
func (h Host) Drains() ([]Drain, error) {
	manual, _, manualError := file.ReadState[[]Drain](h.manualDrainsFile())
	faults, _, faultsError := file.ReadState[[]Drain](h.path(xidsFile))
	return append(manual, faults...), errors.Join(manualError, faultsError)
}

// Drain records a manual drain, in place of any on that GPU.
func (h Host) Drain(drain Drain) error {
	return h.Locked(LockTimeout, func() error { return h.addDrain(h.manualDrainsFile(), drain) })
}

func (h Host) addDrain(path string, drain Drain) error {
	drain.Since = cmp.Or(drain.Since, time.Now().UTC().Truncate(time.Millisecond))
	sameCard := func(d Drain) bool {
		return d.UUID == drain.UUID && (d.UUID != "" || d.Index == drain.Index) && d.RemapFailed == drain.RemapFailed
	}
	_, err := h.editDrains(path, sameCard, drain)
	return err
}

func remapDrain(uuid string, index int) Drain {
	return Drain{UUID: uuid, Index: index, Reason: gpu.State{RemapFailed: true}.Unhealthy(), RemapFailed: true}
}

// NoteRemaps remembers the cards whose row remapping has failed, and forgets those that are seen
// without that fault. drains are the host's.
func (h Host) NoteRemaps(devices []gpu.Device, drains []Drain, timeout time.Duration) (failure error) {
	for i := range devices {
		card := &devices[i]
		isIts := func(d Drain) bool { return d.RemapFailed && d.UUID == card.UUID }
		remembered := slices.ContainsFunc(drains, isIts)
		readable := !card.MIG && card.Lost.Code == 0 && card.Failing.Code == 0
		if card.UUID == "" || card.RemapFailed == remembered || remembered && !readable {
			continue
		}
		failure = errors.Join(failure, h.Locked(timeout, func() error {
			if card.RemapFailed {
				return h.addDrain(h.manualDrainsFile(), remapDrain(card.UUID, i))
			}
			_, err := h.editDrains(h.manualDrainsFile(), isIts)
			return err
		}))
	}
	return failure
}

// RestoreFaults creates the file of fault drains if it is missing, and puts the fault drains
// among drains in it. It is created even when empty: an existing file can be overwritten when
// /run is full.
func (h Host) RestoreFaults(drains []Drain, timeout time.Duration) error {
	return h.Locked(timeout, func() error {
		if mayExist(h.path(xidsFile)) {
			return nil
		}
		isStored := func(d Drain) bool { return !d.ForFault() || d.RemapFailed }
		faults := slices.DeleteFunc(append([]Drain{}, drains...), isStored)
		return h.Spool.AsOwner(func() error { return file.WriteState(h.path(xidsFile), faults) })
	})
}

// Resume ends the drains of the GPU at index, and those of a GPU that it has replaced. uuids
// are those of all the host's GPUs. It reports whether there were any. A failed row remap is
// forgotten only if nothing else was ended, so that a drain for a repartition does not end it.
func (h Host) Resume(uuids []string, index int) (resumed bool, err error) {
	err = h.Locked(LockTimeout, func() error {
		resumed, err = h.endDrains(func(d Drain) bool { return d.isAt(uuids, index) })
		return err
	})
	return resumed, err
}

// endDrains ends a failed row remap only if it ends nothing else. The caller holds the lock.
func (h Host) endDrains(ends func(Drain) bool) (ended bool, err error) {
	endsManual := func(d Drain) bool { return ends(d) && !d.RemapFailed }
	manual, manualError := h.editDrains(h.manualDrainsFile(), endsManual)
	faults, faultsError := h.editDrains(h.path(xidsFile), ends)
	if manual+faults == 0 && manualError == nil {
		manual, manualError = h.editDrains(h.manualDrainsFile(), ends)
	}
	return manual+faults > 0, errors.Join(manualError, faultsError)
}

// editDrains drops and adds drains in one file, which it writes only if that changes it.
func (h Host) editDrains(path string, drop func(Drain) bool, add ...Drain) (dropped int, err error) {
	drains, _, err := file.ReadState[[]Drain](path)
	if err != nil {
		return 0, err
	}
	kept := slices.DeleteFunc(slices.Clone(drains), drop)
	dropped = len(drains) - len(kept)
	if dropped == 0 && len(add) == 0 {
		return 0, nil
	}
	return dropped, h.Spool.AsOwner(func() error { return file.WriteState(path, append(kept, add...)) })
}

// isAt reports whether it is a drain of the GPU at index, or of one that this has replaced.
func (d Drain) isAt(uuids []string, index int) bool {
	if d.UUID == "" { // the card had never answered, so only its index is known
		return d.Index == index
	}
	replaced := d.Index == index && !slices.Contains(uuids, d.UUID)
	return d.UUID == uuids[index] || replaced
}
