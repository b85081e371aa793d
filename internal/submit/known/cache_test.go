package known

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

func TestOnlyTheFirstJobAndRefusalsWaitForQconf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seconds, readings atomic.Int64
		seconds.Store(1)
		c := &Cache{Log: func(string) {}, Read: func() (cluster.State, error) {
			time.Sleep(time.Duration(seconds.Load()) * time.Second)
			return cluster.State{Hosts: make([]cluster.Host, readings.Add(1))}, nil
		}}
		s := new(site.New("gpu"))
		// want takes the number of the reading that a job gets, or 0 for none.
		want := func(isRefusal bool, reading int, wait time.Duration) {
			t.Helper()
			arrived, got := time.Now(), 0
			idle := c.Get(s)
			if isRefusal {
				idle = c.Since(s, arrived)
			}
			if idle != nil {
				got = len(idle.Hosts)
			}
			if got != reading || time.Since(arrived) != wait {
				t.Errorf("got reading %d after %v, want %d after %v", got, time.Since(arrived), reading, wait)
			}
			time.Sleep(time.Second / 2)
		}
		want(false, 1, time.Second)
		want(false, 1, 0)
		want(true, 2, time.Second)
		time.Sleep(lifetime)
		want(true, 3, time.Second)
		time.Sleep(lifetime)
		want(false, 3, 0)
		want(true, 5, 3*time.Second/2) // the reading that was under way is too old
		seconds.Store(60)
		want(true, 0, patience)
		want(false, 5, 0)
		time.Sleep(time.Minute)
	})
}
