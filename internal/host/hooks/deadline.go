package hooks

import (
	"os"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/proc"
)

// Each of these is cut to what is left of the hook's time.
const (
	qmasterTimeout = 20 * time.Second
	driverTimeout  = 60 * time.Second
	probeTimeout   = time.Second
)

// A hook stops waiting in time to tell the job why: its guard ends it after 110 s.
const (
	acquireTime = 90 * time.Second
	refuseTime  = 15 * time.Second
)

// within cuts a wait to what is left of the hook's time.
func (h *hook) within(limit time.Duration) time.Duration {
	return min(limit, max(time.Until(h.deadline), 0))
}

// countFrom says when the shepherd started the prolog. A script of the site's that has run since
// then has used up some of the time after which Grid Engine puts the queue instance in error.
func (h *hook) countFrom(start time.Time) {
	const (
		reserve = 30 * time.Second // for the refusal
		atLeast = 5 * time.Second  // so that a job behind a slow script can still start
	)
	h.started = start
	left := time.Until(start.Add(h.ScriptTimeout())) - reserve
	if end := time.Now().Add(max(left, atLeast)); end.Before(h.deadline) {
		h.deadline = end
	}
}

// startOfScript returns when the shepherd started the prolog or epilog that this process is a part of.
func startOfScript() time.Time {
	whole, _ := proc.Self().ShepherdsChild()
	return time.Now().Add(-whole.Age())
}

// limitGuard tells the guard when to end this process at the latest. That also holds where it hangs
// in a call without a deadline, such as one to the common directory. Nothing may have been written
// to standard error before.
func limitGuard(task spool.Task) {
	_, _ = os.Stderr.Write([]byte{0, guardSeconds(task.ScriptTimeout() - time.Since(startOfScript()))})
}

// guardSeconds takes what is left of the shepherd's time.
func guardSeconds(left time.Duration) byte {
	const toExit = 3 * time.Second
	return byte(min(max((left-toExit)/time.Second, 1), 255))
}
