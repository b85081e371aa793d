package fit

import (
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// Lifetime says what it takes for a condition to go away.
type Lifetime int

// The lifetimes, from the longest on.
const (
	ForGood Lifetime = iota
	UntilRepaired
	UntilFree
)

// Condition is one thing that a job must meet. It either shuts instances out, or puts limits in force.
type Condition struct {
	Cause    Cause
	Lasts    Lifetime
	Resource *Resource
	Admits   func(*Instance) bool
	// ofMaster says that Admits is only about the master task.
	ofMaster bool
	// OfQuotas tells the site's quotas from the other limits of the resource.
	OfQuotas bool
}

// IsLoadThreshold reports whether it shuts out the instances that are in alarm.
func (c *Condition) IsLoadThreshold() bool { return c.Cause == UnderLoad && c.Resource == nil }

func (c *Condition) shutsOut(i *Instance) bool { return !c.Admits(i) }

func (c *Condition) governs(l *Limit) bool {
	return c.Admits == nil && l.Resource == c.Resource && (l.Quota != nil) == c.OfQuotas
}

// Conditions are in the order in which they are applied.
type Conditions []Condition

// Without returns a copy that lacks some.
func (all Conditions) Without(drop func(Condition) bool) Conditions {
	return slices.DeleteFunc(slices.Clone(all), drop)
}

// Lasting returns those that the end of other jobs does not change.
func (all Conditions) Lasting() Conditions {
	return all.Without(func(c Condition) bool { return c.Lasts == UntilFree })
}

// Conditions returns the job's, from the most lasting on. Among those, the cards come first, so
// that the later ones speak of the hosts that have them. refusals are the scheduler's, by instance.
func (f *Fit) Conditions(refusals map[string]string) (conditions Conditions) {
	shut := func(cause Cause, lasts Lifetime, r *Resource, admits func(*Instance) bool) {
		conditions = append(conditions, Condition{Cause: cause, Lasts: lasts, Resource: r, Admits: admits})
	}
	within := func(cause Cause, r *Resource, option, value string) {
		selection := sync.OnceValue(func() qstat.Selection { return f.cluster.Qmaster.Select(option, value) })
		shut(cause, ForGood, r, func(s *Instance) bool { return selection()[s.Name] })
	}
	limit := func(cause Cause, lasts Lifetime, which func(*Resource) bool) {
		for _, r := range f.Resources {
			if r.IsConsumable() && which(r) {
				c := Condition{Cause: cause, Lasts: lasts, Resource: r, OfQuotas: cause == Quota}
				conditions = append(conditions, c)
			}
		}
	}
	match := func(cause Cause, lasts Lifetime, which func(*Resource) bool) {
		for _, r := range f.Resources {
			if !r.IsConsumable() && which(r) {
				shut(cause, lasts, r, f.matcher(r, lasts))
			}
		}
	}
	all, notGPUs := func(*Resource) bool { return true }, func(r *Resource) bool { return !r.IsGPUs() }
	isTime := func(r *Resource) bool { return r.Type == qstat.Time }

	shut(TooLarge, ForGood, nil, func(*Instance) bool { return true }) // fails for want of hosts
	match(NoMatch, ForGood, func(r *Resource) bool { return !isTime(r) })
	limit(TooLarge, ForGood, (*Resource).IsGPUs)
	if f.Queues != nil {
		within(WrongQueue, nil, "-q", strings.Join(f.Queues, ","))
	}
	if f.Environment != "" {
		within(NoEnvironment, nil, "-pe", f.Environment)
	}
	within(NoAccess, nil, "-U", f.Owner)
	shut(NoAccess, ForGood, nil, func(s *Instance) bool { return refusals[s.Name] == "" })
	limit(TooLarge, ForGood, notGPUs)
	// A host's value hides a queue's capacity unless that has less free, and so does a reservation.
	mayHide := f.cluster.Reservations != nil || slices.ContainsFunc(f.Instances, IsHidden)
	for _, r := range f.Resources {
		if r.IsConsumable() && !r.Implicit && (r.IsGPUs() || mayHide && !f.IsLoadValue(r)) {
			within(TooLarge, r, "-l", r.Name+"="+r.Value)
			last := &conditions[len(conditions)-1]
			last.ofMaster = r.Per == site.PerJob && f.FewestSlots > 1
			// qselect takes what a job holds inside a reservation off the capacity.
			isSelected := last.Admits
			last.Admits = func(s *Instance) bool {
				return isSelected(s) || f.cluster.ReservationInForceOn(s.Host) != nil &&
					f.cluster.Stock(model.Consumable{Name: r.Name, Per: r.Per}).Held(s.Host, "") > 0
			}
		}
	}
	match(runTime, ForGood, isTime)
	limit(Quota, ForGood, all)

	limit(OutOfService, UntilRepaired, func(r *Resource) bool { return r.IsGPUs() || r.IsSlots() })
	shut(QueueClosed, UntilRepaired, nil, (*Instance).IsOpen)

	limit(Quota, UntilFree, all)
	limit(CardsTaken, UntilFree, (*Resource).IsGPUs)
	limit(OthersTaken, UntilFree, notGPUs)
	match(UnderLoad, UntilFree, (*Resource).Varies)
	shut(UnderLoad, UntilFree, nil, func(s *Instance) bool { return s.State == "" })
	return conditions
}

// IsHidden reports whether only the values of the instance's host are known.
func IsHidden(s *Instance) bool { return s.Hidden }

// IsLoadValue reports whether some host has only a load value for the resource.
func (f *Fit) IsLoadValue(r *Resource) bool {
	return !r.IsGPUs() && f.cluster.HasLoadValue(r.Name)
}

// matcher tests a resource that is no consumable: for good, or against the load of the moment.
func (f *Fit) matcher(r *Resource, lasts Lifetime) func(*Instance) bool {
	relation, isLoad, varies := r.Relation(), f.IsLoadValue(r), r.Varies()
	byText := map[string]bool{}
	return func(s *Instance) bool {
		value, found := s.Value(r.Name)
		switch most, isLimited := s.Limit(r.Name); {
		case isLimited && r.Amount > most:
			return false
		case !found && (isLimited || isLoad && !s.Supply.Up):
			return true
		case !found:
			return s.Hidden && f.cluster.Qmaster.Select("-l", r.Name+"="+r.Value)[s.Name]
		case value.Source == qstat.Load && varies && lasts == ForGood:
			total, isKnown := s.Value(model.TotalOf(r.Name))
			return !isKnown || r.meets(relation, total)
		case relation != "":
			meets, isKnown := byText[value.Text]
			if !isKnown {
				meets = r.meets(relation, value)
				byText[value.Text] = meets
			}
			return meets
		}
		return value.Source == qstat.Load && varies || f.cluster.Qmaster.Select("-l", r.Name+"="+r.Value)[s.Name]
	}
}

// AnyNumber is the rule that spreads a job freely. Any other is how many of its slots each of its hosts gets.
const AnyNumber = 0

// Rules returns the job's allocation rule. Where that is not known, it returns the loosest and the strictest.
func (f *Fit) Rules() []int {
	switch onEach := f.rule.SlotsOnEachHost(f.FewestSlots); {
	case onEach > 0:
		return []int{onEach}
	case f.FewestSlots == 1:
		return []int{1}
	case f.rule != "":
		return []int{AnyNumber}
	}
	return []int{AnyNumber, f.FewestSlots}
}

// Outcome is where the narrowing ended.
type Outcome struct {
	Rule int
	// Failed is the condition that left no room; nil if there is room.
	Failed *Condition
	// Instances are those that had room before it.
	Instances []*Instance
}

// IsForGood reports whether the job could not start on an idle cluster with everything in service.
func (o Outcome) IsForGood() bool { return o.Failed != nil && o.Failed.Lasts == ForGood }

// ShutOut returns the Instances that the failed condition does not admit. That must have Admits.
func (o Outcome) ShutOut() []*Instance { return list.Where(o.Instances, o.Failed.shutsOut) }

// Narrow applies one condition after another, until one leaves no room.
func (f *Fit) Narrow(rule int, conditions Conditions) Outcome {
	for _, l := range f.Limits {
		l.Left = model.Unlimited
	}
	instances := f.Instances
	for _, s := range instances {
		s.barsMaster = false
	}
	for i := range conditions {
		c, rest := &conditions[i], instances
		if c.ofMaster {
			for _, candidate := range instances {
				candidate.barsMaster = candidate.barsMaster || !c.Admits(candidate)
			}
		} else if c.Admits != nil {
			rest = slices.DeleteFunc(slices.Clone(instances), c.shutsOut)
		}
		isStricter := len(rest) < len(instances) || i == 0 || c.ofMaster
		for _, l := range f.Limits {
			if c.governs(l) {
				left := [...]float64{ForGood: l.Size, UntilRepaired: l.InService, UntilFree: l.Free}[c.Lasts]
				l.Left, isStricter = left, isStricter || left < l.Left
			}
		}
		if !isStricter {
			continue
		}
		rest, slots := f.Place(rule, rest)
		if slots < f.FewestSlots {
			return Outcome{rule, c, instances}
		}
		instances = rest
	}
	return Outcome{rule, nil, instances}
}

// IsOpen reports whether the instance takes jobs, or would but for its load.
func (s *Instance) IsOpen() bool { return strings.Trim(s.State, "aA") == "" }

// Loosest returns the outcome under the loosest allocation rule that the job can have. It leaves
// out the conditions that drop names, unless that is nil.
func (f *Fit) Loosest(drop func(Condition) bool) Outcome {
	conditions := f.Conditions(nil)
	if drop != nil {
		conditions = slices.DeleteFunc(conditions, drop)
	}
	return f.Narrow(f.Rules()[0], conditions)
}
