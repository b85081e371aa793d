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

// SlowStart is the driver's start-up time from which the sensor reports it.
const SlowStart = 2 * time.Second

// stuckPollTimeout is how long a read waits for a driver that is known to be stuck.
const stuckPollTimeout = 100 * time.Millisecond

// maxPrefetchAge is how long after Prefetch its reply still counts as the cards' present state.
const maxPrefetchAge = 200 * time.Millisecond

// Timeouts limit a read of the driver. Start is for one that has to start NVML first.
type Timeouts struct{ Read, Start time.Duration }

// Options may be changed between reads.
type Options struct {
	Timeouts Timeouts
	// Links asks for the connections between the GPUs too, and for no state to be taken from an earlier read.
	Links bool
	// Residents are the site's own programs that leave a card free, each a name or a full path.
	Residents []string
	// Env is the helper's environment; by default the process's.
	Env []string
}

// Client reads the driver. It never has more than one helper process.
type Client struct {
	Options
	helper    *process
	inventory gpu.Snapshot
	raised    []XID
	// StartTook is how long the last helper took to start NVML and read the cards.
	StartTook time.Duration
	// stuck is what Read returns while the driver does not answer.
	stuck gpu.Fault
	// probedAt is when a new helper was last started to try the stuck driver.
	probedAt time.Time
}

// Read returns the GPUs as they are now, or a snapshot with a Fault.
func (c *Client) Read() gpu.Snapshot {
	if c.stuck.Code != 0 && !c.recovered() {
		return gpu.Snapshot{Fault: c.stuck}
	}
	answeredBefore := c.helper != nil && c.helper.answered
	answer := c.exchange()
	// A helper that used to work may only be out of date, as after a driver upgrade, so a new
	// one gets a try at once.
	if answer.NeedsRestart && answeredBefore && c.stuck.Code == 0 {
		answer = c.exchange()
	}
	if answer.Fault.Code != 0 {
		return gpu.Snapshot{Fault: answer.Fault}
	}
	snapshot := c.inventory
	snapshot.Devices = slices.Clone(snapshot.Devices)
	states := codec{data: answer.States, decoding: true}
	for i := range snapshot.Devices {
		states.state(&snapshot.Devices[i].State)
	}
	return snapshot
}

// Prefetch starts the driver and the first read in the background, so that the next Read may
// find the reply waiting.
func (c *Client) Prefetch() {
	if c.helper == nil && c.ask() == nil { // Read reports a failure
		c.helper.prefetchedAt = time.Now()
	}
}

// TakeRaised returns the XIDs that the driver has reported since the last call.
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
		c.endHelper(stuckPollTimeout)
	}
}

// endHelper reports whether the helper has exited in time.
func (c *Client) endHelper(timeout time.Duration) bool {
	if !c.helper.end(timeout) {
		return false
	}
	c.helper = nil
	return true
}

func (c *Client) timeout() time.Duration {
	if c.helper.hasCards {
		return c.Timeouts.Read
	}
	return c.Timeouts.Start
}

// ask sends a request, and first starts a helper if there is none.
func (c *Client) ask() error {
	if c.helper == nil {
		var err error
		if c.helper, err = startProcess(c.Env); err != nil {
			return err
		}
	}
	c.helper.ask(request{Links: c.Links, Residents: c.Residents})
	return nil
}

// exchange asks for a read and waits for the reply.
func (c *Client) exchange() reply {
	if c.helper != nil && !c.helper.prefetchedAt.IsZero() {
		isFresh := time.Since(c.helper.prefetchedAt) < maxPrefetchAge
		c.helper.prefetchedAt = time.Time{}
		// An old failure stands: a second start of the driver could outlast the caller's time.
		if answer := c.awaitReply(); isFresh || answer.Fault.Code != 0 {
			return answer
		}
	}
	if err := c.ask(); err != nil {
		return reply{Fault: gpu.Fault{Code: CodeUnknown, Text: "cannot start the driver helper: " + err.Error()}}
	}
	return c.awaitReply()
}

// awaitReply waits for the reply to a request. If none comes, the driver counts as stuck.
func (c *Client) awaitReply() reply {
	timeout := c.timeout()
	starting := !c.helper.hasCards
	askedAt := time.Now()
	answer, arrived := c.receive(timeout)
	if starting && arrived {
		c.StartTook = time.Since(askedAt)
	}
	if !arrived {
		c.stuck = gpu.Fault{
			Code: CodeTimeout, Text: fmt.Sprintf("Timeout: the driver gave no answer within %v", timeout),
		}
		c.probedAt = time.Time{}
		return reply{Fault: c.stuck}
	}
	return answer
}

// receive waits for the helper's reply. A helper that has died counts as one that asks for a restart.
func (c *Client) receive(timeout time.Duration) (answer reply, arrived bool) {
	answer, err := c.helper.await(timeout)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return reply{}, false
	}
	if err != nil {
		answer = restartReply("the driver crashed the helper process")
	}
	if answer.Inventory != nil {
		c.inventory = *answer.Inventory
	}
	c.raised = append(c.raised, answer.Raised...)
	if answer.NeedsRestart && !c.endHelper(c.Timeouts.Read) {
		c.stuck = answer.Fault
	}
	return answer, true
}

// recovered checks briefly whether a stuck driver answers again. A call that hung may never
// return, so a helper past its timeout is killed, and replaced once it has exited.
func (c *Client) recovered() bool {
	if !c.helper.killed {
		if _, arrived := c.receive(stuckPollTimeout); arrived {
			return c.clearStuck()
		}
		if time.Since(c.probedAt) < c.timeout() {
			return false
		}
	}
	if !c.endHelper(stuckPollTimeout) {
		return false
	}
	c.probedAt = time.Now()
	if c.ask() != nil {
		return c.clearStuck()
	}
	_, arrived := c.receive(stuckPollTimeout)
	return arrived && c.clearStuck()
}

// clearStuck ends the stuck state and returns true, unless a killed helper has yet to exit.
func (c *Client) clearStuck() bool {
	if c.helper != nil && c.helper.killed {
		return false
	}
	c.stuck = gpu.Fault{}
	return true
}
