// Package relay lets the hooks read the GPUs through the load sensor, which has the driver open
// already. Without persistence mode a new process needs seconds to start it, and a qrsh does not
// wait that long. Each answer comes from a read that began after it was asked for.
package relay

import (
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
)

// request asks for a read, unless it has a Limit.
type request struct{ Limit *driver.MemoryLimit }

type reply struct {
	// Declined says that the hook has to ask the driver itself.
	Declined bool
	Snapshot gpu.Snapshot
	// Failure is the error of a limit, and CannotLimit says that it is driver.ErrCannotLimit.
	Failure     string
	CannotLimit bool
}

// Sensor is what the hooks ask. Its methods are called concurrently, and return false to decline.
type Sensor interface {
	// Read includes the links between the GPUs.
	Read() (gpu.Snapshot, bool)
	LimitMemory(driver.MemoryLimit) (bool, error)
	// HookEnded says that a hook may have changed the grants.
	HookEnded()
}

// Listen answers hooks at path until the listener is closed. Only root and the owner can connect.
func Listen(path string, uid, gid int, sensor Sensor) (io.Closer, error) {
	temporary := path + ".new"
	_ = os.Remove(temporary)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: temporary})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the next sensor may be listening there by then
	err = errors.Join(os.Chmod(temporary, 0o600), os.Lchown(temporary, uid, gid), os.Rename(temporary, path))
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() {
		for {
			connection, err := listener.Accept()
			switch {
			case err == nil:
				go serve(connection, sensor)
			case errors.Is(err, net.ErrClosed):
				return
			default:
				time.Sleep(time.Second) // as when there are too many open files
			}
		}
	}()
	return listener, nil
}

func serve(connection net.Conn, sensor Sensor) {
	defer sensor.HookEnded()
	defer func() { _ = connection.Close() }()
	_ = connection.SetDeadline(time.Now().Add(3 * time.Minute)) // Grid Engine ends a hook after two
	requests, replies := gob.NewDecoder(connection), gob.NewEncoder(connection)
	for {
		var asked request
		if requests.Decode(&asked) != nil {
			return
		}
		var answer reply
		var served bool
		if asked.Limit != nil {
			var err error
			if served, err = sensor.LimitMemory(*asked.Limit); err != nil {
				answer.Failure, answer.CannotLimit = err.Error(), errors.Is(err, driver.ErrCannotLimit)
			}
		} else {
			answer.Snapshot, served = sensor.Read()
		}
		if answer.Declined = !served; replies.Encode(answer) != nil {
			return
		}
	}
}
