// Package driver reads the GPUs through go-nvml, in a helper process under a deadline.
//
// A driver call can crash its process or hang so that not even SIGKILL ends it, and the library
// cannot be unloaded. So only the helper calls the driver, and its parent can always answer.
package driver

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"os"

	"gpusensor/gpu"
	"gpusensor/internal/sys/memory"
)

// HelperCommand is the argument on which the program must call RunHelper.
const HelperCommand = "driver-helper"

// A request is one byte. A memoryLimit follows limitMemory, as a gob of its own.
const (
	readStates  byte = 's'
	readLinks   byte = 'l'
	limitMemory byte = 'm'
)

type reply struct {
	Fault gpu.Fault
	// NeedsRestart: NVML cannot recover in this helper; start another.
	NeedsRestart bool
	// Inventory has everything but the states. It is sent only when it has changed.
	Inventory *gpu.Snapshot
	// States has the state of each device, encoded by codec.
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

// RunHelper answers requests until its parent closes the pipe. Requests and replies use
// descriptors 3 and 4, so that nothing the library prints can mix with them.
func RunHelper() error {
	memory.KeepSmall()
	requests := bufio.NewReader(os.NewFile(3, "requests"))
	replies := gob.NewEncoder(os.NewFile(4, "replies"))
	var library session
	var trimmer memory.Trimmer
	for {
		request, err := requests.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var answer reply
		if request == limitMemory {
			var limit memoryLimit
			if err := gob.NewDecoder(requests).Decode(&limit); err != nil {
				return err
			}
			answer.Fault = library.limitMemory(limit)
		} else {
			answer = library.read(request == readLinks)
		}
		if err := replies.Encode(answer); err != nil {
			return err
		}
		trimmer.Step()
	}
}
