package known

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
)

const (
	// lifetime is the age at which a reading is replaced, while jobs go on with it.
	lifetime = 30 * time.Second
	// patience bounds a job's wait for the cluster, of the 10 s that qmaster gives a JSV. qconf may itself
	// be waiting for the thread of qmaster that waits for the job.
	patience = 3 * time.Second
)

// Cache has the last reading of the cluster that succeeded. It is for one caller at a time.
type Cache struct {
	// Read returns the configuration, as the function Read does.
	Read func() (cluster.State, error)
	Log  func(message string)

	last atomic.Pointer[reading]
	// done is closed when the last attempt has ended.
	done chan struct{}
	// triedAt is when the last attempt began, and triedFor the site that it was for.
	triedAt  time.Time
	triedFor *site.Site
	failing  bool
}

type reading struct {
	cluster *model.Cluster
	site    *site.Site
	began   time.Time
}

// Get returns the cluster, or nil if it is not known. It waits only the first time that it is given a site.
// The cluster must not be changed, and is the same pointer until it is read again.
func (c *Cache) Get(s *site.Site) *model.Cluster {
	switch now := time.Now(); {
	case c.isReading():
	case s != c.triedFor:
		return c.Since(s, now)
	case now.Sub(c.triedAt) > lifetime:
		c.start(s)
	}
	return c.lastSince(s, time.Time{})
}

// Since returns the cluster as it has been read after a moment, or nil if that cannot be had in time.
func (c *Cache) Since(s *site.Site, moment time.Time) *model.Cluster {
	timeout := time.After(time.Until(moment.Add(patience)))
	for c.isReading() || c.triedAt.Before(moment) {
		if !c.isReading() && c.triedAt.Before(moment) {
			c.start(s)
		}
		select {
		case <-c.done:
		case <-timeout:
			c.Log("a job is not checked against the cluster's cards, since qconf is slow")
			return nil
		}
	}
	return c.lastSince(s, moment)
}

func (c *Cache) lastSince(s *site.Site, moment time.Time) *model.Cluster {
	if last := c.last.Load(); last != nil && last.site == s && !last.began.Before(moment) {
		return last.cluster
	}
	return nil
}

func (c *Cache) isReading() bool {
	select {
	case <-c.done:
		return false
	default:
		return c.done != nil
	}
}

func (c *Cache) start(s *site.Site) {
	began, done := time.Now(), make(chan struct{})
	c.triedAt, c.triedFor, c.done = began, s, done
	go func() {
		defer close(done)
		idle, err := c.readIdle(s)
		if err == nil {
			c.last.Store(&reading{idle, s, began})
		} else if !c.failing {
			c.Log("jobs are not checked against the cluster's cards: " + err.Error())
		}
		c.failing = err != nil
	}()
}

func (c *Cache) readIdle(s *site.Site) (_ *model.Cluster, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	state, err := c.Read()
	if err != nil {
		return nil, err
	}
	return Idle(state, *s), nil
}

// Read returns the complexes, the hosts with their queue instances and the parallel environments.
// It makes one call after another, to take no more than one of qmaster's threads.
func Read(ctx context.Context, client cluster.Client) (s cluster.State, err error) {
	if s.Complexes, err = client.Complexes(ctx); err != nil {
		return s, err
	}
	if s.Hosts, err = client.AllHosts(ctx); err != nil {
		return s, err
	}
	if s.GlobalHost, err = client.GlobalHost(ctx); err != nil {
		return s, err
	}
	if s.Instances, err = client.Instances(ctx, "*@*"); err != nil {
		return s, err
	}
	s.Environments, err = client.All(ctx, "-sp", "pe_name")
	s.JoinInstances()
	return s, err
}
