// Package state keeps what the load sensor, the hooks and the commands share on one execution
// host: its inventory of cards, drains, and each job's cgroups, incidents and usage.
//
// What a reboot should clear is in /run/gpusensor, and the rest in the
// host's spool directory. Only root and Grid Engine's admin user can change either.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
)

// RunDir is where a real host keeps what a reboot should clear.
const RunDir = "/run/gpusensor"

// The entries of the run directory.
const (
	hostFile      = "host"       // the Host, for processes that execd did not start
	lockFile      = "lock"       // see Locked
	logLockFile   = "log-lock"   // see LogUsage
	hookedFile    = "hooked"     // touched by every hook that hands out GPUs
	xidsFile      = "xids"       // the drains that hardware faults caused
	kernelLogFile = "kernel-log" // how far the kernel's log has been handled
	socketFile    = "sensor"     // see SocketPath
	cgroupsDir    = "cgroups"    // each job's cgroups
	refusalsDir   = "refusals"   // since when each job has been refused
	talliesDir    = "tallies"    // each running job's usage so far
	unloggedDir   = "unlogged"   // usage records that wait to be logged
)

var (
	subdirectories = []string{cgroupsDir, refusalsDir, talliesDir, unloggedDir}
	lockFiles      = []string{lockFile, logLockFile}
)

// Host is this execution host.
type Host struct {
	RunDir string    `json:"-"`
	Spool  spool.Dir `json:"spool"`
	// KnownAs is its name in Grid Engine, if that has been found out.
	KnownAs string `json:"name,omitempty"`
	// Env is what execd's environment says about Grid Engine.
	Env cell.Env `json:"environment"`
	// Logger, if set, gets the lines that would go to syslog.
	Logger func(line string) `json:"-"`
}

// Name returns the host's name in Grid Engine, without its domain. Under host_aliases that
// differs from the name of its spool directory.
func (h Host) Name() string {
	name, _, _ := strings.Cut(h.KnownAs, ".")
	return cmp.Or(name, h.Spool.Host())
}

// Log writes one line to the host's log.
func (h Host) Log(line string) {
	if h.Logger != nil {
		h.Logger(line)
		return
	}
	syslog.Print(line)
}

// Logf is Log with a format.
func (h Host) Logf(format string, args ...any) { h.Log(fmt.Sprintf(format, args...)) }

// New returns the host whose execd has this spool directory and environment. It keeps only
// the variables that Grid Engine's programs need.
func New(runDir string, dir spool.Dir, environment []string) Host {
	unneeded := func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !strings.HasPrefix(name, "SGE_") && name != "PATH" && name != "LD_LIBRARY_PATH"
	}
	return Host{RunDir: runDir, Spool: dir, Env: slices.DeleteFunc(slices.Clone(environment), unneeded)}
}

// ErrNotAnnounced says that neither the sensor nor a hook has run here since the last boot.
var ErrNotAnnounced = errors.New("gpusensor is not running under Grid Engine on this host")

// Open returns the Host that Announce has saved in runDir.
func Open(runDir string) (Host, error) {
	h, found, err := file.ReadState[Host](filepath.Join(runDir, hostFile))
	h.RunDir = runDir
	if err == nil && !found {
		err = hint.With(ErrNotAnnounced, "run this on an execution host whose sge_execd is up, after gpusensor setup")
	}
	return h, err
}

// Stamp changes when an entry of the run directory is created, replaced or removed.
func (h Host) Stamp() file.Stamp { return file.StampOf(h.RunDir) }

// Announce saves the Host for Open, and creates whatever is missing in the run directory. On a
// real host it needs root. The spool's owner gets the directories, so that hooks can run as
// that user too.
func (h Host) Announce() error {
	cgroupsWereLost := !mayExist(h.path(cgroupsDir))
	if err := h.makeRunDir(); err != nil {
		return err
	}
	if cgroupsWereLost {
		_ = locked(h.path(lockFile), time.Second, func() error { // or the sensor does it
			h.RestoreCgroupNotes()
			return nil
		})
	}
	announced, err := Open(h.RunDir)
	if err == nil && announced.Spool == h.Spool &&
		announced.KnownAs == h.KnownAs && slices.Equal(announced.Env, h.Env) {
		return nil
	}
	return file.WriteState(h.path(hostFile), h)
}

func (h Host) makeRunDir() error {
	uid, gid, err := h.Spool.Owner()
	if err != nil {
		return err
	}
	giveToOwner := func(dir string) error { return errors.Join(os.Chmod(dir, 0o755), os.Lchown(dir, uid, gid)) }
	if err := os.Mkdir(h.RunDir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := giveToOwner(h.RunDir); err != nil {
		return err
	}
	for _, name := range subdirectories {
		err := os.Mkdir(h.path(name), 0o755)
		if err == nil {
			err = giveToOwner(h.path(name))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, name := range lockFiles {
		if err := h.Spool.AsOwner(func() error { return os.WriteFile(h.path(name), nil, 0o600) }); err != nil {
			return err
		}
	}
	return nil
}

// RunDirComplete reports whether the run directory has everything that Announce creates.
func (h Host) RunDirComplete() bool {
	if _, err := Open(h.RunDir); err != nil {
		return false
	}
	missing := func(name string) bool { return !mayExist(h.path(name)) }
	return !slices.ContainsFunc(slices.Concat(lockFiles, subdirectories), missing)
}

// CheckRoom fails if /run is too full for a job's files. No GPU is granted then.
func (h Host) CheckRoom() error {
	const minBytes, minFiles = 32 << 10, 8
	var room unix.Statfs_t
	if unix.Statfs(h.RunDir, &room) != nil && unix.Statfs(filepath.Dir(h.RunDir), &room) != nil {
		return nil // the write that fails will report the cause
	}
	lacksBytes := room.Blocks > 0 && room.Bavail*uint64(room.Bsize) < minBytes
	lacksFiles := room.Files > 0 && room.Ffree < minFiles
	if lacksBytes || lacksFiles {
		return hint.Errorf("make room in /run; du -xh /run | sort -h shows what fills it",
			"/run is full, so no GPU is granted")
	}
	return nil
}

func mayExist(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// SocketPath is where the sensor answers the hooks.
func (h Host) SocketPath() string { return h.path(socketFile) }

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
