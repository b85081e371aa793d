package fit

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/once"
)

// Cluster is what the scheduler goes by at one moment, as any user can read it. It is safe for
// concurrent use once Index has been called.
type Cluster struct {
	Site         site.Site
	Now          time.Time
	Hosts        []qstat.Supply
	Reservations []qstat.Reservation
	// Quotas are by user.
	Quotas  map[string][]qstat.QuotaUse
	Qmaster Qmaster

	holders  map[string][]Holder
	pools    map[string][]site.Pool
	holdings once.Map[[2]string, map[place][]Holding]
}

// Qmaster answers what no listing shows to a user.
type Qmaster interface {
	// Select is [qstat.Client.Select].
	Select(option, value string) qstat.Selection
	// Environment returns a parallel environment, which is zero if that cannot be read.
	Environment(name string) qstat.Environment
	// Spreads reports whether one that cannot be read is shown to take any number of slots from several hosts.
	Spreads(environment string) bool
}

// PoolValues returns the load values that setup's quota goes by, which the hosts must have too.
func PoolValues(s site.Site) (names []string) {
	for _, host := range s.QuotaHosts {
		for _, pool := range s.Pools(s.Layouts[host]) {
			names = append(names, pool.LoadValue)
		}
	}
	return names
}

// Index completes the cluster with what the jobs of a listing hold.
func (c *Cluster) Index(rows []qstat.Row) {
	c.pools = map[string][]site.Pool{}
	for _, host := range c.Site.QuotaHosts {
		c.pools[host] = c.Site.Pools(c.Site.Layouts[host])
	}
	c.uncoverModels()
	c.findHolders(rows)
}

// Holder is a running job's part on a host.
type Holder struct {
	qstat.Booking
	// End is when it reaches its run time limit; zero if it has none.
	End time.Time
}

// overdue is how long after its run time limit a job is still expected to end by it.
const overdue = 2 * time.Minute

// uncoverModels gives each model's queue its own values where it is hidden, or a sensor's first reports hide them.
// Those soon go, and are no reason for a job never to start. On a host that lacks the site file they stay.
func (c *Cluster) uncoverModels() {
	for _, host := range c.Hosts {
		if host.Digest != c.Site.Digest {
			continue
		}
		for _, instance := range host.Instances {
			model, _ := host.Layout.ModelIn(instance.Queue)
			for _, own := range model.Kind.Values() {
				if instance.Hidden || instance.Values[own.Name].Source == qstat.Load {
					amount, _ := qstat.Amount(own.Value)
					instance.Values[own.Name] = qstat.Value{Text: own.Value, Amount: amount, Level: qstat.OfQueue, Source: qstat.Fixed}
				}
			}
		}
	}
}

func (c *Cluster) findHolders(rows []qstat.Row) {
	limits := map[string]string{}
	for _, host := range c.Hosts {
		for _, instance := range host.Instances {
			limits[instance.Name] = instance.Values[qstat.RunTime].Text
		}
	}
	c.holders = map[string][]Holder{}
	for _, booking := range qstat.AllBookings(rows, c.Site) {
		h, row := Holder{Booking: booking}, booking.Row
		// A job keeps the limit that it asked for, even if its queue's has been lowered since.
		seconds, isLimited := qstat.Amount(cmp.Or(row.Requested(qstat.RunTime), limits[row.Queue+"@"+row.Host]))
		if !isLimited {
			seconds = math.Inf(1)
		}
		const years = 10 * 365 * 24 * 60 * 60
		if end := row.Started.Add(time.Duration(min(seconds, years)) * time.Second); seconds < years && c.Now.Sub(end) < overdue {
			h.End = end
		}
		c.holders[booking.Host] = append(c.holders[booking.Host], h)
	}
}

// ReservationOn returns one that has a part of the host, at this moment if inForce.
func (c *Cluster) ReservationOn(host string, inForce bool) (qstat.Reservation, bool) {
	for _, r := range c.Reservations {
		if slices.Contains(r.Hosts, host) && (!inForce || !r.Start.After(c.Now)) {
			return r, true
		}
	}
	return qstat.Reservation{}, false
}

// RunningTasks returns a holder for each running job or task that passes.
func (c *Cluster) RunningTasks(passes func(qstat.Row) bool) (tasks []Holder) {
	for _, holders := range c.holders {
		for _, h := range holders {
			if h.Place.Master && passes(h.Row) {
				tasks = append(tasks, h)
			}
		}
	}
	return tasks
}
