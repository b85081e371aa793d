package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Owner returns the ids of a file's owner and group.
func Owner(path string) (uid, gid int, err error) {
	var info syscall.Stat_t
	if err := syscall.Stat(path, &info); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return int(info.Uid), int(info.Gid), nil
}

// AsOwnerOf lets root run write with the file permissions of the directory's owner, since the
// directory may be on NFS that does not trust root. Anyone else runs it as they are.
func AsOwnerOf(dir string, write func() error) error {
	if os.Geteuid() != 0 {
		return write()
	}
	uid, gid, err := Owner(dir)
	if err != nil {
		return err
	}
	return As(uid, gid, write)
}

// AsMakerOf is AsOwnerOf for a directory that anybody may have made. A link stands for its target
// only if root made it, so that nobody borrows the rights of the target's owner.
func AsMakerOf(dir string, write func() error) error {
	var info syscall.Stat_t
	if err := syscall.Lstat(filepath.Clean(dir), &info); err != nil {
		return &fs.PathError{Op: "lstat", Path: dir, Err: err}
	} else if info.Uid == 0 || os.Geteuid() != 0 {
		return AsOwnerOf(dir, write)
	}
	return As(int(info.Uid), int(info.Gid), write)
}

// As lets root run a function with another user's file permissions.
func As(uid, gid int, write func() error) error {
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
