// Package driver reads the GPUs through go-nvml, in a helper process under a deadline.
//
// A driver call can crash its process or hang so that not even SIGKILL ends it, and the library
// cannot be unloaded. So only the helper calls the driver, and its parent can always answer.
package driver

import (
	"encoding/gob"
	"errors"
	"io"
	"os"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/sys/memory"
)

// HelperCommand is the argument on which the program must call RunHelper.
const HelperCommand = "driver-helper"

// request asks for samples if it has Probes, for a limit if it has one, and else for a read.
type request struct {
	// Links and Residents are as in Options.
	Links     bool
	Residents []string
	Probes    []Probe
	Limit     *MemoryLimit
}

type reply struct {
	Fault gpu.Fault
	// NeedsRestart: NVML cannot recover in this helper; start another.
	NeedsRestart bool
	// Inventory has everything but the states. It is sent only when it has changed.
	Inventory *gpu.Snapshot
	// States has the state of each device, encoded by codec.
	States  []byte
	Raised  []XID
	Samples []Sample
}

// XID is an error that a card has raised. Its Code is 0 if the driver said only that the
// card has become unavailable.
type XID struct {
	UUID  string
	Index int
	Code  int
	// Part is the MIG instance that it names, if any.
	Part caps.Part
}

// RunHelper answers requests until its parent closes the pipe. Requests and replies use
// descriptors 3 and 4, so that nothing the library prints can mix with them.
func RunHelper() error {
	memory.KeepSmall()
	requests := gob.NewDecoder(os.NewFile(3, "requests"))
	replies := gob.NewEncoder(os.NewFile(4, "replies"))
	var library session
	var trimmer memory.Trimmer
	for {
		var asked request
		if err := requests.Decode(&asked); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var answer reply
		switch {
		case asked.Probes != nil:
			answer.Samples = library.sample(asked.Probes)
		case asked.Limit != nil:
			answer.Fault = library.limitMemory(*asked.Limit)
		default:
			answer = library.read(asked)
		}
		if err := replies.Encode(answer); err != nil {
			return err
		}
		trimmer.Step()
	}
}
