package spool

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Owner returns the ids of Grid Engine's admin user.
func (d Dir) Owner() (uid, gid int, err error) {
	var info syscall.Stat_t
	if err := syscall.Stat(d.Path(activeJobs), &info); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: d.Path(activeJobs), Err: err}
	}
	return int(info.Uid), int(info.Gid), nil
}

// AsOwner runs write with the file permissions of the spool's owner, since the spool may be
// on NFS that does not trust root.
func (d Dir) AsOwner(write func() error) error {
	if os.Geteuid() != 0 {
		return write()
	}
	uid, gid, err := d.Owner()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // these ids belong to the thread
	defer runtime.UnlockOSThread()
	// Changing them clears the parent-death signal, which ends a hook when its guard dies.
	// So the signal is set again afterwards, and sent if the guard died in between.
	var deathSignal int32
	parent := os.Getppid()
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&deathSignal)), 0)
	defer func() {
		_ = unix.Setfsuid(0)
		_ = unix.Setfsgid(os.Getegid())
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0)
		if deathSignal != 0 && os.Getppid() != parent {
			_ = unix.Kill(os.Getpid(), syscall.Signal(deathSignal))
		}
	}()
	if err := errors.Join(unix.Setfsgid(gid), unix.Setfsuid(uid)); err != nil {
		return err
	}
	return write()
}
