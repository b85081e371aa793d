package setup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// isCopy reports whether setup has added the queue, for a model or a shared card.
func (s *state) isCopy(queue string) bool {
	return s.record.added(Address{Kind: queueKind, Object: queue})
}

// planParts returns the steps that make the hosts and the queues what the layouts need.
func (u *run) planParts() (p plan, err error) {
	wanted := map[string]map[string]cluster.Object{}
	for i, o := range u.offers {
		if (u.covers(o.Host) && (o.Trusted() || o.Layout.IsZero()) || lacksQueue(o)) && !slices.Contains(u.lackFile, o.Host) {
			wanted[o.Host] = InstanceValues(u.site, o, u.state.Hosts[i])
		}
	}
	if err := u.planRemovalOfCopies(&p, func(queue string) bool { return u.site.Parents[queue] == "" }); err != nil {
		return p, err
	}
	before := len(p.steps)
	u.planInstances(&p, wanted)
	for _, name := range slices.Sorted(maps.Keys(u.site.Parents)) {
		if err := u.planCopy(&p, name, wanted); err != nil {
			return p, err
		}
	}
	if len(p.steps) > before {
		u.cautionOfQueues(&p)
	}
	return p, nil
}

// lacksQueue reports whether the host's layout has a queue that is missing there, as after an uninstall.
func lacksQueue(o site.Offer) bool {
	return slices.ContainsFunc(o.Layout.Queues(), func(queue string) bool { return !slices.Contains(o.Queues, queue) })
}

// planCopy adds a copy of a queue, or brings its hosts, their values and its hooks up to date.
// The rest of it is the site's to change.
func (u *run) planCopy(p *plan, name string, wanted map[string]map[string]cluster.Object) error {
	parent, present := u.site.Parents[name], u.Queue(name)
	if present != nil && !u.isCopy(name) {
		return hint.Errorf("rename or remove it with qconf", "setup needs the name %s for a copy of %s, and the site has such a queue", name, parent)
	}
	if u.Queue(parent) == nil {
		p.note("%s is left as it is, since %s, of which it is a copy, is gone", name, parent)
		return nil
	}
	standard, overrides := cluster.Overrides(present.Get(complexValues))
	var hosts, says []string
	var values cluster.Object
	for i, o := range u.offers {
		isIn := slices.Contains(o.Layout.Queues(), name)
		if slices.Contains(u.lackFile, o.Host) {
			isIn = isIn && slices.Contains(o.Queues, name)
		}
		if !isIn {
			continue
		}
		own := cluster.ParseAssignments(overrides.Get(o.Host))
		if own == nil {
			own = inheritedValues(u.site, u.state.Hosts[i], parent)
		}
		if ofHost, concerned := wanted[o.Host]; concerned {
			for _, row := range attribute.Pinned {
				if ofHost[name].Get(row.Name) == "" {
					own = own.Without(row.Name)
				}
			}
			for _, value := range ofHost[name] {
				own = own.With(value.Name, value.Value)
			}
		}
		hosts, says, values = append(hosts, o.Host), append(says, own.Assignments()+" on "+o.Host), values.With(o.Host, own.Assignments())
	}
	if hosts == nil {
		return nil
	}
	edit := cluster.Object{{Name: "hostlist", Value: strings.Join(hosts, " ")}, {Name: complexValues, Value: cluster.WithOverrides(standard, values)}}
	if present == nil {
		u.addInstances(p, fmt.Sprintf("add the queue %s, a copy of %s, with %s", name, parent, text.Some(says)), name, hosts, edit)
		return nil
	}
	hadHosts := cluster.SplitList(present.Get("hostlist"))
	say := fmt.Sprintf("let %s have %s", name, text.Some(says))
	if leaving := slices.DeleteFunc(slices.Clone(hadHosts), func(host string) bool { return slices.Contains(hosts, host) }); len(leaving) > 0 {
		if err := u.checkNotInUse(name, hosts); err != nil {
			return err
		}
		say = fmt.Sprintf("take %s off %s, and let it have %s", name, text.Some(leaving), text.Some(says))
	}
	sameHosts := slices.Equal(slices.Sorted(slices.Values(hadHosts)), slices.Sorted(slices.Values(hosts)))
	if !sameHosts || slices.ContainsFunc(values, func(e cluster.Entry) bool { return overrides.Get(e.Name) != e.Value }) {
		u.addInstances(p, say, name, hosts, edit)
	} else {
		u.restoreInitialState(p, name)
	}
	var hooks cluster.Object
	for _, hook := range queueHooks {
		if present.Get(hook) != u.Queue(parent).Get(hook) {
			hooks = hooks.With(hook, cmp.Or(u.Queue(parent).Get(hook), "NONE"))
		}
	}
	u.editQueue(p, "give "+name+" the hooks of "+parent, name, hooks)
	return nil
}

const initialState = "initial_state"

// initialStateOf returns a queue's setting as it is, and as the site has it. The two differ
// where addInstances was interrupted.
func (s *state) initialStateOf(queue string) (now, original string) {
	now = s.Queue(queue).Get(initialState)
	if original, isLeftOver := s.record.original(Address{queueKind, queue, initialState}, now); isLeftOver {
		return now, original
	}
	return now, now
}

