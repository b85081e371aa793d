package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/internal/sys/wait"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/syslog"
	"gpusensor/qconf"
)

// ClusterCache knows what the policy needs of the cluster's configuration.
type ClusterCache struct {
	Env       cell.Env
	complexes cached[map[string]*definition]
	rules     cached[AllocationRules]
	queues    cached[[]Queue]
}

// definition is a complex, with what a job is charged that does not request it.
type definition struct {
	qconf.Complex
	charged float64
}

// definitions are by name and by shortcut.
func (c *ClusterCache) definitions() map[string]*definition {
	return c.complexes.get("the definitions of the complexes", func() (map[string]*definition, error) {
		complexes, err := qconf.Client{Env: c.Env}.Complexes(context.Background())
		all := map[string]*definition{}
		for _, row := range complexes.Rows {
			d := &definition{Complex: row}
			// A job that does not request a FORCED complex does not run at all.
			if site.PerOf(row) != "" && row.Requestable != "FORCED" {
				d.charged, _ = syntax.Number(row.Default)
			}
			all[row.Name], all[row.Shortcut] = d, d
		}
		return all, err
	})
}

// DefaultOf returns what Grid Engine charges a job for a consumable that it does not request.
// That is 0 if it has no default, or this host may not read it.
func (c *ClusterCache) DefaultOf(name string) float64 {
	if d := c.definitions()[name]; d != nil {
		return d.charged
	}
	return 0
}

// Definition is zero if there is no such complex, or this host may not read it.
func (c *ClusterCache) Definition(name string) qconf.Complex {
	if d := c.definitions()[name]; d != nil {
		return d.Complex
	}
	return qconf.Complex{}
}

// Rules returns those of the parallel environments, or nil if this host may not read them.
func (c *ClusterCache) Rules() AllocationRules {
	return c.rules.get("the parallel environments", func() (AllocationRules, error) {
		environments, err := cluster.Client{Client: qconf.Client{Env: c.Env}}.All(context.Background(), "-sp", "pe_name")
		rules := AllocationRules{}
		for _, environment := range environments {
			rules[environment.Get("pe_name")] = cluster.AllocationRuleOf(environment)
		}
		return rules, err
	})
}

// Queues returns the cluster queues, or nil if this host may not read them.
func (c *ClusterCache) Queues() []Queue {
	return c.queues.get("the types of the queues", func() ([]Queue, error) {
		queues, err := cluster.Client{Client: qconf.Client{Env: c.Env}}.All(context.Background(), "-sq", "qname")
		return QueuesOf(queues), err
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
	reading wait.Background
	readAt  time.Time
	logOnce sync.Once
}

func (c *cached[Value]) get(what string, read func() (Value, error)) (value Value) {
	if time.Since(c.readAt) > cacheLifetime && !c.reading.Running() {
		c.readAt = time.Now()
		c.reading.Start(readTimeout, func() { // qmaster may itself be waiting for this JSV
			if fresh, err := read(); err == nil {
				c.value.Store(&fresh)
			} else {
				c.logOnce.Do(func() { syslog.Printf("the policy cannot take %s into account: %v", what, err) })
			}
		})
	}
	if last := c.value.Load(); last != nil {
		return *last
	}
	return value
}
