// Package driver reads the GPUs through go-nvml, in a helper process under a deadline.
//
// A driver call can hang beyond the reach of SIGKILL or end its process, and the library
// never unloads, so the process that has to answer never makes one itself.
package driver

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"gpusensor/gpu"
)

// HelperCommand is the argument on which the program must call RunHelper.
const HelperCommand = "driver-helper"

// A request is one byte.
const (
	readStates byte = 's'
	readLinks  byte = 'l'
)

type reply struct {
	Fault gpu.Fault
	// Spent says that only a new process can do better.
	Spent bool
	// Inventory has everything but the states. It is sent only when it has changed.
	Inventory *gpu.Snapshot
	// States has that of each device, through a codec.
	States []byte
	Raised []XID
}

// XID is an error that a card has raised. Its Code is 0 if the driver said only that the
// card has become unavailable.
type XID struct {
	UUID  string
	Index int
	Code  int
}

// KeepSmall tunes a process that lives as long as the host and does one small thing at a time.
func KeepSmall() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
}

// RunHelper answers requests until its parent goes. They travel on descriptors 3 and 4,
// where nothing that the library prints can mix with them.
func RunHelper() error {
	KeepSmall()
	requests, replies := os.NewFile(3, "requests"), gob.NewEncoder(os.NewFile(4, "replies"))
	var library session
	request := make([]byte, 1)
	for {
		if _, err := requests.Read(request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := replies.Encode(library.read(request[0] == readLinks)); err != nil {
			return err
		}
	}
}
