package known

import (
	"context"
	"fmt"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/wait"
	"gpusensor/qconf"
)

const (
	// lifetime is the age at which a reading is replaced, while jobs go on with it.
	lifetime = 30 * time.Second
	// recent is the age up to which a reading, or its failure, holds for a job that is like an earlier one.
	recent = time.Second
	// patience bounds a job's wait, of the 10 s that qmaster gives a JSV.
	patience = 3 * time.Second
	// patienceOutOfTurn is for a job that has no reading to go by, while another JSV waits too.
	patienceOutOfTurn = time.Second / 2
)

// Cache has the last reading of the cluster, and replaces it in the background. It is for one caller at a time.
//
// Each of qmaster's few threads has a JSV, and answers no qconf while it waits for that. So only one JSV
// at a time waits for a reading, and one that has waited in vain does not wait again for a lifetime.
type Cache struct {
	Source Source
	// TakeTurn reports false while another JSV of the cell has the turn to wait.
	TakeTurn func() (release func(), taken bool)
	Log      func(message string)

	site        *site.Site
	definitions definitions
	// cluster is nil if the last reading has failed, or is from before a Reset.
	cluster *model.Cluster
	// readAt is when the last reading ended, and underWay the next, or nil.
	readAt   time.Time
	underWay *reading
	failing  bool

	// arrived and atClient are of the job at hand.
	arrived      time.Time
	atClient     bool
	noWaitBefore time.Time
}

// reading has its definitions once defined is closed, and the rest once done is.
type reading struct {
	defined, done chan struct{}
	cancel        func()
	definitions   definitions
	cluster       *model.Cluster
	err           error
	ended         time.Time
	// awaitedOutOfTurn belongs to the Cache.
	awaitedOutOfTurn bool
}

// Reset says that setup may have changed the cluster. The site is nil where there is none.
func (c *Cache) Reset(s *site.Site) {
	if c.underWay != nil {
		c.underWay.cancel()
	}
	c.site, c.cluster, c.underWay, c.readAt, c.noWaitBefore = s, nil, nil, time.Time{}, time.Time{}
}

// Arrive begins a job. A server JSV reads the cluster at its first, to have it for those that need it.
func (c *Cache) Arrive(atClient bool) {
	c.arrived, c.atClient = time.Now(), atClient
	if c.collect(); c.readAt.IsZero() && c.site != nil && !atClient {
		c.renewAfter(0)
	}
}

// Cluster returns the [Idle] cluster, or nil if that is not known. It waits only if there is no reading.
// The cluster must not be changed, and is the same pointer until it is read again.
func (c *Cache) Cluster() *model.Cluster {
	if c.cluster == nil {
		return c.Recent()
	}
	c.renewAfter(lifetime)
	return c.cluster
}

// Fresh is Cluster for a job that would be refused: a host may just have been added. Where the job
// cannot wait, it gets the last reading, and the next jobs get the new one.
func (c *Cache) Fresh() *model.Cluster { return c.noOlderThan(0) }

// Recent is Fresh for a job that repeats a mistake, as one of a loop does.
func (c *Cache) Recent() *model.Cluster { return c.noOlderThan(recent) }

// Current is Cluster for a choice that an old reading would spoil. It waits only where jobs have not
// kept the reading up to date, and is nil if no new one comes.
func (c *Cache) Current() *model.Cluster {
	if c.isOld() {
		c.noOlderThan(lifetime)
	}
	if c.isOld() {
		return nil
	}
	return c.cluster
}

func (c *Cache) isOld() bool { return c.arrived.Sub(c.readAt) > 2*lifetime }

func (c *Cache) noOlderThan(age time.Duration) *model.Cluster {
	if c.renewAfter(age); c.underWay != nil {
		c.await(c.underWay.done, c.cluster != nil)
	}
	return c.cluster
}

