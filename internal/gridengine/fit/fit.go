// Package fit says whether a job fits a cluster: now, later or never, and for which cause.
//
// The job's request is narrowed down over the queue instances, one [Stage] at a time, and the stage
// that leaves no room is the cause. The package runs no program, and puts nothing into words.
package fit

import (
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// Fit is one request laid over the cluster.
type Fit struct {
	cluster *Cluster
	qstat.Submission
	PE        qstat.Environment
	spreads   bool
	Resources []*Resource
	Instances []*Instance
	Limits    []*Limit
}

// Instance is a queue instance, with the limits that the request would draw on there.
type Instance struct {
	Supply *qstat.Supply
	*qstat.QueueInstance
	limits []*Limit
	// barsMaster says that a stage in force keeps the job's master task out.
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

// Limit is an amount of one resource that some instances share.
type Limit struct {
	Resource *Resource
	// Size is all there is, sound what is in service, and Free what no job has.
	Size, sound, Free float64
	// doubtful is how much of what jobs have may be out of service once they end.
	doubtful float64
	// Each says that a request is only compared with it, and takes nothing from it.
	Each bool
	// Global says that it is not one host's, and Quota that it is a rule of the site's.
	Global   bool
	Quota    *qstat.QuotaUse
	Holdings []Holding
	// IfItApplies has the figures of a quota that may not cover the user. Until that is settled, this limit bounds nothing.
	IfItApplies *Limit

	// Left is the amount that is in force, and taken what a placement has used of that.
	Left, taken float64
}

// Holding is what a running job has of a limit.
type Holding struct {
	*Holder
	amount float64
}

// Unlimited is the amount of a limit that bounds nothing.
var Unlimited = math.Inf(1)

// Fit lays a job over the cluster. withDefaults are its items with the defaults of consumables.
func (c *Cluster) Fit(submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	return c.instancesFor(submission, withDefaults).withLimits()
}

// QuickFit is for a request of which only the room matters, and not the reason. It leaves out
// the instances that do not match before it works out any limits.
func (c *Cluster) QuickFit(submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	f := c.instancesFor(submission, withDefaults)
	for _, r := range f.Resources {
		if !r.IsConsumable() {
			matches := f.matcher(r, ForGood)
			f.Instances = slices.DeleteFunc(f.Instances, func(s *Instance) bool { return !matches(s) })
		}
	}
	return f.withLimits()
}

func (c *Cluster) instancesFor(submission qstat.Submission, withDefaults []qstat.Item) *Fit {
	f := &Fit{cluster: c, Submission: submission, Resources: resourcesOf(c.Site, submission, withDefaults)}
	if submission.Environment != "" {
		f.PE = c.Qmaster.Environment(submission.Environment)
	}
	asksForShare := f.AsksForShare()
	for i := range c.Hosts {
		host := &c.Hosts[i]
		for j := range host.Instances {
			instance := &host.Instances[j]
			if asksForShare || !c.Site.Layouts[host.Host].SharesThrough(instance.Queue) {
				f.Instances = append(f.Instances, &Instance{Supply: host, QueueInstance: instance, limits: make([]*Limit, 0, len(f.Resources)+1)})
			}
		}
	}
	if f.FewestSlots > 1 && f.PE.Rule == "" {
		f.spreads = c.Qmaster.Spreads(f.Environment)
	}
	return f
}

func (f *Fit) withLimits() *Fit {
	for _, r := range f.Resources {
		if r.IsConsumable() {
			f.addLimits(r)
			f.addQuotas(r)
		}
	}
	return f
}

// AsksForShare reports whether the job needs a share of a card.
func (f *Fit) AsksForShare() bool {
	return slices.ContainsFunc(f.Resources, func(r *Resource) bool { return r.Count.Share })
}

func (f *Fit) add(l *Limit, instances ...*Instance) {
	if l == nil {
		return
	}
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

func (f *Fit) addLimits(r *Resource) {
	var global *Limit
	for instances := range byHost(f.Instances) {
		host := instances[0].Supply
		ofHost, hostHasIt := host.Values[r.Name]
		switch {
		case !hostHasIt:
		case ofHost.Level != qstat.OfCluster:
			f.add(f.hostLimit(r, host, "", ofHost), instances...)
		case global == nil:
			global = f.globalLimit(r, ofHost)
			f.add(global, f.Instances...)
		}
		for _, s := range instances {
			value, found := s.Values[r.Name]
			capacity, isLaidOut := f.cluster.Site.CapacityIn(host.Layout, s.Queue, r.Name)
			switch {
			case r.IsSlots():
				size := float64(s.Slots)
				f.add(&Limit{Resource: r, Size: size, sound: size, Free: size - float64(s.Used), Holdings: f.holdingsOf(r, host.Host, s.Queue)}, s)
			case found && value.Level == qstat.OfQueue:
				f.add(f.hostLimit(r, host, s.Queue, value), s)
			case isLaidOut:
				f.add(f.layoutLimit(r, s, capacity), s)
			case !found && !hostHasIt && !r.Implicit && !s.Hidden:
				f.add(&Limit{Resource: r}, s)
			}
		}
		f.addServiceLimits(r, instances)
	}
}

// holdingsOf returns who has the resource on a host, or in one of its queues.
func (f *Fit) holdingsOf(r *Resource, host, queue string) []Holding {
	if r.holdings == nil {
		r.holdings = f.cluster.holdings.Get([2]string{r.Name, string(r.Per)}, func() map[place][]Holding { return f.cluster.findHoldings(r) })
	}
	return r.holdings[place{host, queue}]
}

// place is a host, or one of its queues.
type place struct{ host, queue string }

func (c *Cluster) findHoldings(r *Resource) map[place][]Holding {
	holdings := map[place][]Holding{}
	for host, holders := range c.holders {
		for i := range holders {
			h := &holders[i]
			amount := h.amountOf(r)
			if amount <= 0 {
				continue
			}
			holdings[place{host, ""}] = append(holdings[place{host, ""}], Holding{h, amount})
			for queue, slots := range h.Place.Queues {
				holdings[place{host, queue}] = append(holdings[place{host, queue}], Holding{h, amount * float64(slots) / float64(h.Place.Slots)})
			}
		}
	}
	return holdings
}

func (h *Holder) amountOf(r *Resource) float64 {
	amount, _ := qstat.Amount(h.Row.Requested(r.Name))
	switch {
	case r.IsGPUs():
		return h.Charged.Amounts[r.Name]
	case r.IsSlots():
		return float64(h.Place.Slots)
	case r.Per == site.PerSlot:
		return amount * float64(h.Place.Slots)
	case r.Per == site.PerJob && !h.Place.Master:
		return 0
	}
	return amount
}

func sum(holdings []Holding) (total float64) {
	for _, h := range holdings {
		total += h.amount
	}
	return total
}

// hostLimit works out the size from what is free and what jobs hold, since only qconf shows it.
func (f *Fit) hostLimit(r *Resource, host *qstat.Supply, queue string, value qstat.Value) *Limit {
	free := value.Amount
	l := &Limit{Resource: r, Size: free, sound: free, Free: free, Each: value.Source == qstat.Fixed}
	switch {
	case l.Each:
		return l
	case value.Source == qstat.Load && !r.IsGPUs():
		l.Size, l.sound = Unlimited, Unlimited
		return l
	}
	l.Holdings = f.holdingsOf(r, host.Host, queue)
	l.Size = free + sum(l.Holdings)
	l.sound = l.Size
	_, isReserved := f.cluster.ReservationOn(host.Host, true)
	if isReserved || value.Source == qstat.Load {
		l.Size = Unlimited
		if r.IsGPUs() && r.Count.IsWhole() && host.Cards > 0 {
			l.Size = max(l.sound, float64(host.Cards))
		}
	}
	if isReserved {
		l.sound = l.Size
	}
	if r.IsGPUs() {
		f.allowForBadCards(l, host)
	}
	return l
}

// layoutLimit is for the capacity that setup has given the queue of a model or a shared card. No
// listing shows that while the host has less free.
func (f *Fit) layoutLimit(r *Resource, s *Instance, capacity float64) *Limit {
	holdings := f.holdingsOf(r, s.Supply.Host, s.Queue)
	l := &Limit{Resource: r, Size: capacity, sound: capacity, Free: capacity - sum(holdings), Holdings: holdings}
	f.allowForBadCards(l, s.Supply)
	return l
}

func (f *Fit) globalLimit(r *Resource, value qstat.Value) *Limit {
	free := value.Amount
	l := &Limit{Resource: r, Size: Unlimited, sound: Unlimited, Free: free, Global: true}
	if value.Source == qstat.Load || f.cluster.Reservations != nil {
		return l
	}
	for host := range f.cluster.holders {
		l.Holdings = append(l.Holdings, f.holdingsOf(r, host, "")...)
	}
	l.Size = free + sum(l.Holdings)
	l.sound = l.Size
	return l
}

// addQuotas adds the site's rules that are in use; qquota shows no others.
func (f *Fit) addQuotas(r *Resource) {
	type ruled struct {
		set      string
		instance *Instance
	}
	decided := map[ruled]string{} // only the first rule of a set that matches applies
	for i := range f.cluster.Quotas[f.Owner] {
		rule := &f.cluster.Quotas[f.Owner][i]
		most, isAmount := qstat.Amount(rule.Limit.Most)
		if rule.Limit.Resource != r.Name || !isAmount || site.IsSetupsRule(rule.Rule) || !admits(rule.Projects, f.Project) ||
			!admits(rule.Environments, f.Environment) {
			continue
		}
		used, _ := qstat.Amount(rule.Limit.Used)
		l := &Limit{Resource: r, Size: most, sound: most, Free: most - used, Quota: rule, Global: true}
		set, _, _ := strings.Cut(rule.Rule, "/")
		var instances []*Instance
		for _, s := range f.Instances {
			if !f.covers(rule, s) {
				continue
			}
			if first := decided[ruled{set, s}]; first == "" || first == rule.Rule {
				decided[ruled{set, s}], instances = rule.Rule, append(instances, s)
				l.Holdings = append(l.Holdings, f.countedBy(rule, r, s)...)
			}
		}
		if !rule.SurelyCovers(f.Owner) {
			l = &Limit{Resource: r, Size: Unlimited, sound: Unlimited, Free: Unlimited, Quota: rule, Global: true, Holdings: l.Holdings, IfItApplies: l}
		}
		f.add(l, instances...)
	}
}

func (f *Fit) covers(rule *qstat.QuotaUse, s *Instance) bool {
	return admits(rule.Queues, s.Queue) && qstat.Admits(rule.Hosts, func(item string) bool {
		if strings.HasPrefix(item, "@") {
			return f.cluster.Qmaster.Select("-q", "*@"+item)[s.Name]
		}
		return syntax.MatchFold(item, s.Supply.Host)
	})
}

// countedBy returns the holdings at an instance that are sure to count against the rule.
func (f *Fit) countedBy(rule *qstat.QuotaUse, r *Resource, s *Instance) []Holding {
	if rule.Projects != nil { // a listing does not have a job's
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.holdingsOf(r, s.Supply.Host, s.Queue)), func(h Holding) bool {
		return h.Row.Owner != f.Owner || !admits(rule.Environments, h.Row.Environment)
	})
}

// admits reports whether a filter lets a name through. No item matches an empty one.
func admits(filter []string, name string) bool {
	return qstat.Admits(filter, func(item string) bool { return name != "" && syntax.Match(item, name) })
}
