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
	// XID is set for a drain that a hardware fault caused, which a reboot ends.
	XID    int    `json:"xid,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Release makes the sensor close the devices between reports.
	Release bool `json:"release,omitempty"`
}

// LockPatience is how long a command or a hook waits for the lock.
const LockPatience = 20 * time.Second

func (n Node) manualDrainsFile() string { return n.Spool.Path("gpusensor.drains") }

// Drains returns the drains of both kinds.
func (n Node) Drains() ([]Drain, error) {
	manual, _, manualError := statefile.Read[[]Drain](n.manualDrainsFile())
	faults, _, faultsError := statefile.Read[[]Drain](xidsFile)
	return append(manual, faults...), errors.Join(manualError, faultsError)
}

// Drain records the drain in place of any of its kind on that GPU.
func (n Node) Drain(drain Drain, patience time.Duration) error {
	path := n.manualDrainsFile()
	if drain.XID != 0 {
		path = xidsFile
	}
	drain.Since = time.Now().UTC().Truncate(time.Second)
	return n.Locked(patience, func() error {
		_, err := n.rewrite(path, func(d Drain) bool { return d.UUID == drain.UUID }, drain)
		return err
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
