package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// isCopy reports whether setup has added the queue, for a model or a shared card.
func (s *State) isCopy(queue string) bool {
	return s.Record.added(Address{Kind: QueueKind, Object: queue})
}

// HasCopies reports whether a plan may have to add, change or remove some.
func (s *State) HasCopies() bool {
	isCopy := func(queue cluster.Object) bool { return s.isCopy(queue.Get("qname")) }
	return s.Stored.Parents != nil || s.partsForNewHosts().ByModel || s.RememberedGroups() != nil ||
		slices.ContainsFunc(s.Queues, isCopy)
}

// queueSettings make the queues what the layouts need, given the settings of their hooks.
func (v *view) queueSettings(hooks Settings) (Settings, error) {
	wanted := map[string]QueueValues{}
	for i, o := range v.offers {
		isKnown := v.covers(o.Host) && (o.Trusted() || o.Layout.IsZero())
		if (isKnown || lacksQueue(o)) && !v.missedSiteFile(o.Host) {
			wanted[o.Host] = instanceValues(v.site, o, v.Hosts[i])
			for _, model := range o.Layout.Models {
				values := wanted[o.Host][model.Queue]
				wanted[o.Host][model.Queue] = append(values, v.preferred.of(cardPlace{o.Host, model.Queue})...)
			}
		}
	}
	removals, err := v.removalOfCopies(v.site)
	if err != nil {
		return nil, err
	}
	settings := v.instanceSettings(wanted)
	for _, name := range slices.Sorted(maps.Keys(v.site.Parents)) {
		ofCopy, err := v.copySettings(name, wanted, hooks)
		if err != nil {
			return nil, err
		}
		settings = append(settings, ofCopy...)
	}
	for _, caution := range v.cautionsOfLayouts() {
		settings.caution("%s", caution)
	}
	return append(removals, settings...), nil
}

// lacksQueue reports whether the host's layout has a queue that is missing there, as after an uninstall.
func lacksQueue(o site.Offer) bool { return without(o.Layout.Queues(), o.Queues) != nil }

const initialState = "initial_state"

// copySettings are a copy's hosts, their values and its hooks. The rest of it is the site's to change.
func (v *view) copySettings(name string, wanted map[string]QueueValues, hooks Settings) (settings Settings, err error) {
	parent, present := v.site.Parents[name], v.Queue(name)
	if present != nil && !v.isCopy(name) {
		return nil, hint.Errorf("rename or remove it with qconf",
			"setup needs the name %s for a copy of %s, and the site has such a queue", name, parent)
	}
	if v.Queue(parent) == nil {
		v.notes.add("%s is left as it is, since %s, of which it is a copy, is gone", name, parent)
		return nil, nil
	}
	standard, overrides := cluster.Overrides(present.Get(complexValues))
	hosts, values := v.valuesOfCopy(name, overrides, wanted)
	if hosts == nil {
		return nil, nil
	}
	had := cluster.SplitList(present.Get("hostlist"))
	if without(had, hosts) != nil {
		if err := v.checkNotInUse(name, hosts); err != nil {
			return nil, err
		}
	}
	if present == nil {
		settings.set(Address{Kind: QueueKind, Object: name}, CopyOf+parent)
	}
	isNew := func(e cluster.Entry) bool { return overrides.Get(e.Name) != e.Value }
	if !slices.Equal(text.Distinct(had), text.Distinct(hosts)) || slices.ContainsFunc(values, isNew) {
		settings.set(Address{QueueKind, name, "hostlist"}, strings.Join(hosts, " "))
		settings.set(Address{QueueKind, name, complexValues}, cluster.WithOverrides(standard, values))
	}
	if present == nil { // it gets the rest from its parent
		if types, lacking := v.typesOfCopy(parent, hosts); lacking != "" {
			settings.set(Address{QueueKind, name, "qtype"}, types)
			settings.caution("unlike %s, %s takes %s jobs too, since no other queue reaches its cards",
				parent, name, strings.ToLower(lacking))
		}
		return settings, nil
	}
	// A run that was interrupted may have left the one with which it added hosts.
	where, now := Address{QueueKind, name, initialState}, present.Get(initialState)
	settings.set(where, v.Record.originalOr(where, now, now))
	for _, hook := range queueHooks {
		ofParent, _ := v.Queue(parent).Lookup(hook)
		settings.set(Address{QueueKind, name, hook}, hooks.valueOr(Address{QueueKind, parent, hook}, ofParent))
	}
	return settings, nil
}

