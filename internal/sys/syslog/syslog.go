// Package syslog writes to the local system log. Unlike log/syslog it does not wait for a
// logger that is stuck.
package syslog

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/text"
)

// sendTimeout is how long a message waits for a busy logger before it is dropped.
const sendTimeout = 20 * time.Millisecond

// socket is -1 if it cannot be created, which makes sending fail.
var socket = sync.OnceValue(func() int {
	fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, new(unix.NsecToTimeval(int64(sendTimeout))))
	return fd
})

// tag marks a warning of the daemon facility. The logger adds the time.
var tag = "<28>gpusensor[" + strconv.Itoa(os.Getpid()) + "]: "

// Print logs one line.
func Print(message string) {
	_ = unix.Sendto(socket(), []byte(tag+text.Cut(message, 1800)), 0, &unix.SockaddrUnix{Name: "/dev/log"})
}

// Printf is Print with a format.
func Printf(format string, args ...any) { Print(fmt.Sprintf(format, args...)) }
