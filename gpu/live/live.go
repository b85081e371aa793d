// Package live reads this host's GPUs from the NVIDIA driver. It needs Linux and cgo.
//
// A call into the driver can hang or crash, so [Read] makes none itself. It starts the
// calling program again as a helper process, which this package's init function takes over:
// the helper never reaches main. Packages that Go initializes earlier do run their init
// functions there, so those should have no lasting effects. The calling program must be a Go
// executable, not a plugin or a shared library.
package live

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
)

// ErrNoDriver says that the NVIDIA driver is not installed or not loaded, as on a host
// without GPUs.
var ErrNoDriver = errors.New("this host has no NVIDIA driver")

// defaultTimeout is generous because the driver has to wake every idle card before it answers.
const defaultTimeout = 100 * time.Second

// Read returns the GPUs as they are now, with the links between them. It knows nothing of
// drains, or of XIDs that were raised before the call.
//
// Read gives up when ctx is done, or after 100 seconds if ctx has no deadline. The error then
// matches [context.Canceled] or [context.DeadlineExceeded]. With any error the snapshot has a
// Fault and no devices, and can still be reported. A single bad card is not an error: see
// [gpu.State.Unhealthy].
//
// Each call has a helper of its own, which is killed once it has answered or the deadline
// has passed. One that is stuck in the kernel stays until the driver lets go of it, so pause
// before trying again after a timeout.
func Read(ctx context.Context) (gpu.Snapshot, error) {
	if err := ctx.Err(); err != nil {
		return gaveUp(err)
	}
	timeout := defaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	answer := make(chan gpu.Snapshot, 1)
	go func() { answer <- readThroughHelper(timeout) }()
	select {
	case snapshot := <-answer:
		return snapshot, errorOf(snapshot)
	case <-ctx.Done():
		return gaveUp(ctx.Err())
	}
}

func readThroughHelper(timeout time.Duration) gpu.Snapshot {
	// The kernel kills the helper when the thread that started it ends, and any other
	// goroutine of the program could lock that thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return source.Once("", driver.Options{Timeouts: driver.Timeouts{Read: timeout, Start: timeout}, Links: true})
}

func gaveUp(cause error) (gpu.Snapshot, error) {
	fault := gpu.Fault{Code: driver.CodeTimeout, Text: "Timeout: the driver gave no answer in time"}
	return gpu.Snapshot{Fault: fault}, noAnswer(cause)
}

func noAnswer(cause error) error {
	return fmt.Errorf("gave up waiting for the NVIDIA driver: %w", cause)
}

func errorOf(snapshot gpu.Snapshot) error {
	switch fault := snapshot.Fault; {
	case fault.Code == 0:
		return nil
	case fault.Code == driver.CodeTimeout:
		return noAnswer(context.DeadlineExceeded)
	case driver.Absent(snapshot):
		return fmt.Errorf("%w: %s", ErrNoDriver, fault.Text)
	default:
		return fmt.Errorf("cannot read the GPUs: %s", fault.Text)
	}
}
