// Package syslog writes to the local system log. Unlike log/syslog it does not wait for a
// logger that is stuck.
package syslog

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/text"
)

// sendTimeout is how long a message waits for a busy logger before it is dropped.
const sendTimeout = 20 * time.Millisecond

// retryAfter is how long messages are dropped once no logger has been found.
const retryAfter = time.Second

// missedAt is when that was last so, or nil.
var missedAt atomic.Pointer[time.Time]

// socket is -1 if it cannot be created, which makes sending fail.
var socket = sync.OnceValue(func() int {
	fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, new(unix.NsecToTimeval(int64(sendTimeout))))
	return fd
})

// tag marks a warning of the daemon facility. The logger adds the time.
var tag = "<28>gpusensor[" + strconv.Itoa(os.Getpid()) + "]: "

// Print logs one line. It stays connected, which saves looking the logger up for each.
func Print(message string) {
	if missed := missedAt.Load(); missed != nil && time.Since(*missed) < retryAfter {
		return
	}
	line := []byte(tag + text.Cut(message, 1800))
	if _, err := unix.Write(socket(), line); err == nil || errors.Is(err, unix.EAGAIN) {
		return
	}
	if unix.Connect(socket(), &unix.SockaddrUnix{Name: "/dev/log"}) != nil {
		missedAt.Store(new(time.Now()))
		return
	}
	_, _ = unix.Write(socket(), line)
}

// Printf is Print with a format.
func Printf(format string, args ...any) { Print(fmt.Sprintf(format, args...)) }