// typesOfCopy returns the qtype with which a new copy takes the jobs of all the queues that hand out cards on
// its hosts, and a type in that which its parent lacks there, or "".
func (v *view) typesOfCopy(parent string, hosts []string) (types, lacking string) {
	var instances []cluster.Instance
	for _, host := range v.Hosts {
		for _, i := range host.Instances {
			if slices.Contains(hosts, host.Name) && !v.isCopy(i.Queue) && v.isEnforced(host, i.Queue) {
				instances = append(instances, i)
			}
		}
	}
	var wanted []string
	for _, kind := range []string{"BATCH", "INTERACTIVE"} {
		isOffered, parentLacks := false, false
		for _, i := range instances {
			has := strings.Contains(i.Get("qtype"), kind)
			isOffered, parentLacks = isOffered || has, parentLacks || !has && i.Queue == parent
		}
		if isOffered {
			wanted = append(wanted, kind)
		}
		if isOffered && parentLacks {
			lacking = kind
		}
	}
	return strings.Join(wanted, " "), lacking
}

// valuesOfCopy returns the hosts that a copy is to have, and its overrides of complex_values, given those that it has.
func (v *view) valuesOfCopy(
	name string, present cluster.Object, wanted map[string]QueueValues,
) ([]string, cluster.Object) {
	var hosts []string
	var overrides cluster.Object
	for i, o := range v.offers {
		mayJoin := !v.missedSiteFile(o.Host) || slices.Contains(o.Queues, name)
		if !mayJoin || !slices.Contains(o.Layout.Queues(), name) {
			continue
		}
		values := cluster.ParseAssignments(present.Get(o.Host))
		if values == nil {
			values = inheritedValues(v.site, v.Hosts[i], v.site.Parents[name])
		}
		if ofHost, isConcerned := wanted[o.Host]; isConcerned {
			values = slices.DeleteFunc(values, func(e cluster.Entry) bool {
				return isPinned(e.Name) && ofHost[name].Get(e.Name) == ""
			})
			for _, value := range ofHost[name] {
				values = values.With(value.Name, value.Value)
			}
		}
		hosts, overrides = append(hosts, o.Host), overrides.With(o.Host, values.Assignments())
	}
	return hosts, overrides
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

// removalOfCopies is for those that the site does not need. It fails for one that qmaster would refuse to remove.
func (s *State) removalOfCopies(needs site.Site) (settings Settings, err error) {
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		if !s.isCopy(name) || needs.Parents[name] != "" {
			continue
		}
		if err := s.checkNotInUse(name, nil); err != nil {
			return nil, err
		}
		for _, other := range s.Queues {
			if cluster.Mentions(other.Get("subordinate_list"), name) {
				return nil, hint.Errorf("take it out with qconf -mq "+other.Get("qname"),
					"the queue %s cannot be removed while it is in a subordinate_list", name)
			}
		}
		settings.set(Address{Kind: QueueKind, Object: name}, "")
	}
	return settings, nil
}

// checkNotInUse fails if a job or an advance reservation holds the queue on any host but those that
// stay. The job's card would be counted as free, and the reservation's jobs could run nowhere else.
func (s *State) checkNotInUse(queue string, staying []string) error {
	for _, job := range s.Jobs {
		if job.Queue == queue && !slices.Contains(staying, job.Host) {
			err := hint.Errorf(
				"close it with qmod -d "+queue+"@"+job.Host+", and run this again when its jobs have ended",
				"the queue %s cannot be removed from %s while job %d runs in it", queue, job.Host, job.Number)
			return hostsError{err, []string{job.Host}}
		}
	}
	for _, r := range s.Reservations {
		for i, host := range r.Hosts {
			if r.Queues[i] == queue && !slices.Contains(staying, host) {
				return hostsError{hint.Errorf(fmt.Sprintf("run this again when it has ended, or after qrdel %d", r.ID),
					"the queue %s cannot be removed from %s while advance reservation %d holds slots in it",
					queue, host, r.ID), []string{host}}
			}
		}
	}
	return nil
}
