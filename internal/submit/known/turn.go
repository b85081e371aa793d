package known

import (
	"errors"
	"fmt"
	"hash/crc32"

	"golang.org/x/sys/unix"
)

// TurnIn returns the TakeTurn of a cell's JSVs. The lock is the name of a socket that nobody connects to:
// it needs no file that the JSV's user may write, and ends with its process.
func TurnIn(commonDir string) func() (release func(), taken bool) {
	name := fmt.Sprintf("@gpusensor.jsv.%08x", crc32.ChecksumIEEE([]byte(commonDir)))
	return func() (func(), bool) {
		socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, false
		}
		release := func() { _ = unix.Close(socket) }
		if err := unix.Bind(socket, &unix.SockaddrUnix{Name: name}); errors.Is(err, unix.EADDRINUSE) {
			release()
			return nil, false
		}
		return release, true
	}
}
