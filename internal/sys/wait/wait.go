// Package wait waits for work that runs side by side, or that cannot be cancelled, such as a call to a file server.
package wait

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// All runs the calls side by side, and returns the error of the first in the list that failed.
// A panic goes on in the caller, which may recover from it.
func All(calls ...func() error) error {
	failures, panics := make([]error, len(calls)), make([]any, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() {
			defer func() { panics[i] = recover() }()
			failures[i] = call()
		})
	}
	running.Wait()
	if cause := cmp.Or(panics...); cause != nil {
		panic(cause)
	}
	return cmp.Or(failures...)
}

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
// It keeps one goroutine for them until the process ends, since a new one would have to grow its stack each time.
type Background struct {
	running atomic.Bool
	runs    chan func()
}

// Start runs the work, unless its last run has not ended, and waits up to timeout for it.
func (b *Background) Start(timeout time.Duration, work func()) {
	if !b.running.CompareAndSwap(false, true) {
		return
	}
	if b.runs == nil {
		b.runs = make(chan func(), 1)
		go func() {
			for run := range b.runs {
				run()
			}
		}()
	}
	done := make(chan struct{})
	b.runs <- func() {
		work()
		b.running.Store(false)
		close(done)
	}
	select {
	case <-done:
	case <-time.After(timeout):
	}
}

// Running reports whether the last run has not ended.
func (b *Background) Running() bool { return b.running.Load() }
