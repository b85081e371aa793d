package loadsensor

import (
	"sync/atomic"
	"time"

	"gpusensor/internal/sys/wait"
)

// cachedQuery is a question to qmaster, with the last answer.
type cachedQuery[Answer any] struct {
	wait.Background
	answer atomic.Pointer[Answer]
	uses   int
}

// usesPerQuery limits the load on qmaster: while a GPU is unusable, every report needs the answer.
const usesPerQuery = 10

// get returns the last answer, or fallback if there has been none. Now and then it calls ask
// for a new one.
func (q *cachedQuery[Answer]) get(fallback Answer, ask func() (Answer, error)) Answer {
	if q.uses%usesPerQuery == 0 {
		q.Start(300*time.Millisecond, func() {
			if answer, err := ask(); err == nil {
				q.answer.Store(&answer)
			}
		})
	}
	q.uses++
	return q.last(fallback)
}

// last is get without a question.
func (q *cachedQuery[Answer]) last(fallback Answer) Answer {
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

// pace spaces work that is too dear for every report.
type pace struct {
	reports int
	last    time.Time
}

// isDue is called once for each report. It is true for the first, and then for every so many. Reports
// that come faster than any load interval count for less.
func (p *pace) isDue(every int) bool {
	p.reports++
	if !p.last.IsZero() && (p.reports < every || time.Since(p.last) < time.Duration(every)*time.Second/2) {
		return false
	}
	*p = pace{last: time.Now()}
	return true
}
