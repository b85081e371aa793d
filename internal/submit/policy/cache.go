package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/syslog"
	"gpusensor/qconf"
)

// ClusterCache knows what the policy needs of the cluster's configuration.
type ClusterCache struct {
	Env      cell.Env
	defaults cached[map[string]float64]
	rules    cached[AllocationRules]
}

// DefaultOf returns what Grid Engine charges a job for a consumable that it does not request.
// That is 0 if it has no default, or this host may not read it.
func (c *ClusterCache) DefaultOf(name string) float64 {
	return c.defaults.get("the complexes' own defaults", func() (map[string]float64, error) {
		complexes, err := qconf.Client{Env: c.Env}.Complexes(context.Background())
		defaults := map[string]float64{}
		for _, row := range complexes.Rows {
			// A job that does not request a FORCED complex does not run at all.
			if amount, _ := syntax.Number(row.Default); site.PerOf(row) != "" && row.Requestable != "FORCED" {
				defaults[row.Name] = amount
			}
		}
		return defaults, err
	})[name]
}

// Rules returns those of the parallel environments, or nil if this host may not read them.
func (c *ClusterCache) Rules() AllocationRules {
	return c.rules.get("the parallel environments", func() (AllocationRules, error) {
		environments, err := cluster.Client{Client: qconf.Client{Env: c.Env}}.All(context.Background(), "-sp", "pe_name")
		rules := AllocationRules{}
		for _, environment := range environments {
			rules[environment.Get("pe_name")] = AllocationRule(environment.Get("allocation_rule"))
		}
		return rules, err
	})
}

const (
	// cacheLifetime is how long a change of the cluster can go unnoticed.
	cacheLifetime = 10 * time.Second
	// readTimeout keeps well within the 10 s that qmaster gives a JSV.
	readTimeout = 2 * time.Second
)

// cached is the last value that could be read.
type cached[Value any] struct {
	value   atomic.Pointer[Value]
	reading atomic.Bool
	readAt  time.Time
	logOnce sync.Once
}

func (c *cached[Value]) get(what string, read func() (Value, error)) (value Value) {
	if time.Since(c.readAt) > cacheLifetime && c.reading.CompareAndSwap(false, true) {
		c.readAt = time.Now()
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer c.reading.Store(false)
			if fresh, err := read(); err == nil {
				c.value.Store(&fresh)
			} else {
				c.logOnce.Do(func() { syslog.Printf("the policy cannot take %s into account: %v", what, err) })
			}
		}()
		select {
		case <-done:
		case <-time.After(readTimeout): // qmaster may itself be waiting for this JSV
		}
	}
	if last := c.value.Load(); last != nil {
		return *last
	}
	return value
}
