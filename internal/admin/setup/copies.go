package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// isCopy reports whether setup has added the queue, for a model or a shared card.
func (s *state) isCopy(queue string) bool {
	return s.record.added(place{Kind: queueKind, Object: queue})
}

// planParts returns the steps that make the hosts and the queues what the layouts need.
// newHooks says that earlier steps change some hooks.
func (u *run) planParts(newHooks bool) (p plan, err error) {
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
		if err := u.planCopy(&p, name, wanted, newHooks); err != nil {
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
func (u *run) planCopy(p *plan, name string, wanted map[string]map[string]cluster.Object, newHooks bool) error {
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
		p.changes(change{place{Kind: queueKind, Object: name}, "", "a copy of " + parent})
		return nil
	}
	sameHosts := slices.Equal(slices.Sorted(slices.Values(cluster.SplitList(present.Get("hostlist")))), slices.Sorted(slices.Values(hosts)))
	if !sameHosts || slices.ContainsFunc(values, func(e cluster.Entry) bool { return overrides.Get(e.Name) != e.Value }) {
		u.addInstances(p, fmt.Sprintf("let %s have %s", name, text.Some(says)), name, hosts, edit)
	}
	if differs := func(hook string) bool { return present.Get(hook) != u.Queue(parent).Get(hook) }; newHooks || slices.ContainsFunc(queueHooks, differs) {
		p.copyHooks(parent, name)
	}
	return nil
}

// addInstances writes a copy with its hosts. A new instance starts disabled where that of the
// parent is, since somebody has closed that host.
func (u *run) addInstances(p *plan, say, name string, hosts []string, edit cluster.Object) {
	parent, from := u.site.Parents[name], name
	if u.Queue(name) == nil {
		from = parent
	}
	const initialState = "initial_state"
	standard, overrides := cluster.Overrides(u.Queue(from).Get(initialState))
	var disabled []string
	for _, instance := range u.queueStates {
		isNew := !slices.Contains(cluster.SplitList(u.Queue(name).Get("hostlist")), instance.Host)
		if instance.Queue == parent && isNew && slices.Contains(hosts, instance.Host) && strings.Contains(instance.Get("state"), "d") {
			disabled, overrides = append(disabled, instance.Host), overrides.With(overrideFor(overrides, instance.Host), "disabled")
		}
	}
	if disabled == nil {
		p.editQueue(say, from, name, edit)
		return
	}
	p.editQueue(say, from, name, edit.With(initialState, cluster.WithOverrides(standard, overrides)))
	p.editQueue(fmt.Sprintf("leave %s disabled on %s, as %s is, until qmod -e", name, text.Some(disabled), parent), name, name,
		cluster.Object{{Name: initialState, Value: u.Queue(from).Get(initialState)}})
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

func (p *plan) copyHooks(parent, name string) {
	p.steps = append(p.steps, step{say: "give " + name + " the hooks of " + parent, do: func(ctx context.Context, c cluster.Client) error {
		from, fromError := readQueue(ctx, c, parent)
		queue, err := readQueue(ctx, c, name)
		if err = errors.Join(fromError, err); err != nil {
			return err
		}
		for _, hook := range queueHooks {
			queue = queue.With(hook, cmp.Or(from.Get(hook), "NONE"))
		}
		return c.Load(ctx, "-Mq", "queue", queue.String())
	}})
}

// cautionOfQueues says what the layouts change for users who name a queue, and for the site's rules that do.
func (u *run) cautionOfQueues(p *plan) {
	byCaution := map[string][]string{}
	add := func(host, format string, args ...any) {
		caution := fmt.Sprintf(format, args...)
		byCaution[caution] = append(byCaution[caution], host)
	}
	for _, o := range u.targets {
		if models := o.Layout.Models; models != nil {
			add(o.Host, "-q %s gets only the %s cards, other queues get none, and no job gets more than %s; users who name a queue need -q '%s', or no -q",
				models[0].Queue, models[0].Kind.Model, text.Count(models[0].Cards, "card"), site.FamilyPattern(models[0].Queue))
		}
		if shares := o.Layout.Shares; shares != nil {
			parent := u.site.Parents[shares[0].Queue]
			add(o.Host, "a job with -q %s gets no share; it needs -q '%s', or no -q", parent, site.FamilyPattern(parent))
		}
	}
	for _, caution := range slices.Sorted(maps.Keys(byCaution)) {
		p.caution("on %s, %s", text.Some(byCaution[caution]), caution)
	}
	for _, rule := range RulesWithoutCopies(u.State, u.site) {
		p.caution("%s", rule)
	}
}

// RulesWithoutCopies tells of each quota and subordinate_list that names a queue and not its
// copies, and of each capacity of a queue's that its copies multiply.
func RulesWithoutCopies(c cluster.State, s site.Site) (rules []string) {
	check := func(what, value string) {
		names := cluster.SplitList(strings.NewReplacer("{", " ", "}", " ", "=", " ", "!", " ").Replace(value))
		for _, name := range slices.Sorted(maps.Keys(s.Parents)) {
			covers := func(pattern string) bool { return syntax.Match(pattern, name) }
			if slices.Contains(names, s.Parents[name]) && !slices.ContainsFunc(names, covers) {
				rules = append(rules, fmt.Sprintf("%s names %s, and so does not hold for its copy %s", what, s.Parents[name], name))
			}
		}
	}
	for _, set := range c.Quotas {
		for _, rule := range set.Rules {
			if _, filters, found := strings.Cut(" "+rule, " queues "); found && set.Enabled && !isOurQuota(set) {
				check("the quota "+set.Name, strings.Fields(filters + " .")[0])
			}
		}
	}
	for _, queue := range c.Queues {
		check("the subordinate_list of "+queue.Get("qname"), queue.Get("subordinate_list"))
	}
	return slices.Compact(append(rules, multipliedCapacities(c, s)...))
}

func multipliedCapacities(c cluster.State, s site.Site) (warnings []string) {
	hosts := map[string][]string{}
	for _, host := range c.Hosts {
		for _, queue := range s.Layouts[host.Name].Queues() {
			for _, value := range inheritedValues(s, host, s.Parents[queue]) {
				if row, _ := c.Complexes.Find(value.Name); site.PerOf(row) != "" && host.Values.Get(value.Name) == "" {
					warning := fmt.Sprintf("%s has %s=%s, and each of its copies as much again", s.Parents[queue], value.Name, value.Value)
					hosts[warning] = slices.Compact(append(hosts[warning], host.Name))
				}
			}
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(hosts)) {
		warnings = append(warnings, fmt.Sprintf("%s; to hold them to one sum, give %s a capacity with qconf -me", warning, text.Some(hosts[warning])))
	}
	return warnings
}

// planRemovalOfCopies fails at once for a copy that qmaster would refuse to remove.
func (s *state) planRemovalOfCopies(p *plan, unwanted func(queue string) bool) error {
	isToGo := func(queue cluster.Object) bool { return s.isCopy(queue.Get("qname")) && unwanted(queue.Get("qname")) }
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		if !isToGo(queue) {
			continue
		}
		if i := slices.IndexFunc(s.jobs, func(job qstat.Row) bool { return job.Queue == name }); i >= 0 {
			return hint.Errorf("close it with qmod -d "+name+", and run this again when its jobs have ended",
				"the queue %s cannot be removed while job %d runs in it", name, s.jobs[i].Number)
		}
		if i := slices.IndexFunc(s.reservations, func(r qstat.Reservation) bool { return slices.Contains(r.Queues, name) }); i >= 0 {
			return hint.Errorf(fmt.Sprintf("run this again when it has ended, or after qrdel %d", s.reservations[i].ID),
				"the queue %s cannot be removed while advance reservation %d holds slots in it", name, s.reservations[i].ID)
		}
		if i := slices.IndexFunc(s.Queues, func(other cluster.Object) bool { return cluster.Mentions(other.Get("subordinate_list"), name) }); i >= 0 {
			return hint.Errorf("take it out with qconf -mq "+s.Queues[i].Get("qname"), "the queue %s cannot be removed while it is in a subordinate_list", name)
		}
		record, dir := s.record, s.commonDir
		p.steps = append(p.steps, step{say: "remove the queue " + name, do: func(ctx context.Context, c cluster.Client) error {
			if _, err := c.Run(ctx, "-dq", name); err != nil {
				return err
			}
			// Recorded beforehand, a removal that failed would leave the queue as if it were the site's.
			record.forget(place{Kind: queueKind, Object: name})
			return record.save(dir)
		}})
	}
	s.Queues = slices.DeleteFunc(slices.Clone(s.Queues), isToGo)
	return nil
}
