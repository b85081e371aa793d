package proc

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// AppendToStderr adds text to the process's standard error, if that is a plain file of its
// user's which it has open for appending. It borrows the process's own descriptor, which needs
// Linux 5.6: opened anew by root, the file could be one that the process may only read.
func (p Process) AppendToStderr(text string) error {
	handle, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(handle) }()
	descriptor, err := unix.PidfdGetfd(handle, unix.Stderr, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(descriptor), "stderr")
	defer func() { _ = file.Close() }()
	var stat unix.Stat_t
	var filesystem unix.Statfs_t
	flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFL, 0)
	if err = errors.Join(err, unix.Fstat(descriptor, &stat), unix.Fstatfs(descriptor, &filesystem)); err != nil {
		return err
	}
	// The kernel's own file systems have no blocks, and their files act on the writer's rights.
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || int(stat.Uid) != p.RealUID ||
		flags&unix.O_APPEND == 0 || filesystem.Blocks == 0 {
		return fmt.Errorf("the standard error of process %d is not its own log file", p.PID)
	}
	_, err = file.WriteString(text)
	return err
}
