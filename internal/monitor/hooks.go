package monitor

import (
	"context"
	"sync/atomic"
	"time"

	"gpusensor/internal/cluster"
	"gpusensor/internal/node"
	"gpusensor/qconf"
)

// hookCheck finds out whether jobs on this host go through the hooks. A hook that has run
// shows it, however it was installed. Before the first job it takes qconf, which answers
// only on an admin host.
type hookCheck struct {
	installed, asking atomic.Bool
	uses              int
}

// reportsPerQuestion spares qmaster: the question arises only while a GPU is unusable, but
// then at every report.
const reportsPerQuestion = 10

func (c *hookCheck) inUse(n node.Node) bool {
	if n.HookRanLately() {
		return true
	}
	if c.uses++; c.uses%reportsPerQuestion == 1 && c.asking.CompareAndSwap(false, true) {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			defer c.asking.Store(false)
			client := cluster.Client{Client: qconf.Client{Env: n.Env}}
			if installed, err := client.HasProlog(context.Background(), n.Spool.Host()); err == nil {
				c.installed.Store(installed)
			}
		}()
		select {
		case <-answered:
		case <-time.After(300 * time.Millisecond): // execd waits one second for a report
		}
	}
	return c.installed.Load()
}