// restoreInitialState completes addInstances for a run that was interrupted.
func (s *state) restoreInitialState(p *plan, name string) {
	if now, original := s.initialStateOf(name); now != original {
		s.editQueue(p, "give "+name+" back the initial_state "+original, name, cluster.Object{{Name: initialState, Value: original}})
		p.alsoRecord(Change{Address{queueKind, name, initialState}, now, original})
	}
}

// addInstances writes a copy with its hosts. A new instance starts as that of the parent is now,
// whatever their initial_state: somebody has closed or opened that host.
func (u *run) addInstances(p *plan, say, name string, hosts []string, edit cluster.Object) {
	parent, from := u.site.Parents[name], name
	if u.Queue(name) == nil {
		from = parent
	}
	now, setting := u.initialStateOf(from)
	standard, overrides := cluster.Overrides(setting)
	var enabled, disabled []string
	for _, instance := range u.queueStates {
		isNew := !slices.Contains(cluster.SplitList(u.Queue(name).Get("hostlist")), instance.Host)
		switch {
		case instance.Queue != parent || !isNew || !slices.Contains(hosts, instance.Host):
		case strings.Contains(instance.Get("state"), "d"):
			disabled, overrides = append(disabled, instance.Host), overrides.With(overrideFor(overrides, instance.Host), "disabled")
		case strings.Contains(setting, "disabled"):
			enabled, overrides = append(enabled, instance.Host), overrides.With(overrideFor(overrides, instance.Host), "enabled")
		}
	}
	write := func(entries cluster.Object) {
		if from == name {
			u.editQueue(p, say, name, entries)
		} else {
			u.addCopy(p, say, name, parent, entries)
		}
	}
	where, temporary := Address{queueKind, name, initialState}, cluster.WithOverrides(standard, overrides)
	if enabled == nil && disabled == nil || now != setting && temporary == setting {
		u.restoreInitialState(p, from)
		write(edit)
		return
	}
	write(edit.With(initialState, temporary))
	p.alsoRecord(Change{where, now, temporary})
	say = fmt.Sprintf("leave %s enabled on %s, as %s is, whatever its initial_state", name, text.Some(enabled), parent)
	if disabled != nil {
		say = fmt.Sprintf("leave %s disabled on %s, as %s is, until qmod -e", name, text.Some(disabled), parent)
	}
	if u.editQueue(p, say, name, cluster.Object{{Name: initialState, Value: setting}}) {
		p.alsoRecord(Change{where, temporary, setting})
	}
}

// inheritedValues returns the complex_values of a queue on a host, but for those that are about its cards.
func inheritedValues(s site.Site, host cluster.Host, queue string) (values cluster.Object) {
	for _, instance := range host.Instances {
		if instance.Queue == queue {
			values = instance.Values()
		}
	}
	return slices.DeleteFunc(values, func(e cluster.Entry) bool { return s.HasCount(e.Name) || isPinned(e.Name) })
}

// planRemovalOfCopies fails at once for a copy that qmaster would refuse to remove.
func (s *state) planRemovalOfCopies(p *plan, unwanted func(queue string) bool) error {
	isToGo := func(queue cluster.Object) bool { return s.isCopy(queue.Get("qname")) && unwanted(queue.Get("qname")) }
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		if !isToGo(queue) {
			continue
		}
		if err := s.checkNotInUse(name, nil); err != nil {
			return err
		}
		if i := slices.IndexFunc(s.Queues, func(other cluster.Object) bool { return cluster.Mentions(other.Get("subordinate_list"), name) }); i >= 0 {
			return hint.Errorf("take it out with qconf -mq "+s.Queues[i].Get("qname"), "the queue %s cannot be removed while it is in a subordinate_list", name)
		}
		made, _ := s.record.at(Address{Kind: queueKind, Object: name})
		p.change("remove the queue "+name, Change{made.Address, made.After, ""})
	}
	s.Queues = slices.DeleteFunc(slices.Clone(s.Queues), isToGo)
	return nil
}

// checkNotInUse fails if a job or an advance reservation holds the queue on any host but those that
// stay. The job's card would be counted as free, and the reservation's jobs could run nowhere else.
func (s *state) checkNotInUse(queue string, staying []string) error {
	for _, job := range s.jobs {
		if job.Queue == queue && !slices.Contains(staying, job.Host) {
			return hint.Errorf("close it with qmod -d "+queue+"@"+job.Host+", and run this again when its jobs have ended",
				"the queue %s cannot be removed from %s while job %d runs in it", queue, job.Host, job.Number)
		}
	}
	reservations, err := s.reservations()
	for _, r := range reservations {
		for i, host := range r.Hosts {
			if r.Queues[i] == queue && !slices.Contains(staying, host) {
				return hint.Errorf(fmt.Sprintf("run this again when it has ended, or after qrdel %d", r.ID),
					"the queue %s cannot be removed from %s while advance reservation %d holds slots in it", queue, host, r.ID)
			}
		}
	}
	return err
}
