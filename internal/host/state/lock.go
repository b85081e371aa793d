package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"

	"gpusensor/internal/hint"
)

// LockTimeout is how long a command or a hook waits for the lock.
const LockTimeout = 20 * time.Second

// ErrNotPrivileged says that the user may not take the lock.
var ErrNotPrivileged = errors.New("this user may not hand out or drain GPUs")

// Locked runs change while no other process on the host can. change must not wait for
// anything slow, such as the driver or qmaster. The kernel frees the lock if its holder dies.
func (h Host) Locked(timeout time.Duration, change func() error) error {
	if !mayExist(h.path(lockFile)) {
		_ = h.Announce() // if it fails, so does taking the lock
	}
	return locked(h.path(lockFile), timeout, change)
}

func locked(path string, timeout time.Duration, change func() error) error {
	// Each try opens the file anew, so a waiter follows a lock that is removed and made again.
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	deadline := time.Now().Add(timeout)
	// The pause grows, or the tries of many waiters take the CPU from the holder.
	for pause := time.Millisecond; ; pause = min(pause*3/2, 40*time.Millisecond) {
		switch taken, err := lock.TryLock(); {
		case taken:
			return change()
		case errors.Is(err, fs.ErrPermission):
			return hint.With(ErrNotPrivileged, "run it as root or as Grid Engine's admin user")
		case err != nil:
			return fmt.Errorf("cannot lock %s: %w", path, err)
		case time.Now().After(deadline):
			return hint.Errorf("lslocks names the process that has it",
				"cannot lock %s: it is still taken after %s", path, timeout)
		}
		time.Sleep(pause)
	}
}
