// Package state is the state that the sensor, the hooks and the commands share on one
// execution host. What a reboot should clear is in /run/gpusensor, and the rest in the
// host's spool directory. Only root and Grid Engine's admin user can change either.
package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
)

// RunDir is where a real host keeps what a reboot should clear.
const RunDir = "/run/gpusensor"

// The entries of the run directory.
const (
	hostFile      = "host"
	lockFile      = "lock"
	logLockFile   = "log-lock"
	hookedFile    = "hooked"
	xidsFile      = "xids"
	kernelLogFile = "kernel-log"
	cgroupsDir    = "cgroups"
	refusalsDir   = "refusals"
	talliesDir    = "tallies"
	unloggedDir   = "unlogged"
)

// Host is this execution host.
type Host struct {
	RunDir string    `json:"-"`
	Spool  spool.Dir `json:"spool"`
	// Env is what execd's environment says about Grid Engine.
	Env cell.Env `json:"environment"`
}

// New returns the node of an execd that has this spool directory and environment.
func New(runDir string, dir spool.Dir, environment []string) Host {
	return Host{runDir, dir, slices.DeleteFunc(slices.Clone(environment), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !strings.HasPrefix(name, "SGE_") && name != "PATH" && name != "LD_LIBRARY_PATH"
	})}
}

// ErrNotAnnounced says that neither the sensor nor a hook has run here since the last boot.
var ErrNotAnnounced = errors.New("gpusensor is not running under Grid Engine on this host")

// Open returns the node that was announced.
func Open(runDir string) (Host, error) {
	h, found, err := file.ReadState[Host](filepath.Join(runDir, hostFile))
	h.RunDir = runDir
	if err == nil && !found {
		err = hint.With(ErrNotAnnounced, "run this on an execution host whose sge_execd is up, after gpusensor setup")
	}
	return h, err
}

// Stamp changes when anything directly in /run/gpusensor is made, replaced or removed.
func (h Host) Stamp() file.Stamp { return file.StampOf(h.RunDir) }

// Announce lets others Open the node, and makes whatever is missing in /run/gpusensor. It
// takes root, and gives the directories to the spool's owner, so that hooks can run as that
// user too.
func (h Host) Announce() error {
	cgroupsWereLost := !exists(h.path(cgroupsDir))
	if err := h.makeRunDir(); err != nil {
		return err
	}
	if cgroupsWereLost {
		_ = locked(h.path(lockFile), time.Second, func() error { // or the sensor does it
			h.RestoreCgroupNotes()
			return nil
		})
	}
	if announced, err := Open(h.RunDir); err == nil && announced.Spool == h.Spool && slices.Equal(announced.Env, h.Env) {
		return nil
	}
	return file.WriteState(h.path(hostFile), h)
}

func (h Host) makeRunDir() error {
	uid, gid, err := h.Spool.Owner()
	if err != nil {
		return err
	}
	for _, dir := range []string{h.RunDir, h.path(cgroupsDir), h.path(refusalsDir), h.path(talliesDir), h.path(unloggedDir)} {
		if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) && dir != h.RunDir {
			continue
		} else if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := errors.Join(os.Chmod(dir, 0o755), os.Lchown(dir, uid, gid)); err != nil {
			return err
		}
	}
	for _, lock := range []string{h.path(lockFile), h.path(logLockFile)} {
		if err := h.Spool.AsOwner(func() error { return os.WriteFile(lock, nil, 0o600) }); err != nil {
			return err
		}
	}
	return nil
}

// Intact reports whether Announce has nothing to make.
func (h Host) Intact() bool {
	_, err := Open(h.RunDir)
	return err == nil && !slices.ContainsFunc([]string{h.path(lockFile), h.path(logLockFile), h.path(cgroupsDir), h.path(refusalsDir), h.path(talliesDir), h.path(unloggedDir)},
		func(path string) bool { return !exists(path) })
}

// CheckRoom fails if /run is too full for a job's notes. No GPU is granted then.
func (h Host) CheckRoom() error {
	const leastBytes, leastFiles = 32 << 10, 8
	var room unix.Statfs_t
	if unix.Statfs(h.RunDir, &room) != nil && unix.Statfs(filepath.Dir(h.RunDir), &room) != nil {
		return nil // what fails for it says so
	}
	if room.Blocks > 0 && room.Bavail*uint64(room.Bsize) < leastBytes || room.Files > 0 && room.Ffree < leastFiles {
		return hint.Errorf("make room in /run; du -xh /run | sort -h shows what fills it", "/run is full, so no GPU is granted")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// ErrNotPrivileged says that the user may not take the lock.
var ErrNotPrivileged = errors.New("this user may not hand out or drain GPUs")

// Locked runs change while no other process on the host can. Holders wait for nothing
// slow, such as the driver or qmaster, and the kernel frees the lock of one that dies.
func (h Host) Locked(patience time.Duration, change func() error) error {
	if !exists(h.path(lockFile)) {
		_ = h.Announce() // if it fails, so does taking the lock
	}
	return locked(h.path(lockFile), patience, change)
}

func locked(path string, patience time.Duration, change func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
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

// NoteHook records that a hook has just run.
func (h Host) NoteHook() {
	_ = h.Spool.AsOwner(func() error { return os.WriteFile(h.path(hookedFile), nil, 0o644) })
}

// ForgetHooks undoes NoteHook.
func (h Host) ForgetHooks() { _ = os.Remove(h.path(hookedFile)) }

// HookRanLately reports whether a hook has run within the last hour.
func (h Host) HookRanLately() bool {
	info, err := os.Stat(h.path(hookedFile))
	return err == nil && time.Since(info.ModTime()) < time.Hour
}

func (h Host) path(name string) string { return filepath.Join(h.RunDir, name) }

func (h Host) jobFile(dir string, id spool.JobID) string {
	return filepath.Join(h.RunDir, dir, id.String())
}
