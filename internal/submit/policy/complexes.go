package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/syslog"
	"gpusensor/qconf"
)

// DefaultCache knows what Grid Engine charges a job for a consumable that it does not request.
type DefaultCache struct {
	Env cell.Env

	defaults atomic.Pointer[map[string]float64]
	reading  atomic.Bool
	readAt   time.Time
	logOnce  sync.Once
}

const (
	// defaultsLifetime is how long a change of the complexes can go unnoticed.
	defaultsLifetime = 10 * time.Second
	// defaultsTimeout keeps well within the 10 s that qmaster gives a JSV.
	defaultsTimeout = 2 * time.Second
)

// Of returns the complex's default, or 0 if it has none or this host may not read it.
func (c *DefaultCache) Of(name string) float64 {
	if time.Since(c.readAt) > defaultsLifetime && c.reading.CompareAndSwap(false, true) {
		c.readAt = time.Now()
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer c.reading.Store(false)
			c.refresh()
		}()
		select {
		case <-done:
		case <-time.After(defaultsTimeout): // qmaster may itself be waiting for this JSV
		}
	}
	if defaults := c.defaults.Load(); defaults != nil {
		return (*defaults)[name]
	}
	return 0
}

func (c *DefaultCache) refresh() {
	complexes, err := qconf.Client{Env: c.Env}.Complexes(context.Background())
	if err != nil {
		c.logOnce.Do(func() { syslog.Printf("the policy cannot take the complexes' own defaults into account: %v", err) })
		return
	}
	defaults := map[string]float64{}
	for _, row := range complexes.Rows {
		// A job that does not request a FORCED complex does not run at all.
		if amount, _ := syntax.Number(row.Default); site.PerOf(row) != "" && row.Requestable != "FORCED" {
			defaults[row.Name] = amount
		}
	}
	c.defaults.Store(&defaults)
}
