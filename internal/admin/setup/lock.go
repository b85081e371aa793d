package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
)

// Lock keeps tend, setup and uninstall from changing the cluster at the same time. Its file has tend's
// memory, and the time of that file is that of tend's last run.
type Lock struct{ file *os.File }

// ErrTaken says that another run has the lock.
var ErrTaken = errors.New("another run of gpusensor tend, setup or uninstall is under way")

// TakeLock is for tend, which does not wait. The kernel releases the lock of a process that dies.
func TakeLock(commonDir string) (Lock, error) {
	lock, err := takeLock(commonDir, os.O_CREATE, 0)
	if err != nil && !errors.Is(err, ErrTaken) {
		err = hint.With(err, "run this as root or as Grid Engine's admin user, on a host that can write there")
	}
	return lock, err
}

// OpenWithoutLocking is for a dry run, which needs only the Memory.
func OpenWithoutLocking(commonDir string) (lock Lock) {
	lock.file, _ = os.Open(plan.TendPath(commonDir))
	return lock
}

func takeLock(commonDir string, create int, patience time.Duration) (lock Lock, err error) {
	err = file.AsOwnerOf(commonDir, func() (err error) { // whoever could open it could stop tend
		lock.file, err = os.OpenFile(plan.TendPath(commonDir), os.O_RDWR|unix.O_NOFOLLOW|create, 0o600)
		return err
	})
	for deadline := time.Now().Add(patience); err == nil; time.Sleep(100 * time.Millisecond) {
		switch err = unix.Flock(int(lock.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return lock, nil
		case errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline):
			err = nil
		case errors.Is(err, unix.EWOULDBLOCK):
			err = ErrTaken
		}
	}
	lock.Release()
	return lock, err
}

// Release lets the next run have it.
func (l Lock) Release() { _ = l.file.Close() }

// storedMemory is what a Lock's file has.
type storedMemory struct {
	Version int             `json:"version"`
	State   plan.TendMemory `json:"state"`
}

// Memory is empty if there is none that can be read.
func (l Lock) Memory() plan.TendMemory {
	var stored storedMemory
	if json.NewDecoder(io.NewSectionReader(l.file, 0, math.MaxInt32)).Decode(&stored) != nil || stored.Version != 1 {
		return plan.TendMemory{}
	}
	return stored.State
}

// Remember also shows that tend is running. The file is written in place, since it is the lock.
func (l Lock) Remember(memory plan.TendMemory) error {
	content, _ := json.Marshal(storedMemory{1, memory})
	_, err := l.file.WriteAt(content, 0)
	return cmp.Or(err, l.file.Truncate(int64(len(content))))
}

// withLock is withoutTend for a command that may change what tend has taken note of.
func (r Runner) withLock(command func() error) error {
	return r.withoutTend(func(lock Lock) error {
		err := command()
		if err == nil || r.Outcome.Changed {
			lock.forget(r.commonDir())
		}
		return err
	})
}

// withoutTend runs a command of an administrator's, with no run of tend beside it.
// The Lock is zero where none is needed.
func (r Runner) withoutTend(command func(Lock) error) error {
	if r.DryRun {
		return command(Lock{})
	}
	lock, err := takeLock(r.commonDir(), 0, time.Minute)
	if errors.Is(err, ErrTaken) {
		return hint.With(err, "run this again when it has ended; lslocks names its process")
	} else if err != nil { // tend has never run, or this user cannot change its files
		return command(Lock{})
	}
	defer lock.Release()
	return command(lock)
}

// forget keeps tend from taking a command's changes for edits, and leaves the time of its last run as it is.
func (l Lock) forget(commonDir string) {
	info, err := l.file.Stat()
	if err == nil && l.Remember(plan.TendMemory{ForCalendar: l.Memory().ForCalendar}) == nil {
		_ = file.AsOwnerOf(commonDir, func() error { return os.Chtimes(l.file.Name(), time.Time{}, info.ModTime()) })
	}
}
