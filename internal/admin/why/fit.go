package why

import (
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// fit is one request laid over the cluster.
type fit struct {
	cluster *Cluster
	qstat.Submission
	environment qstat.Environment
	spreads     bool
	demands     []*demand
	seats       []*seat
	limits      []*limit
}

// seat is a queue instance, with the limits that the request would draw on there.
type seat struct {
	host *qstat.Supply
	*qstat.QueueInstance
	limits []*limit
	// barsMaster says that a stage in force keeps the job's master task out.
	barsMaster bool
}

// value returns a complex's. Where the instance is not listed, only the host's is known.
func (s *seat) value(name string) (qstat.Value, bool) {
	if value, found := s.Values[name]; found {
		return value, true
	}
	value, found := s.host.Values[name]
	return value, found
}

// limit is an amount of one resource that some seats share.
type limit struct {
	demand *demand
	// size is all there is, sound what is in service, and free what no job has.
	size, sound, free float64
	// doubtful is how much of what jobs have may be out of service once they end.
	doubtful float64
	// each says that a request is only compared with it, and takes nothing from it.
	each bool
	// global says that it is not one host's, and quota that it is a rule of the site's.
	global   bool
	quota    *qstat.QuotaUse
	holdings []holding
	// ifItApplies has the figures of a quota that may not cover the user. Until that is settled, this limit bounds nothing.
	ifItApplies *limit

	// left is the amount that is in force, and taken what a placement has used of that.
	left, taken float64
}

// holding is what a running job has of a limit.
type holding struct {
	*holder
	amount float64
}

var unlimited = math.Inf(1)

// newFit lays a job over the cluster. withDefaults are its items with the defaults of consumables.
func (c *Cluster) newFit(submission qstat.Submission, withDefaults []qstat.Item) *fit {
	return c.seatsFor(submission, withDefaults).withLimits()
}

// newQuickFit is for a request of which only the room matters, and not the reason. It leaves out
// the seats that do not match before it works out any limits.
func (c *Cluster) newQuickFit(submission qstat.Submission, withDefaults []qstat.Item) *fit {
	f := c.seatsFor(submission, withDefaults)
	for _, d := range f.demands {
		if !d.isConsumable() {
			matches := f.matcher(d, forGood)
			f.seats = slices.DeleteFunc(f.seats, func(s *seat) bool { return !matches(s) })
		}
	}
	return f.withLimits()
}

func (c *Cluster) seatsFor(submission qstat.Submission, withDefaults []qstat.Item) *fit {
	f := &fit{cluster: c, Submission: submission, demands: demandsOf(c.site, submission, withDefaults)}
	if submission.Environment != "" {
		f.environment = c.qmaster.Environment(submission.Environment)
	}
	asksForShare := f.asksForShare()
	for i := range c.hosts {
		host := &c.hosts[i]
		for j := range host.Instances {
			instance := &host.Instances[j]
			if asksForShare || !c.site.Layouts[host.Host].SharesThrough(instance.Queue) {
				f.seats = append(f.seats, &seat{host: host, QueueInstance: instance, limits: make([]*limit, 0, len(f.demands)+1)})
			}
		}
	}
	if f.FewestSlots > 1 && f.environment.Rule == "" {
		f.spreads = c.qmaster.Spreads(f.Environment)
	}
	return f
}

func (f *fit) withLimits() *fit {
	for _, d := range f.demands {
		if d.isConsumable() {
			f.addLimits(d)
			f.addQuotas(d)
		}
	}
	return f
}

func (f *fit) asksForShare() bool {
	return slices.ContainsFunc(f.demands, func(d *demand) bool { return d.count.Share })
}

func (f *fit) add(l *limit, seats ...*seat) {
	if l == nil {
		return
	}
	f.limits = append(f.limits, l)
	for _, s := range seats {
		s.limits = append(s.limits, l)
	}
}

// byHost returns the seats of one host after another.
func byHost(seats []*seat) func(yield func([]*seat) bool) {
	return func(yield func([]*seat) bool) {
		for rest := seats; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].host == rest[0].host {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (f *fit) addLimits(d *demand) {
	var global *limit
	for seats := range byHost(f.seats) {
		host := seats[0].host
		ofHost, hostHasIt := host.Values[d.Name]
		switch {
		case !hostHasIt:
		case ofHost.Level != qstat.OfCluster:
			f.add(f.hostLimit(d, host, "", ofHost), seats...)
		case global == nil:
			global = f.globalLimit(d, ofHost)
			f.add(global, f.seats...)
		}
		for _, s := range seats {
			value, found := s.Values[d.Name]
			capacity, isLaidOut := f.cluster.site.CapacityIn(host.Layout, s.Queue, d.Name)
			switch {
			case d.isSlots():
				size := float64(s.Slots)
				f.add(&limit{demand: d, size: size, sound: size, free: size - float64(s.Used), holdings: f.holdingsOf(d, host.Host, s.Queue)}, s)
			case found && value.Level == qstat.OfQueue:
				f.add(f.hostLimit(d, host, s.Queue, value), s)
			case isLaidOut:
				f.add(f.layoutLimit(d, s, capacity), s)
			case !found && !hostHasIt && !d.implicit && !s.Hidden:
				f.add(&limit{demand: d}, s)
			}
		}
		f.addServiceLimits(d, seats)
	}
}

// holdingsOf returns who has the resource on a host, or in one of its queues.
func (f *fit) holdingsOf(d *demand, host, queue string) []holding {
	if d.holdings == nil {
		d.holdings = f.cluster.holdings.Get([2]string{d.Name, string(d.Per)}, func() map[place][]holding { return f.cluster.findHoldings(d) })
	}
	return d.holdings[place{host, queue}]
}

// place is a host, or one of its queues.
type place struct{ host, queue string }

func (c *Cluster) findHoldings(d *demand) map[place][]holding {
	holdings := map[place][]holding{}
	for host, holders := range c.holders {
		for i := range holders {
			h := &holders[i]
			amount := h.amountOf(d)
			if amount <= 0 {
				continue
			}
			holdings[place{host, ""}] = append(holdings[place{host, ""}], holding{h, amount})
			for queue, slots := range h.Place.Queues {
				holdings[place{host, queue}] = append(holdings[place{host, queue}], holding{h, amount * float64(slots) / float64(h.Place.Slots)})
			}
		}
	}
	return holdings
}

func (h *holder) amountOf(d *demand) float64 {
	amount, _ := qstat.Amount(h.Row.Requested(d.Name))
	switch {
	case d.isGPUs():
		return h.Charged.Amounts[d.Name]
	case d.isSlots():
		return float64(h.Place.Slots)
	case d.Per == site.PerSlot:
		return amount * float64(h.Place.Slots)
	case d.Per == site.PerJob && !h.Place.Master:
		return 0
	}
	return amount
}

func sum(holdings []holding) (total float64) {
	for _, h := range holdings {
		total += h.amount
	}
	return total
}

// hostLimit works out the size from what is free and what jobs hold, since only qconf shows it.
func (f *fit) hostLimit(d *demand, host *qstat.Supply, queue string, value qstat.Value) *limit {
	free := value.Amount
	l := &limit{demand: d, size: free, sound: free, free: free, each: value.Source == qstat.Fixed}
	switch {
	case l.each:
		return l
	case value.Source == qstat.Load && !d.isGPUs():
		l.size, l.sound = unlimited, unlimited
		return l
	}
	l.holdings = f.holdingsOf(d, host.Host, queue)
	l.size = free + sum(l.holdings)
	l.sound = l.size
	_, isReserved := f.cluster.reservationOn(host.Host, true)
	if isReserved || value.Source == qstat.Load {
		l.size = unlimited
		if d.isGPUs() && d.count.IsWhole() && host.Cards > 0 {
			l.size = max(l.sound, float64(host.Cards))
		}
	}
	if isReserved {
		l.sound = l.size
	}
	if d.isGPUs() {
		f.allowForBadCards(l, host)
	}
	return l
}

// layoutLimit is for the capacity that setup has given the queue of a model or a shared card. No
// listing shows that while the host has less free.
func (f *fit) layoutLimit(d *demand, s *seat, capacity float64) *limit {
	holdings := f.holdingsOf(d, s.host.Host, s.Queue)
	l := &limit{demand: d, size: capacity, sound: capacity, free: capacity - sum(holdings), holdings: holdings}
	f.allowForBadCards(l, s.host)
	return l
}

func (f *fit) globalLimit(d *demand, value qstat.Value) *limit {
	free := value.Amount
	l := &limit{demand: d, size: unlimited, sound: unlimited, free: free, global: true}
	if value.Source == qstat.Load || f.cluster.reservations != nil {
		return l
	}
	for host := range f.cluster.holders {
		l.holdings = append(l.holdings, f.holdingsOf(d, host, "")...)
	}
	l.size = free + sum(l.holdings)
	l.sound = l.size
	return l
}

// addQuotas adds the site's rules that are in use; qquota shows no others.
func (f *fit) addQuotas(d *demand) {
	type ruled struct {
		set  string
		seat *seat
	}
	decided := map[ruled]string{} // only the first rule of a set that matches applies
	for i := range f.cluster.quotas[f.Owner] {
		rule := &f.cluster.quotas[f.Owner][i]
		most, isAmount := qstat.Amount(rule.Limit.Most)
		if rule.Limit.Resource != d.Name || !isAmount || site.IsSetupsRule(rule.Rule) || !admits(rule.Projects, f.Project) ||
			!admits(rule.Environments, f.Environment) {
			continue
		}
		used, _ := qstat.Amount(rule.Limit.Used)
		l := &limit{demand: d, size: most, sound: most, free: most - used, quota: rule, global: true}
		set, _, _ := strings.Cut(rule.Rule, "/")
		var seats []*seat
		for _, s := range f.seats {
			if !f.covers(rule, s) {
				continue
			}
			if first := decided[ruled{set, s}]; first == "" || first == rule.Rule {
				decided[ruled{set, s}], seats = rule.Rule, append(seats, s)
				l.holdings = append(l.holdings, f.countedBy(rule, d, s)...)
			}
		}
		if !rule.SurelyCovers(f.Owner) {
			l = &limit{demand: d, size: unlimited, sound: unlimited, free: unlimited, quota: rule, global: true, holdings: l.holdings, ifItApplies: l}
		}
		f.add(l, seats...)
	}
}

func (f *fit) covers(rule *qstat.QuotaUse, s *seat) bool {
	return admits(rule.Queues, s.Queue) && qstat.Admits(rule.Hosts, func(item string) bool {
		if strings.HasPrefix(item, "@") {
			return f.cluster.qmaster.Select("-q", "*@"+item)[s.Name]
		}
		return syntax.MatchFold(item, s.host.Host)
	})
}

// countedBy returns the holdings at a seat that are sure to count against the rule.
func (f *fit) countedBy(rule *qstat.QuotaUse, d *demand, s *seat) []holding {
	if rule.Projects != nil { // a listing does not have a job's
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.holdingsOf(d, s.host.Host, s.Queue)), func(h holding) bool {
		return h.Row.Owner != f.Owner || !admits(rule.Environments, h.Row.Environment)
	})
}

// admits reports whether a filter lets a name through. No item matches an empty one.
func admits(filter []string, name string) bool {
	return qstat.Admits(filter, func(item string) bool { return name != "" && syntax.Match(item, name) })
}
