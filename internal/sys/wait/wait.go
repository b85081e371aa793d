// Package wait bounds work that cannot be cancelled, such as a call to a file server or a name service.
package wait

import (
	"sync/atomic"
	"time"
)

// For returns the work's result, or false if that takes longer than the timeout. The work then goes on by itself.
func For[Result any](timeout time.Duration, work func() Result) (result Result, inTime bool) {
	done := make(chan Result, 1)
	go func() { done <- work() }()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case result = <-done:
		return result, true
	case <-timer.C:
		return result, false
	}
}

// Done is For for work without a result.
func Done(timeout time.Duration, work func()) (inTime bool) {
	_, inTime = For(timeout, func() struct{} {
		work()
		return struct{}{}
	})
	return inTime
}

// Background is for work that is repeated, and whose runs must not pile up while one hangs.
type Background struct{ running atomic.Bool }

// Start runs the work, unless its last run has not ended, and waits up to timeout for it.
func (b *Background) Start(timeout time.Duration, work func()) {
	if b.running.CompareAndSwap(false, true) {
		Done(timeout, func() {
			defer b.running.Store(false)
			work()
		})
	}
}

// Running reports whether the last run has not ended.
func (b *Background) Running() bool { return b.running.Load() }