// defined waits only where jobs have not kept the reading up to date.
func (c *Cache) defined() *definitions {
	if c.renewAfter(lifetime); c.underWay != nil && c.isOld() {
		c.await(c.underWay.defined, !c.readAt.IsZero())
	}
	return &c.definitions
}

// DefaultOf returns what Grid Engine charges a job for a consumable that it does not request.
// That is 0 if it has no default, or this host may not read it.
func (c *Cache) DefaultOf(name string) float64 {
	if d := c.defined().complexes[name]; d != nil {
		return d.charged
	}
	return 0
}

// Definition is zero if there is no such complex, or this host may not read it.
func (c *Cache) Definition(name string) qconf.Complex {
	if d := c.defined().complexes[name]; d != nil {
		return d.Complex
	}
	return qconf.Complex{}
}

// LacksComplexes reports whether they have never been read.
func (c *Cache) LacksComplexes() bool { return c.defined().complexes == nil }

// Rules returns those of the parallel environments, or nil if this host may not read them.
func (c *Cache) Rules() cluster.AllocationRules { return c.defined().rules }

// Queues returns the cluster queues, or nil if this host may not read them.
func (c *Cache) Queues() []policy.Queue { return c.defined().queues }

func (c *Cache) renewAfter(age time.Duration) {
	if c.underWay == nil && c.arrived.Sub(c.readAt) > age {
		ctx, cancel := context.WithCancel(context.Background())
		c.underWay = &reading{defined: make(chan struct{}), done: make(chan struct{}), cancel: cancel}
		go c.underWay.run(ctx, c.Source, c.site)
	}
}

func (c *Cache) await(part <-chan struct{}, canDoWithout bool) {
	defer c.collect()
	if isClosed(part) || c.arrived.Before(c.noWaitBefore) {
		return
	}
	if !c.atClient { // which holds up none of qmaster's threads
		release, taken := c.TakeTurn()
		if !taken {
			if r := c.underWay; !canDoWithout && !r.awaitedOutOfTurn {
				r.awaitedOutOfTurn = true
				c.closesWithin(part, patienceOutOfTurn)
			}
			return
		}
		defer release()
	}
	if !c.closesWithin(part, patience) {
		c.noWaitBefore = time.Now().Add(lifetime)
	}
}

// closesWithin counts from the job's arrival.
func (c *Cache) closesWithin(part <-chan struct{}, limit time.Duration) bool {
	select {
	case <-part:
		return true
	case <-time.After(time.Until(c.arrived.Add(limit))):
		c.Log("qconf is slow or qmaster busy, so jobs do not wait for the cluster to be read")
		return false
	}
}

// collect takes over what the reading that is under way has found.
func (c *Cache) collect() {
	r := c.underWay
	if r == nil {
		return
	}
	isDone := isClosed(r.done)
	if isClosed(r.defined) {
		c.definitions.update(r.definitions)
	}
	if !isDone {
		return
	}
	if r.err != nil && !c.failing {
		c.Log("jobs are judged without the cluster's configuration: " + r.err.Error())
	}
	c.cluster, c.readAt, c.failing, c.underWay = r.cluster, r.ended, r.err != nil, nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (r *reading) run(ctx context.Context, source Source, s *site.Site) {
	defer func() {
		if cause := recover(); cause != nil {
			r.err = fmt.Errorf("%v", cause)
		}
		if !isClosed(r.defined) {
			close(r.defined)
		}
		r.cancel()
		r.ended = time.Now()
		close(r.done)
	}()
	var state cluster.State
	r.err = source.Definitions(ctx, &state)
	r.definitions = definitionsOf(state)
	close(r.defined)
	if r.err != nil || s == nil {
		return
	}
	var closed qstat.Selection
	r.err = wait.All(
		func() error { return source.Hosts(ctx, &state) },
		func() (err error) { closed, err = source.Closed(ctx); return err },
	)
	if r.err == nil {
		r.cluster = model.Idle(state, *s, closed)
	}
}
