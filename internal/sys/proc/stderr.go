package proc

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// WriteToTerminal writes to the process's standard error, if that is a pseudo-terminal or a pipe, as under
// qlogin and qrsh. It may block. It borrows the process's own descriptor, which needs Linux 5.6: opened anew
// by root, it could be one that the process may only read.
func (p Process) WriteToTerminal(text string) error {
	const firstTerminal, lastTerminal = 136, 143 // the major numbers of /dev/pts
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
	switch kind, major := stat.Mode&unix.S_IFMT, unix.Major(stat.Rdev); {
	case kind == unix.S_IFCHR && firstTerminal <= major && major <= lastTerminal:
		text = strings.ReplaceAll("\n"+text, "\n", "\r\n") // an editor may have the terminal raw
	case kind != unix.S_IFIFO:
		return fmt.Errorf("the standard error of process %d is no terminal", p.PID)
	}
	_, err = file.WriteString(text)
	return err
}
