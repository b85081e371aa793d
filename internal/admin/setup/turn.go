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

// Turn keeps tend, setup and uninstall from changing the cluster at the same time. Its file has tend's
// memory, and the time of that file is that of tend's last run.
type Turn struct{ file *os.File }

// ErrTaken says that another run has the turn.
var ErrTaken = errors.New("another run of gpusensor tend, setup or uninstall is under way")

// TakeTurn is for tend, which does not wait. The kernel ends the turn of a process that dies.
func TakeTurn(commonDir string) (Turn, error) {
	turn, err := takeTurn(commonDir, os.O_CREATE, 0)
	if err != nil && !errors.Is(err, ErrTaken) {
		err = hint.With(err, "run this as root or as Grid Engine's admin user, on a host that can write there")
	}
	return turn, err
}

// LookAtTurn is for a dry run, which needs only the Memory.
func LookAtTurn(commonDir string) (turn Turn) {
	turn.file, _ = os.Open(plan.TendPath(commonDir))
	return turn
}

func takeTurn(commonDir string, create int, patience time.Duration) (turn Turn, err error) {
	err = file.AsOwnerOf(commonDir, func() (err error) { // whoever could open it could stop tend
		turn.file, err = os.OpenFile(plan.TendPath(commonDir), os.O_RDWR|unix.O_NOFOLLOW|create, 0o600)
		return err
	})
	for deadline := time.Now().Add(patience); err == nil; time.Sleep(100 * time.Millisecond) {
		switch err = unix.Flock(int(turn.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return turn, nil
		case errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline):
			err = nil
		case errors.Is(err, unix.EWOULDBLOCK):
			err = ErrTaken
		}
	}
	turn.End()
	return turn, err
}

// End lets the next run have it.
func (t Turn) End() { _ = t.file.Close() }

// storedMemory is what a Turn's file has.
type storedMemory struct {
	Version int         `json:"version"`
	State   plan.Memory `json:"state"`
}

// Memory is empty if there is none that can be read.
func (t Turn) Memory() plan.Memory {
	var stored storedMemory
	if json.NewDecoder(io.NewSectionReader(t.file, 0, math.MaxInt32)).Decode(&stored) != nil || stored.Version != 1 {
		return plan.Memory{}
	}
	return stored.State
}

// Remember also shows that tend is running. The file is written in place, since it is the lock.
func (t Turn) Remember(memory plan.Memory) error {
	content, _ := json.Marshal(storedMemory{1, memory})
	_, err := t.file.WriteAt(content, 0)
	return cmp.Or(err, t.file.Truncate(int64(len(content))))
}

// inTurn runs a command of an administrator's, with no run of tend beside it.
func (r Runner) inTurn(command func() error) error {
	if r.DryRun {
		return command()
	}
	turn, err := takeTurn(r.commonDir(), 0, time.Minute)
	if errors.Is(err, ErrTaken) {
		return hint.With(err, "run this again when it has ended; lslocks names its process")
	} else if err != nil { // tend has never run, or this user cannot change its files
		return command()
	}
	defer turn.End()
	if err = command(); err == nil || r.Outcome.Changed {
		turn.forget(r.commonDir())
	}
	return err
}

// forget keeps tend from taking a command's changes for edits, and leaves the time of its last run as it is.
func (t Turn) forget(commonDir string) {
	if info, err := t.file.Stat(); err == nil && t.Remember(plan.Memory{ForCalendar: t.Memory().ForCalendar}) == nil {
		_ = file.AsOwnerOf(commonDir, func() error { return os.Chtimes(t.file.Name(), time.Time{}, info.ModTime()) })
	}
}
