// Package fit says whether a job fits a cluster: now, later or never, and for which cause.
//
// The job's request is narrowed down over the queue instances, one [Condition] at a time, and the condition
// that leaves no room is the cause. The package puts nothing into words, and asks only the cluster's Qmaster.
package fit

import (
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
)

// Fit is one request laid over the cluster.
type Fit struct {
	cluster *model.Cluster
	qstat.Submission
	PE qstat.Environment
	// rule is that of the PE, or else what trials show of it.
	rule      cluster.AllocationRule
	Resources []*Resource
	Instances []*Instance
	Limits    []*Limit
}

// Instance is a queue instance, with the limits that the request would draw on there.
type Instance struct {
	Supply *qstat.Supply
	*qstat.QueueInstance
	limits []*Limit
	// barsMaster says that a condition in force keeps the job's master task out.
	barsMaster bool
}

// Value returns a complex's. Where the instance is not listed, only the host's is known.
func (s *Instance) Value(name string) (qstat.Value, bool) {
	if value, found := s.Values[name]; found {
		return value, true
	}
	value, found := s.Supply.Values[name]
	return value, found
}

// Limit is a pool, or a quota of the site's, that the request would draw on.
type Limit struct {
	model.Pool
	Resource *Resource
	// Quota is nil unless it is a rule of the site's.
	Quota *qstat.QuotaUse
	// IfItApplies has the figures of a quota that may not cover the user.
	// Until that is settled, this limit bounds nothing.
	IfItApplies *Limit
	// Left is the amount that is in force, and taken what a placement has used of that.
	Left, taken float64
}

// New lays a job over the cluster. withDefaults are its items with the defaults of consumables.
func New(c *model.Cluster, submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	return instancesFor(c, submission, withDefaults).withLimits()
}

// Quick is for a request of which only the room matters, and not the reason. It leaves out
// the instances that do not match before it works out any limits.
func Quick(c *model.Cluster, submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	f := instancesFor(c, submission, withDefaults)
	for _, r := range f.Resources {
		if !r.IsConsumable() {
			matches := f.matcher(r, ForGood)
			f.Instances = slices.DeleteFunc(f.Instances, func(s *Instance) bool { return !matches(s) })
		}
	}
	return f.withLimits()
}

func instancesFor(c *model.Cluster, submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	f := &Fit{cluster: c, Submission: submission, Resources: resourcesOf(c.Site, submission, withDefaults)}
	if submission.Environment != "" {
		f.PE = c.Qmaster.Environment(submission.Environment)
	}
	asksForShare := f.AsksForShare()
	for i := range c.Supplies {
		host := &c.Supplies[i]
		for j := range host.Instances {
			instance := &host.Instances[j]
			if asksForShare || !host.Layout.SharesThrough(instance.Queue) {
				limits := make([]*Limit, 0, len(f.Resources)+1)
				f.Instances = append(f.Instances, &Instance{Supply: host, QueueInstance: instance, limits: limits})
			}
		}
	}
	if f.rule = f.PE.Rule; f.FewestSlots > 1 && f.rule == "" {
		f.rule = c.Qmaster.TriedRule(f.Environment, f.FewestSlots)
	}
	return f
}

func (f *Fit) withLimits() *Fit {
	for _, r := range f.Resources {
		if r.IsConsumable() {
			stock := f.cluster.Stock(model.Consumable{Name: r.Name, Per: r.Per})
			f.addPools(r, stock)
			f.addQuotas(r, stock)
		}
	}
	return f
}

// GPUs returns the first of the site's counts that the job takes, or nil.
func (f *Fit) GPUs() *Resource {
	if i := slices.IndexFunc(f.Resources, (*Resource).IsGPUs); i >= 0 {
		return f.Resources[i]
	}
	return nil
}

// Draw returns the least that so many of the job's slots take of a limit. Of a count for each host, the scheduler
// compares only one host's amount with a quota or a global capacity.
func (l *Limit) Draw(slots int) float64 {
	if l.Each {
		return l.Resource.Amount
	}
	least, _ := l.Resource.Demand().Total(slots, "")
	return least
}

// AsksForShare reports whether the job needs a share of a card.
func (f *Fit) AsksForShare() bool {
	return slices.ContainsFunc(f.Resources, func(r *Resource) bool { return r.Count.Share })
}

func (f *Fit) add(l *Limit, instances ...*Instance) {
	f.Limits = append(f.Limits, l)
	for _, s := range instances {
		s.limits = append(s.limits, l)
	}
}

// byHost returns the instances of one host after another.
func byHost(instances []*Instance) func(yield func([]*Instance) bool) {
	return func(yield func([]*Instance) bool) {
		for rest := instances; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Supply == rest[0].Supply {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (f *Fit) addPools(r *Resource, stock *model.Stock) {
	hasGlobal := false
	var covered []*Instance
	for instances := range byHost(f.Instances) {
		pools := stock.Pools(instances[0].Host)
		for _, pool := range pools {
			if pool.Global {
				if !hasGlobal {
					f.add(&Limit{Pool: *pool, Resource: r}, f.Instances...)
				}
				hasGlobal = true
				continue
			}
			isOutside := func(s *Instance) bool { return !pool.Covers(s.Queue) }
			if covered = slices.DeleteFunc(append(covered[:0], instances...), isOutside); len(covered) > 0 {
				f.add(&Limit{Pool: *pool, Resource: r}, covered...)
			}
		}
		for _, s := range instances {
			_, hasValue := s.Value(r.Name)
			isCapacity := func(p *model.Pool) bool { return !p.OfSensor && p.Covers(s.Queue) }
			switch most, isLimited := s.Limit(r.Name); {
			case r.Implicit:
			case isLimited:
				f.add(&Limit{Pool: model.Pool{Size: most, InService: most, Free: most, Each: true}, Resource: r}, s)
			case !hasValue && !s.Hidden && !slices.ContainsFunc(pools, isCapacity):
				f.add(&Limit{Resource: r}, s) // it has none
			}
		}
	}
}
