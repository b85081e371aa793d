package loadsensor

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/state"
	"gpusensor/qconf"
)

// task is work that may hang, and so is done beside the reports.
type task struct{ running atomic.Bool }

// start does the work unless it is still being done, and waits for it for up to patience.
// execd waits one second for a report.
func (t *task) start(patience time.Duration, work func()) {
	if !t.running.CompareAndSwap(false, true) {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer t.running.Store(false)
		work()
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// question is something that qmaster knows, with the last answer.
type question[Answer any] struct {
	task
	answer atomic.Pointer[Answer]
	uses   int
}

// reportsPerQuestion spares qmaster: a question arises only while a GPU is unusable, but
// then at every report.
const reportsPerQuestion = 10

// ask returns the last answer, or otherwise if there has been none.
func (q *question[Answer]) ask(otherwise Answer, find func() (Answer, error)) Answer {
	if q.uses++; q.uses%reportsPerQuestion == 1 {
		q.start(300*time.Millisecond, func() {
			if answer, err := find(); err == nil {
				q.answer.Store(&answer)
			}
		})
	}
	if answer := q.answer.Load(); answer != nil {
		return *answer
	}
	return otherwise
}

// forget makes the next use ask anew.
func (q *question[Answer]) forget() {
	q.answer.Store(nil)
	q.uses = 0
}

func clusterOf(n state.Host) cluster.Client { return cluster.Client{Client: qconf.Client{Env: n.Env}} }

// hooksInUse finds out whether jobs on this host go through the hooks. A hook that has run
// shows it, however it was installed. Before the first job it takes qconf, which may answer
// only on an admin host.
func (s *service) hooksInUse() bool {
	return s.host.HookRanLately() ||
		s.hasProlog.ask(false, func() (bool, error) { return clusterOf(s.host).HasProlog(context.Background(), s.host.Spool.Host()) })
}

// askCapacity returns the host's capacity of the count. Where qconf is refused, only Set is known.
func (s *service) askCapacity(count string, otherwise site.Capacity) site.Capacity {
	return s.capacity.ask(otherwise, func() (site.Capacity, error) {
		ctx, name, counting := context.Background(), s.host.Spool.Host(), site.Counting(count)
		hosts, err := clusterOf(s.host).Hosts(ctx, []string{name})
		if errors.Is(err, cell.ErrDenied) {
			set, err := qstat.Client{Env: s.host.Env, Timeout: 30 * time.Second}.HasCapacity(ctx, name, counting)
			return site.Capacity{Set: set}, err
		} else if err != nil {
			return site.Capacity{}, err
		}
		return counting.Offer(hosts[0]).Capacity, nil
	})
}
