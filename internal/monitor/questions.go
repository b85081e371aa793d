package monitor

import (
	"context"
	"sync/atomic"
	"time"

	"gpusensor/internal/cell"
	"gpusensor/internal/cluster"
	"gpusensor/internal/node"
	"gpusensor/internal/qstat"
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
type question struct {
	task
	answer atomic.Pointer[bool]
	uses   int
}

// reportsPerQuestion spares qmaster: a question arises only while a GPU is unusable, but
// then at every report.
const reportsPerQuestion = 10

// ask returns the last answer, or otherwise if there has been none.
func (q *question) ask(otherwise bool, find func() (bool, error)) bool {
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
func (q *question) forget() {
	q.answer.Store(nil)
	q.uses = 0
}

func clusterOf(n node.Node) cluster.Client { return cluster.Client{Client: qconf.Client{Env: n.Env}} }

// hooksInUse finds out whether jobs on this host go through the hooks. A hook that has run
// shows it, however it was installed. Before the first job it takes qconf, which may answer
// only on an admin host.
func (s *service) hooksInUse() bool {
	return s.node.HookRanLately() ||
		s.hasProlog.ask(false, func() (bool, error) { return clusterOf(s.node).HasProlog(context.Background(), s.node.Spool.Host()) })
}

// findCapacity reports whether the host has a capacity of the consumable.
func findCapacity(n node.Node, consumable string) (bool, error) {
	hosts, err := clusterOf(n).Hosts(context.Background(), []string{n.Spool.Host()})
	if cell.Denied(err) {
		return qstat.Client{Env: n.Env, Timeout: 30 * time.Second}.HasCapacity(context.Background(), n.Spool.Host(), consumable)
	} else if err != nil {
		return false, err
	}
	return hosts[0].Capacity(consumable).Set, nil
}
