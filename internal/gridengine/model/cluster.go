// Package model has the one value that every head-node command reads: the [Cluster] at one moment.
//
// A [Reader] fills in the parts that a command asks for. After that, only its [Qmaster] runs a program.
//
// What there is to hand out comes in four steps. A [site.Offer] is one host's GPUs, and a [qstat.Supply] adds its other
// values and its queue instances. A [Pool] is one limit on one consumable, and a [Stock] all its pools in the cluster.
package model

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/once"
)

// Cluster is a cell at one moment. A part that was not among the [Parts] is zero.
// It may be copied, and read concurrently.
type Cluster struct {
	// State is the configuration, as qconf shows it.
	cluster.State
	// Site is the stored one, with its counts as they are charged now.
	Site site.Site
	Now  time.Time

	Jobs []qstat.Row
	// Supplies are the hosts and their queue instances as the scheduler sees them.
	Supplies     []qstat.Supply
	Reservations []qstat.Reservation

	// Examined are the waiting jobs that [Parts.Examine] chose and that still exist, in its order.
	Examined []qstat.Submission
	// Requested names the complexes whose values have been read for those jobs.
	Requested []string
	Scheduler qstat.Scheduler
	// QuotaUses are by the owners of those jobs.
	QuotaUses map[string][]qstat.QuotaUse

	Qmaster Qmaster
	// Faults has what went wrong without ending the reading, and what goes wrong with the Qmaster later.
	Faults *Faults

	// holders and quotaPools are by host.
	holders    map[string][]Holder
	quotaPools map[string][]site.QuotaPool
	stocks     *once.Map[Consumable, *Stock]
	loadValues *once.Map[string, bool]
}

// Indexed returns the cluster with what follows from its jobs and supplies. A Reader does that
// itself; a cluster that is written by hand needs it.
func (c Cluster) Indexed() Cluster {
	c.Faults, c.stocks = cmp.Or(c.Faults, new(Faults)), new(once.Map[Consumable, *Stock])
	c.loadValues = new(once.Map[string, bool])
	c.uncoverModels()
	c.holders, c.quotaPools = c.findHolders(), c.findQuotaPools()
	return c
}

// uncoverModels gives each model's queue its own values where it is hidden, or a sensor's first
// reports hide them. Those soon go, and are no reason for a job never to start. On a host that
// lacks the site file they stay.
func (c *Cluster) uncoverModels() {
	for _, host := range c.Supplies {
		if host.Digest != c.Site.Digest || host.Layout.Models == nil {
			continue
		}
		for _, instance := range host.Instances {
			model, _ := host.Layout.ModelIn(instance.Queue)
			for _, own := range model.Kind.Values() {
				if instance.Hidden || instance.Values[own.Name].Source == qstat.Load {
					instance.Values[own.Name] = qstat.NewValue(own.Value, qstat.OfQueue, qstat.Fixed)
				}
			}
		}
	}
}

// findQuotaPools returns what setup's quota limits on each host.
func (c *Cluster) findQuotaPools() map[string][]site.QuotaPool {
	covered, pools := map[string]bool{}, map[string][]site.QuotaPool{}
	for _, name := range c.Site.QuotaHosts {
		covered[name] = true
	}
	for _, host := range c.Supplies {
		// HasQuota also knows a name without its domain, but searches for it.
		if covered[host.Host] || host.Values[attribute.Cards.Name].Amount > 0 && c.Site.HasQuota(host.Host) {
			pools[host.Host] = c.Site.Pools(host.Layout)
		}
	}
	return pools
}

// HasLoadValue reports whether some host has only a load value for a complex.
func (c *Cluster) HasLoadValue(name string) bool {
	return c.loadValues.Get(name, func() bool {
		hasOnlyLoad := func(host qstat.Supply) bool { return host.Values[name].Source == qstat.Load }
		return slices.ContainsFunc(c.Supplies, hasOnlyLoad)
	})
}

// QueueInstances returns those of all Supplies, each with its state.
func (c *Cluster) QueueInstances() (instances []qstat.QueueInstance) {
	for _, host := range c.Supplies {
		instances = append(instances, host.Instances...)
	}
	return instances
}

// ReservationOn returns one that has, or will have, a part of the host; or nil.
func (c *Cluster) ReservationOn(host string) *qstat.Reservation {
	return c.firstReservation(func(r qstat.Reservation) bool { return slices.Contains(r.Hosts, host) })
}

// ReservationInForceOn returns one that has a part of the host at this moment, or nil.
func (c *Cluster) ReservationInForceOn(host string) *qstat.Reservation {
	return c.firstReservation(func(r qstat.Reservation) bool {
		return slices.Contains(r.Hosts, host) && !r.Start.After(c.Now)
	})
}

func (c *Cluster) firstReservation(passes func(qstat.Reservation) bool) *qstat.Reservation {
	if i := slices.IndexFunc(c.Reservations, passes); i >= 0 {
		return &c.Reservations[i]
	}
	return nil
}
