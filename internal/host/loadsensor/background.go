package loadsensor

import (
	"sync/atomic"
	"time"
)

// background runs work that may hang without holding up a report, for which execd waits only
// one second.
type background struct{ running atomic.Bool }

// start runs the work, unless its last run has not ended, and waits up to timeout for it.
func (b *background) start(timeout time.Duration, work func()) {
	if !b.running.CompareAndSwap(false, true) {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer b.running.Store(false)
		work()
	}()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}

// cachedQuery is a question to qmaster, with the last answer.
type cachedQuery[Answer any] struct {
	background
	answer atomic.Pointer[Answer]
	uses   int
}

// usesPerQuery limits the load on qmaster: while a GPU is unusable, every report needs the answer.
const usesPerQuery = 10

// get returns the last answer, or fallback if there has been none. Now and then it calls ask
// for a new one.
func (q *cachedQuery[Answer]) get(fallback Answer, ask func() (Answer, error)) Answer {
	if q.uses%usesPerQuery == 0 {
		q.start(300*time.Millisecond, func() {
			if answer, err := ask(); err == nil {
				q.answer.Store(&answer)
			}
		})
	}
	q.uses++
	if answer := q.answer.Load(); answer != nil {
		return *answer
	}
	return fallback
}

// forget drops the answer, so that the next get asks again.
func (q *cachedQuery[Answer]) forget() {
	q.answer.Store(nil)
	q.uses = 0
}
