// Package syslog writes to the local system log without ever waiting for it.
package syslog

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/text"
)

// Printf logs a warning of the daemon facility. The message is dropped when no logger
// takes it at once: log/syslog would block the sensor behind a stuck logger.
func Printf(format string, args ...any) {
	const daemonWarning = 3<<3 | 4
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	message := fmt.Appendf(nil, "<%d>%s gpusensor[%d]: %s", daemonWarning,
		time.Now().Format(time.Stamp), os.Getpid(), text.Cut(fmt.Sprintf(format, args...), 1800))
	_ = unix.Sendto(socket, message, 0, &unix.SockaddrUnix{Name: "/dev/log"})
	_ = unix.Close(socket)
}
