package driver

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/gpu"
)

// NVML's return codes, some of which also stand for faults that arise outside it.
const (
	CodeBadInput  = 2
	CodeNotLoaded = 9
	CodeNoLibrary = 12
	CodeTimeout   = 10
	CodeUnknown   = 999
)

// SlowStart is a time for starting the driver that leaves a prolog too little of the 3 s
// which a qrsh without "-now n" is sure to wait.
const SlowStart = 2 * time.Second

// glance is how long a read waits for a driver that is known to be stuck.
const glance = 100 * time.Millisecond

// Timeouts bound a read of the driver, and a helper's first read, which also starts it.
type Timeouts struct{ Read, Start time.Duration }

// Options may be changed between reads.
type Options struct {
	Timeouts Timeouts
	// Links asks for the connections between the GPUs too.
	Links bool
	// Env is the helper's environment; by default the process's.
	Env []string
}

// Client reads the driver. It never has more than one helper process.
type Client struct {
	Options
	helper    *process
	inventory gpu.Snapshot
	raised    []XID
	// StartTook is how long the last helper took for its first answer.
	StartTook time.Duration
	// While the driver is stuck, a request has been waiting for it since probed.
	stuck  gpu.Fault
	probed time.Time
}

// Read returns the GPUs as they are now, or a snapshot with a Fault.
func (c *Client) Read() gpu.Snapshot {
	if c.stuck.Code != 0 && !c.recovered() {
		return gpu.Snapshot{Fault: c.stuck}
	}
	seasoned := c.helper != nil && c.helper.answered
	answer := c.exchange()
	if answer.Spent && seasoned && c.stuck.Code == 0 {
		answer = c.exchange()
	}
	if answer.Fault.Code != 0 {
		return gpu.Snapshot{Fault: answer.Fault}
	}
	snapshot, states := c.inventory, codec{data: answer.States, reading: true}
	snapshot.Devices = slices.Clone(snapshot.Devices)
	for i := range snapshot.Devices {
		states.state(&snapshot.Devices[i].State)
	}
	return snapshot
}

// TakeRaised returns the XIDs that the driver has told of since the last call.
func (c *Client) TakeRaised() []XID {
	raised := c.raised
	c.raised = nil
	return raised
}

// Release ends the helper, so that no device stays open. The next Read starts another.
func (c *Client) Release() {
	if c.helper != nil && c.stuck.Code == 0 && !c.endHelper(c.Timeouts.Read) {
		c.stuck = gpu.Fault{Code: CodeTimeout, Text: "Timeout: the driver does not let go of the helper process"}
	}
}

// Close ends the helper without waiting for a stuck driver.
func (c *Client) Close() {
	if c.helper != nil {
		c.endHelper(glance)
	}
}

func (c *Client) endHelper(patience time.Duration) bool {
	if !c.helper.end(patience) {
		return false
	}
	c.helper = nil
	return true
}

func (c *Client) timeout() time.Duration {
	if c.helper.answered {
		return c.Timeouts.Read
	}
	return c.Timeouts.Start
}

func (c *Client) ask() error {
	if c.helper == nil {
		var err error
		if c.helper, err = startProcess(c.Env); err != nil {
			return err
		}
	}
	if c.Links {
		c.helper.ask(readLinks)
	} else {
		c.helper.ask(readStates)
	}
	return nil
}

func (c *Client) exchange() reply {
	if err := c.ask(); err != nil {
		return reply{Fault: gpu.Fault{Code: CodeUnknown, Text: "cannot start the driver helper: " + err.Error()}}
	}
	timeout, starting, asked := c.timeout(), !c.helper.answered, time.Now()
	answer, arrived := c.receive(timeout)
	if starting && arrived {
		c.StartTook = time.Since(asked)
	}
	if !arrived {
		c.stuck = gpu.Fault{Code: CodeTimeout, Text: fmt.Sprintf("Timeout: the driver gave no answer within %v", timeout)}
		c.probed = time.Time{}
		return reply{Fault: c.stuck}
	}
	return answer
}

// receive takes in the helper's reply, or its death, unless neither comes in time.
func (c *Client) receive(patience time.Duration) (answer reply, arrived bool) {
	helper := c.helper
	answer, err := helper.await(patience)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return reply{}, false
	}
	if err != nil {
		answer = spent("the driver crashed the helper process")
	}
	if answer.Inventory != nil {
		c.inventory = *answer.Inventory
	}
	c.raised = append(c.raised, answer.Raised...)
	if answer.Spent && !c.endHelper(c.Timeouts.Read) {
		c.stuck = answer.Fault
	}
	return answer, true
}

// recovered looks briefly whether a stuck driver answers again. A call that hung may never
// return, so an overdue helper is replaced, but only once the kernel has let it die.
func (c *Client) recovered() bool {
	if !c.helper.killed {
		if _, arrived := c.receive(glance); arrived {
			return c.settled()
		}
		if time.Since(c.probed) < c.timeout() {
			return false
		}
	}
	if !c.endHelper(glance) {
		return false
	}
	if c.probed = time.Now(); c.ask() != nil {
		return c.settled()
	}
	_, arrived := c.receive(glance)
	return arrived && c.settled()
}

func (c *Client) settled() bool {
	if c.helper != nil && c.helper.killed {
		return false
	}
	c.stuck = gpu.Fault{}
	return true
}
