package jsv

import (
	"errors"
	"fmt"
	"time"
)

// patience is how long a job waits where there is no policy. qmaster itself waits 10 s.
var patience = 6 * time.Second

// guard judges jobs in a goroutine of its own, so that neither a hang nor a panic costs one.
type guard struct {
	// job and reads belong to that goroutine while it is busy, which may outlast the job.
	job   submission
	reads int
	busy  bool

	begin    chan struct{}
	outcomes chan guarded
	timeout  *time.Timer
}

type guarded struct {
	reply []byte
	err   error
}

func newGuard(judge func(s *submission, reads int) []byte) *guard {
	g := &guard{begin: make(chan struct{}), outcomes: make(chan guarded, 1), timeout: time.NewTimer(patience)}
	one := func() (outcome guarded) {
		defer func() {
			if cause := recover(); cause != nil {
				outcome.err = fmt.Errorf("%v", cause)
			}
		}()
		return guarded{reply: judge(&g.job, g.reads)}
	}
	go func() {
		for range g.begin {
			g.outcomes <- one()
		}
	}()
	return g
}

func (g *guard) answer(s *submission, reads int) ([]byte, error) {
	if g.busy {
		select {
		case <-g.outcomes:
		default:
			return nil, errors.New("the check of an earlier job hangs")
		}
	}
	g.job, g.reads, g.busy = *s, reads, true
	g.timeout.Reset(patience)
	g.begin <- struct{}{}
	select {
	case outcome := <-g.outcomes:
		g.busy = false
		return outcome.reply, outcome.err
	case <-g.timeout.C:
		return nil, errors.New("its check hangs")
	}
}
