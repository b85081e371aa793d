package plan

import (
	"cmp"
	"maps"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// Parts says how to hand out more than whole cards of one pool. What it leaves open stays as it is.
type Parts struct {
	// ByModel gives each model of a host that has several a queue, or takes that back.
	ByModel *bool
	// ModelHosts, unless nil, are the only ones that ByModel is for.
	ModelHosts []string
	// Shares has the cards to set aside on each host; none to end that there.
	Shares map[string][]int
	// CopyQueues, unless nil, are the queues that models and shares get copies of:
	// on each host the first that it is in.
	CopyQueues []string
	// Quota turns the resource quota on or off.
	Quota *bool
}

// ChangesCopies reports whether copies of queues are asked for, or taken back.
func (p Parts) ChangesCopies() bool { return p.ByModel != nil || len(p.Shares) > 0 }

func (p Parts) splitsModels() bool { return p.ByModel != nil && *p.ByModel }
func (p Parts) addsCopies() bool   { return p.splitsModels() || len(p.Shares) > 0 }

// withLayouts returns the site with those that suit what the hosts report, and with their counts.
func (v *view) withLayouts() (s site.Site, err error) {
	if s = v.site; !v.MayWrite && !v.goal.ChangesCopies() {
		return s, nil // siteFileSettings says so
	}
	if s, err = v.withAskedParts(s); err != nil {
		return s, err
	}
	layouts, parents := map[string]site.Layout{}, map[string]string{}
	for i, o := range v.offers {
		layout, err := v.layoutOf(o, v.Hosts[i], parents)
		if err != nil {
			return s, hostsError{err, []string{o.Host}}
		}
		for _, queue := range layout.Queues() {
			if parent := s.Parents[queue]; parent != "" && parents[queue] == "" {
				parents[queue] = parent
			}
		}
		if !layout.IsZero() {
			layouts[o.Host] = layout
		}
	}
	s.Layouts, s.Parents = nilIfEmpty(layouts), nilIfEmpty(parents)
	return v.withCountsOfParts(s)
}

// layoutOf adds the queues that it needs to parents. A host whose report cannot be used keeps its layout.
func (v *view) layoutOf(o site.Offer, host cluster.Host, parents map[string]string) (layout site.Layout, err error) {
	isTrusted := v.covers(o.Host) && o.Trusted() && !v.staysUncounted(o.Host)
	if isTrusted && v.lacksCards(o) {
		v.notes.add("%s reports %s and had %d, so its MIG instances, models and shares stay as they are; "+
			"--force goes by those that are left", o.Host, text.Count(o.Cards, "GPU"), o.Layout.Cards)
	}
	if !isTrusted || v.lacksCards(o) || o.Hardware == nil && o.Cards > 0 {
		cards, isNamed := v.goal.Shares[o.Host]
		if isNamed && (len(cards) > 0 || o.Layout.Shares != nil) && !awaitsFirstReport(o) {
			err = hint.Errorf("run gpusensor doctor there; it needs this version of gpusensor, "+
				"and all of its cards in order or --force",
				"--share names %s, which does not report its cards", o.Host)
		}
		return o.Layout, err
	}
	layout = v.migLayout(o, host)
	layout.Cards = o.Cards
	if layout.Shares, err = v.sharesOf(o, host, parents); err != nil {
		return layout, err
	}
	earlier := o.Layout.Models
	o.Layout = layout
	layout.Models, err = v.modelsOf(o, host, earlier, parents)
	layout.ClosedToMIG = append(layout.ClosedToMIG, modelsWithoutMIG(o, layout)...)
	return layout, err
}

// concernsLayout reports whether the host has a layout, or had one when the run began.
func (v *view) concernsLayout(host string) bool {
	return !v.site.Layouts[host].IsZero() || !v.before.Layouts[host].IsZero()
}

// lacksCards reports whether the host has lost cards since its layout was made. They may come back.
func (v *view) lacksCards(o site.Offer) bool { return o.Cards < o.Layout.Cards && !v.goal.Force }

// withAskedParts adds the count for shares, and finds what is wrong with the Parts as far as that can
// be told before any host has reported, and so before any change.
func (v *view) withAskedParts(s site.Site) (site.Site, error) {
	for _, host := range slices.Sorted(maps.Keys(v.goal.Shares)) {
		if len(v.goal.Shares[host]) == 0 {
			continue
		}
		parent, err := v.queueToCopy(host)
		if err != nil {
			return s, err
		}
		if !slices.ContainsFunc(v.InstancesOf(parent), func(i cluster.Instance) bool { return i.Host == host }) {
			return s, hint.Errorf("see its hostlist: qconf -sq "+parent,
				"--share names %s, which is not in %s", host, parent)
		}
		if s, err = v.withCountOfParts(s, site.ShareCount, host); err != nil {
			return s, err
		}
	}
	for _, queue := range v.goal.CopyQueues {
		if parent := s.Parents[queue]; parent != "" && v.goal.addsCopies() {
			return s, hint.Errorf("name "+parent+" first in --queue", "%s is itself a copy of %s", queue, parent)
		}
	}
	if v.goal.splitsModels() {
		return s, checkCountSuitsModels(s.WithComplexes(v.Complexes))
	}
	return s, nil
}

// queueToCopy returns one of CopyQueues, or one that has copies already,
// or else the only one that the site has on the host.
func (v *view) queueToCopy(host string) (string, error) {
	var own []string
	for _, instance := range v.Instances {
		if instance.Host == host && !v.isCopy(instance.Queue) {
			own = append(own, instance.Queue)
		}
	}
	if v.goal.CopyQueues != nil {
		return cmp.Or(v.copyQueueAmong(own), v.goal.CopyQueues[0]), nil
	}
	for _, queue := range slices.Concat(v.partsForNewHosts().CopyQueues, slices.Sorted(maps.Values(v.Stored.Parents))) {
		if slices.Contains(own, queue) {
			return queue, nil
		}
	}
	switch len(own) {
	case 0:
		return "", hint.Errorf("add it to the hostlist of one", "%s is in no queue", host)
	case 1:
		return own[0], nil
	}
	return "", hint.Errorf("run gpusensor setup without --by-model and --share, then again with them and --queue "+own[0],
		"--by-model and --share copy one queue, and %s has %s", host, text.Some(own))
}

// copyQueueAmong returns the first of CopyQueues that is one of the queues, or "".
func (v *view) copyQueueAmong(queues []string) string {
	for _, queue := range v.goal.CopyQueues {
		if slices.Contains(queues, queue) {
			return queue
		}
	}
	return ""
}

// isEnforced reports whether the host's instance of the queue has hooks that hand out cards, or is about to.
func (v *view) isEnforced(host cluster.Host, queue string) bool {
	i := slices.IndexFunc(host.Instances, func(instance cluster.Instance) bool { return instance.Queue == queue })
	if i < 0 {
		return false
	}
	isInGoal := v.covers(host.Name) && hasAll(v.goal.Queues, []string{queue})
	if isInGoal && v.goal.Hooks != NoHooks && !v.leavesEnforced(host.Name) {
		return !v.goal.observes()
	}
	prolog := host.Instances[i].Hook("prolog", v.Configurations)
	return prolog.Calls("prolog") && !prolog.Observes()
}

// leavesEnforced reports whether the run only observes, and another scope of the cover enforces on the host.
func (v *view) leavesEnforced(host string) bool {
	return v.goal.observes() && v.goal.Replays && v.HasWrapper(host)
}

// withCountsOfParts adds those that the layouts need. One that is no longer needed stays, as
// waiting jobs may request it.
func (v *view) withCountsOfParts(s site.Site) (_ site.Site, err error) {
	for _, host := range slices.Sorted(maps.Keys(s.Layouts)) {
		var counts []site.Count
		for _, profile := range slices.Sorted(maps.Keys(s.Layouts[host].Instances)) {
			counts = append(counts, site.ProfileCount(profile))
		}
		if s.Layouts[host].Shares != nil {
			counts = append(counts, site.ShareCount)
		}
		for _, count := range counts {
			if s, err = v.withCountOfParts(s, count, host); err != nil {
				return s, hostsError{err, []string{host}}
			}
		}
	}
	return s, nil
}

// withCountOfParts fails if the site uses its name for something else.
func (v *view) withCountOfParts(s site.Site, count site.Count, host string) (site.Site, error) {
	if known, found := s.Count(count.Name); found && !known.IsWhole() {
		return s, nil
	}
	row, isTaken := v.Complexes.Find(count.Name)
	isOurs := v.Record.added(Address{Kind: ComplexKind, Object: count.Name})
	owner := slices.IndexFunc(v.Complexes.Rows, func(row qconf.Complex) bool { return row.Shortcut == count.Name })
	switch {
	case !isTaken && owner >= 0:
		return s, hint.Errorf("change that with qconf -mc",
			"%s needs the complex %s, which is the shortcut of %s", host, count.Name, v.Complexes.Rows[owner].Name)
	case count.Profile != "" && !site.IsProfileName(count.Name):
		return s, hint.Errorf("leave that host out with --hosts",
			"%s reports the MIG profile %.60q, which cannot name a complex", host, count.Profile)
	case s.HasCount(count.Name):
		return s, hint.Errorf("leave it out of --count",
			"%s is set to count whole cards, and is needed for parts of those of %s", count.Name, host)
	case isTaken && !isOurs && (count.Share || site.PerOf(row) == ""):
		return s, hint.Errorf("rename or remove it with qconf -mc",
			"%s needs the complex %s, and the site has its own (%s)", host, count.Name, meaning(row))
	}
	return s.WithCount(count), nil
}
