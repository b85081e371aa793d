package proc

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// withStderr borrows the process's own descriptor, which needs Linux 5.6: opened anew by root, the file
// could be one that the process may only read.
func (p Process) withStderr(use func(*os.File, *unix.Stat_t) error) error {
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
	if err := unix.Fstat(descriptor, &stat); err != nil {
		return err
	}
	return use(file, &stat)
}

// AppendToStderr adds text to the process's standard error, if that is a plain file of its
// user's which it has open for appending.
func (p Process) AppendToStderr(text string) error {
	return p.withStderr(func(file *os.File, stat *unix.Stat_t) error {
		var filesystem unix.Statfs_t
		flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
		if err = errors.Join(err, unix.Fstatfs(int(file.Fd()), &filesystem)); err != nil {
			return err
		}
		// The kernel's own file systems have no blocks, and their files act on the writer's rights.
		if stat.Mode&unix.S_IFMT != unix.S_IFREG || int(stat.Uid) != p.RealUID ||
			flags&unix.O_APPEND == 0 || filesystem.Blocks == 0 {
			return fmt.Errorf("the standard error of process %d is not its own log file", p.PID)
		}
		_, err = file.WriteString(text)
		return err
	})
}

// WriteToTerminal writes to the process's standard error, if that is a pseudo-terminal or a pipe, as under
// qlogin and qrsh. It may block.
func (p Process) WriteToTerminal(text string) error {
	const firstTerminal, lastTerminal = 136, 143 // the major numbers of /dev/pts
	return p.withStderr(func(file *os.File, stat *unix.Stat_t) error {
		switch kind, major := stat.Mode&unix.S_IFMT, unix.Major(stat.Rdev); {
		case kind == unix.S_IFCHR && firstTerminal <= major && major <= lastTerminal:
			text = strings.ReplaceAll("\n"+text, "\n", "\r\n") // an editor may have the terminal raw
		case kind != unix.S_IFIFO:
			return fmt.Errorf("the standard error of process %d is no terminal", p.PID)
		}
		_, err := file.WriteString(text)
		return err
	})
}
