package node

import (
	"errors"
	"slices"
	"time"

	"gpusensor/internal/statefile"
)

// Drain takes one GPU out of service.
type Drain struct {
	UUID  string    `json:"uuid"`
	Index int       `json:"index"`
	Since time.Time `json:"since"`
	// XID or Unavailable is set for a drain that a hardware fault caused, which a reboot ends.
	XID         int    `json:"xid,omitempty"`
	Unavailable bool   `json:"unavailable,omitempty"`
	Reason      string `json:"reason,omitempty"`
	// Release makes the sensor close the devices between reports.
	Release bool `json:"release,omitempty"`
}

// ForFault reports whether a hardware fault caused the drain, and not an administrator.
func (d Drain) ForFault() bool { return d.XID != 0 || d.Unavailable }

// LockPatience is how long a command or a hook waits for the lock.
const LockPatience = 20 * time.Second

func (n Node) manualDrainsFile() string { return n.Spool.Path("gpusensor.drains") }

// Drains returns the drains of both kinds.
func (n Node) Drains() ([]Drain, error) {
	manual, _, manualError := statefile.Read[[]Drain](n.manualDrainsFile())
	faults, _, faultsError := statefile.Read[[]Drain](xidsFile)
	return append(manual, faults...), errors.Join(manualError, faultsError)
}

// Drain records a manual drain, in place of any on that GPU.
func (n Node) Drain(drain Drain) error {
	return n.Locked(LockPatience, func() error { return n.addDrain(n.manualDrainsFile(), drain) })
}

func (n Node) addDrain(path string, drain Drain) error {
	drain.Since = time.Now().UTC().Truncate(time.Second)
	_, err := n.rewrite(path, func(d Drain) bool { return d.UUID == drain.UUID && (d.UUID != "" || d.Index == drain.Index) }, drain)
	return err
}

// RestoreFaults makes the file of the drains for faults if it is missing, with those among
// drains. While it exists it has room for more, even when /run is full.
func (n Node) RestoreFaults(drains []Drain, patience time.Duration) error {
	return n.Locked(patience, func() error {
		if exists(xidsFile) {
			return nil
		}
		faults := slices.DeleteFunc(append([]Drain{}, drains...), func(d Drain) bool { return !d.ForFault() })
		return n.Spool.AsOwner(func() error { return statefile.Write(xidsFile, faults) })
	})
}

// Resume ends the drains of the GPU at index among uuids, and those of any GPU that was
// there before it. It reports whether there were any.
func (n Node) Resume(uuids []string, index int) (resumed bool, err error) {
	ends := func(d Drain) bool {
		return d.UUID == uuids[index] || d.Index == index && !slices.Contains(uuids, d.UUID)
	}
	err = n.Locked(LockPatience, func() error {
		manual, manualError := n.rewrite(n.manualDrainsFile(), ends)
		faults, faultsError := n.rewrite(xidsFile, ends)
		resumed = manual+faults > 0
		return errors.Join(manualError, faultsError)
	})
	return resumed, err
}

func (n Node) rewrite(path string, drop func(Drain) bool, add ...Drain) (dropped int, err error) {
	drains, _, err := statefile.Read[[]Drain](path)
	kept := slices.DeleteFunc(slices.Clone(drains), drop)
	if dropped = len(drains) - len(kept); err != nil || dropped+len(add) == 0 {
		return 0, err
	}
	return dropped, n.Spool.AsOwner(func() error { return statefile.Write(path, append(kept, add...)) })
}
