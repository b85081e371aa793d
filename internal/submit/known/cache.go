package known

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/wait"
)

const (
	// lifetime is the age at which a reading is replaced, while jobs go on with it.
	lifetime = 30 * time.Second
	// patience bounds a job's wait for one reading. Two of them keep within the 10 s that qmaster gives
	// a JSV. qconf may itself be waiting for the thread of qmaster that waits for the job.
	patience = 2 * time.Second
)

// Cache has the last reading of the cluster that succeeded. It is for one caller at a time.
type Cache struct {
	// Read returns the configuration, as the function Read does.
	Read func() (cluster.State, error)
	Log  func(message string)

	last    atomic.Pointer[reading]
	reading wait.Background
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
	if s != c.triedFor {
		c.start(s, patience)
	} else if time.Since(c.triedAt) > lifetime {
		c.start(s, 0)
	}
	return c.Since(s, time.Time{})
}

// Since returns the cluster as it has been read after a moment, or nil if that cannot be had in time.
func (c *Cache) Since(s *site.Site, moment time.Time) *model.Cluster {
	if c.triedAt.Before(moment) {
		c.start(s, patience)
	}
	if last := c.last.Load(); last != nil && last.site == s && !last.began.Before(moment) {
		return last.cluster
	}
	return nil
}

func (c *Cache) start(s *site.Site, timeout time.Duration) {
	if c.reading.Running() {
		return
	}
	began := time.Now()
	c.triedAt, c.triedFor = began, s
	c.reading.Start(timeout, func() {
		idle, err := c.readIdle(s)
		if err == nil {
			c.last.Store(&reading{idle, s, began})
		} else if !c.failing {
			c.Log("jobs are not checked against the cluster's cards: " + err.Error())
		}
		c.failing = err != nil
	})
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
