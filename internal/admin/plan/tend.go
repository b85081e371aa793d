package plan

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Tended is what tend may change with nobody looking, and what it may not.
type Tended struct {
	// Plan is that of the first goal that has any steps.
	Plan
	// Edited are the changes that would undo an administrator's edit. Their hosts are left alone.
	Edited []Change
	// Shrinking are the hosts that would lose capacity, if those are too many. They are left alone too.
	Shrinking []string
	// Refused are the hosts that setup would stop for, with the reason.
	Refused map[string]error
	// Busy are the hosts that have changes to come, in this plan or a later one.
	Busy []string
	// Memory is for the next plan, once these steps are about to be taken.
	Memory TendMemory
}

// manyHosts is from how many on a loss of capacity is more likely a fault than anybody's wish.
const manyHosts = 3

// hostsError is a failure of Want that leaving out some hosts avoids.
type hostsError struct {
	error
	hosts []string
}

func (e hostsError) Unwrap() error { return e.error }

// Tend is Want and Diff for new hosts and changed cards. It waits for nothing: what has to wait for a
// host is in a later plan.
func Tend(goals []Goal, state State, memory TendMemory) (Tended, error) {
	t := Tended{Refused: map[string]error{}}
	state.IsTended = true
	t.Busy = state.awaitingWrapper(goals)
	uncounted := t.Busy
	var due []Change
	for _, goal := range goals {
		goal.forTend = &forTend{uncounted: uncounted}
		whole, err := t.planAroundHosts(&goal, state, memory)
		if err != nil {
			return t, err
		}
		due = append(due, whole.Changes...)
		if goal.WithoutSiteFile = whole.SiteFileForHooks().Hosts; goal.WithoutSiteFile != nil && whole.Steps != nil {
			if whole, _, err = planForTend(goal, state, memory); err != nil {
				return t, err
			}
		}
		if t.Steps == nil {
			t.Plan = whole
		}
	}
	for _, c := range due {
		t.Busy = append(t.Busy, state.HostsOf(c)...)
	}
	t.Busy, t.Memory = text.Distinct(t.Busy), memory.next(&state, due, t)
	return t, nil
}

// forTend is what a Goal has only for Tend.
type forTend struct {
	// leftAlone are not among the hosts to set up.
	// uncounted get their hooks, but nothing that lets a job ask for their cards.
	leftAlone, uncounted []string
}

func (v *view) staysUncounted(host string) bool {
	return v.goal.forTend != nil && slices.Contains(v.goal.forTend.uncounted, host)
}

// awaitingWrapper returns the new hosts whose execd may not yet run the task wrapper. A waiting job would
// start there as soon as they had a capacity, and get no card.
func (s *State) awaitingWrapper(goals []Goal) []string {
	return s.Stored.Offers(s.Hosts).Where(func(o site.Offer) bool {
		wraps := func(goal Goal) bool {
			isInQueues := goal.Queues == nil || len(without(goal.Queues, o.Queues)) < len(goal.Queues)
			return goal.enforces() && hasAll(goal.Hosts, []string{o.Host}) && isInQueues
		}
		since := min(s.Now.Sub(s.Record.Wrapped[o.Host]), s.Now.Sub(s.Record.Noticed))
		isInForce := s.HasWrapper(o.Host) && !s.Record.added(notice) && since > TimeToConfigure(s.Global)
		return o.Capacities == nil && o.Cards > 0 && !isInForce && slices.ContainsFunc(goals, wraps)
	}).Hosts()
}

// planAroundHosts leaves more hosts out of the goal until its plan is safe.
func (t *Tended) planAroundHosts(goal *Goal, state State, memory TendMemory) (Plan, error) {
	leaveAlone := func(hosts []string) (anyNew bool) {
		fresh := without(hosts, goal.forTend.leftAlone)
		goal.forTend.leftAlone = append(goal.forTend.leftAlone, fresh...)
		return fresh != nil
	}
	for {
		p, edited, err := planForTend(*goal, state, memory)
		if refusal, is := errors.AsType[hostsError](err); is && leaveAlone(refusal.hosts) {
			for _, host := range refusal.hosts {
				t.Refused[host] = err
			}
			continue
		} else if err != nil {
			return p, err
		}
		var hosts []string
		for _, c := range edited {
			if hosts = append(hosts, state.HostsOf(c)...); !slices.Contains(t.Edited, c) {
				t.Edited = append(t.Edited, c)
			}
		}
		if leaveAlone(hosts) {
			continue
		}
		if hosts = state.losingCapacity(p); len(hosts) < manyHosts || !leaveAlone(hosts) {
			return p, nil
		}
		t.Shrinking = text.Distinct(t.Shrinking, hosts)
	}
}

// planForTend leaves the cluster's own settings to setup, and returns apart the changes that would undo an edit.
func planForTend(goal Goal, state State, memory TendMemory) (p Plan, edited []Change, err error) {
	wanted, err := Want(goal, state)
	if err != nil {
		return p, nil, err
	}
	valueAt := state.values()
	wanted.announced = nil
	wanted.Settings = slices.DeleteFunc(wanted.Settings.merged(), func(s Setting) bool {
		c := Change{s.Address, valueAt(s.Address), s.Value}
		followsCalendar := c.Kind == SchedulerKind && !c.isWeight() &&
			(state.Record.undoes(c) || slices.Contains(memory.ForCalendar, c.Entry))
		if c.Before == c.After || !c.followsHosts() && !followsCalendar {
			return true
		}
		isEdited := memory.wasEdited(&state, c)
		if isEdited {
			edited = append(edited, c)
		}
		return isEdited
	})
	return Diff(state, wanted), edited, nil
}

// followsHosts reports whether a new host or a changed card can bear on the address.
func (a Address) followsHosts() bool {
	switch a.Kind {
	case HostKind, ConfigurationKind:
		return a.Object != Global
	case SiteKind, ComplexKind, LayoutKind, NoticeKind, QueueKind, InstanceKind, QuotaKind, EnvironmentKind:
		return !a.IsForPolicyQuotas()
	}
	return false
}

// HostsOf returns those that a change is about.
func (s *State) HostsOf(c Change) []string {
	switch c.Kind {
	case HostKind, ConfigurationKind, LayoutKind:
		return []string{c.Object}
	case InstanceKind:
		_, host, _ := strings.Cut(c.Object, "@")
		return []string{host}
	case QueueKind:
		instances := s.InstancesOf(cmp.Or(s.Stored.Parents[c.Object], c.Object))
		return list.Map(instances, func(i cluster.Instance) string { return i.Host })
	}
	return nil
}

// losingCapacity returns the hosts on which a plan lowers a count, or ends a queue for a model or a share.
func (s *State) losingCapacity(p Plan) (hosts []string) {
	for _, c := range p.Changes {
		isCapacity := (c.Kind == HostKind || c.Kind == InstanceKind) && p.Site.HasCount(c.Entry)
		if isCapacity && site.ParseCapacity(c.After).Count < site.ParseCapacity(c.Before).Count {
			hosts = append(hosts, s.HostsOf(c)...)
		}
	}
	for _, host := range s.Hosts {
		if without(s.Stored.Layouts[host.Name].Queues(), p.Site.Layouts[host.Name].Queues()) != nil {
			hosts = append(hosts, host.Name)
		}
	}
	return text.Distinct(hosts)
}
