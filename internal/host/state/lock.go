package state

import (
	"context"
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
	if !exists(h.path(lockFile)) {
		_ = h.Announce() // if it fails, so does taking the lock
	}
	return locked(h.path(lockFile), timeout, change)
}

func locked(path string, timeout time.Duration, change func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// Each try opens the file anew, so a waiter follows a lock that is removed and made again.
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); errors.Is(err, fs.ErrPermission) {
		return hint.With(ErrNotPrivileged, "run it as root or as Grid Engine's admin user")
	} else if err != nil {
		return fmt.Errorf("cannot lock %s: %w", path, err)
	}
	defer func() { _ = lock.Close() }()
	return change()
}
