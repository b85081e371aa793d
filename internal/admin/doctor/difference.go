package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// setupPlan is what setup would do, if root ran it with what it has been asked for.
type setupPlan struct {
	differences []difference
	// leftOpen are the hosts that plain setup would cover better than the cover does.
	leftOpen []string
	// failure is what setup would stop at. The differences are then only those up to there.
	failure error
}

// difference is one of setup's changes, as the check with that name tells of it.
type difference struct {
	check string
	// item is what the message lists for it.
	item  string
	hosts []string
	// forced says that setup makes it only with --force.
	forced bool
}

func ofHost(check, host string) difference {
	return difference{check: check, item: host, hosts: []string{host}}
}

func (f *facts) askSetup() (p setupPlan) {
	told := map[string]bool{}
	for _, goal := range f.goals {
		differences, err := f.differences(goal)
		p.differences, p.failure = append(p.differences, differences...), cmp.Or(p.failure, err)
	}
	for _, d := range p.differences {
		told[d.check+d.item] = true
	}
	for _, goal := range f.goals {
		goal.Force = true
		differences, err := f.differences(goal)
		if err != nil && p.failure == nil {
			p.failure = fmt.Errorf("with --force, %w", err)
		}
		for _, d := range differences {
			isAboutCards := d.check == "capacity-wrong" || d.check == "mig-changed"
			// Cards that a layout has lost may come back, and so have a check of their own.
			if d.forced = true; isAboutCards && !told[d.check+d.item] && !lacksCards(f.offerOf(d.hosts[0])) {
				p.differences = append(p.differences, d)
			}
		}
	}
	if f.cover != nil {
		differences, _ := f.differences(plan.Intent{Ignore: f.goals[0].Told.Ignore}.Goals(f.goals[0].Options)[0])
		for _, d := range differences {
			if d.check == "wrapper-missing" || d.check == "sensor-not-configured" {
				p.leftOpen = append(p.leftOpen, d.hosts...)
			}
		}
	}
	return p
}

// differences gives each change that the goal asks for the name of its check.
func (f *facts) differences(goal plan.Goal) (all []difference, err error) {
	wanted, err := plan.Want(goal, f.State)
	for _, c := range plan.Diff(f.State, wanted).Changes {
		d := difference{check: "setup-pending", item: c.String()}
		switch {
		case c.IsForPolicyQuotas():
			d = difference{check: "policy-quota-wrong", item: c.String()}
		case isForSpreading(c): // no other job needs it
		case c.Kind == plan.ComplexKind && c.Before == "":
			d = difference{check: "complexes-missing", item: c.Object}
		case c.Kind == plan.ConfigurationKind && c.Entry == "load_sensor":
			for _, host := range f.hostsWithoutSensor(c) {
				all = append(all, ofHost("sensor-not-configured", host))
			}
		case c.Kind == plan.ConfigurationKind && c.IsWrapper():
			d = ofHost("wrapper-missing", c.Object)
		case f.mendsServerJSV(c):
			d = difference{check: "jsv-broken", item: c.Object}
		case c.IsJSV() && !f.ServerJSV().Ours():
			d = difference{check: "jsv-missing", item: "the server JSV"}
		case c.EndsReservations():
			d = difference{check: "calendar-blocks-jobs", item: text.Some(f.QueuesWithCalendars())}
		case c.Kind == plan.LinkKind:
			d = difference{check: "link-missing", item: c.Object}
		case c.Kind == plan.NoticeKind:
			d = difference{check: "setup-interrupted", item: "the hosts' own configurations"}
		case c.Kind == plan.QueueKind && c.IsHook():
			d = difference{check: "hooks-changed", item: c.Object, hosts: f.hostsOfQueueChange(c)}
		case c.Kind == plan.QueueKind:
			d = difference{check: "queue-values-wrong", item: c.Object, hosts: f.hostsOfQueueChange(c)}
		case c.Kind == plan.InstanceKind:
			d = difference{check: "queue-values-wrong", item: c.Object, hosts: []string{hostOf(c.Object)}}
		case c.Kind == plan.QuotaKind && f.hasLostQuota(c, wanted.Site):
			d = difference{check: "quota-wrong", item: c.Object}
		case c.Kind == plan.HostKind:
			d = f.hostDifference(c, d)
		case c.Kind == plan.SiteKind:
			all = slices.Concat(all, f.countDifferences(wanted.Site), f.siteDifferencesOfHosts(wanted.Site))
		}
		all = append(all, d)
	}
	return all, err
}

// isForSpreading adds to [plan.Address.IsForSpreading] the complexes, which a plan orders with all others.
func isForSpreading(c plan.Change) bool {
	isItsComplex := c.Kind == plan.ComplexKind && (c.Object == attribute.WholeHost || c.Object == attribute.Cores)
	return isItsComplex || c.IsForSpreading()
}

func (f *facts) mendsServerJSV(c plan.Change) bool {
	return c.Kind == plan.ScriptKind && c.Object == f.ServerJSV().Program() && c.After != "" && plan.IsBroken(c.Before)
}

// hasLostQuota is false for one that is only to cover other hosts, and where there is no site file to name any.
func (f *facts) hasLostQuota(c plan.Change, wanted site.Site) bool {
	return f.Stored.Digest != "" && (c.Before == "" || slices.Equal(f.Stored.QuotaHosts, wanted.QuotaHosts))
}

// hostsWithoutSensor returns those whose load_sensor the change is for. A host that reports
// without the program in its list has a script of the site's that runs it.
func (f *facts) hostsWithoutSensor(c plan.Change) []string {
	return f.hostsWhere(func(o site.Offer) bool {
		_, hasOwn := f.Local[o.Host].Lookup(c.Entry)
		isFor := c.Object == o.Host || c.Object == plan.Global && !hasOwn
		return isFor && (!o.Reporting || f.Setting(o.Host, c.Entry) == "")
	})
}

// hostsOfQueueChange returns those for which the entry, with its overrides, differs.
func (f *facts) hostsOfQueueChange(c plan.Change) []string {
	before, overridesBefore := cluster.Overrides(c.Before)
	after, overridesAfter := cluster.Overrides(c.After)
	return f.hostsWhere(func(o site.Offer) bool {
		differs := cmp.Or(overridesBefore.Get(o.Host), before) != cmp.Or(overridesAfter.Get(o.Host), after)
		return differs && (slices.Contains(o.Queues, c.Object) || overridesAfter.Get(o.Host) != "")
	})
}

// hostDifference is for an item of a host's complex_values.
func (f *facts) hostDifference(c plan.Change, otherwise difference) difference {
	count, isCount := f.Site.Count(c.Entry)
	switch {
	case c.Entry == attribute.CUDAVersion.Name && c.Before == "",
		attribute.IsPreference(c.Entry), c.Entry == attribute.Urgency:
		return otherwise
	case attribute.IsOurs(c.Entry):
		return ofHost("stored-model-wrong", c.Object)
	case site.IsProfileName(c.Entry):
		return ofHost("mig-changed", c.Object)
	case !isCount:
		return otherwise
	case c.Before == "":
		return ofHost("capacity-missing", c.Object)
	case count.LacksIDs(site.ParseCapacity(c.Before)):
		return ofHost("rsmap-without-ids", c.Object)
	}
	d := ofHost("capacity-wrong", c.Object)
	d.item = describeCapacity(f.offerOf(c.Object), count, site.ParseCapacity(c.After).Cards())
	return d
}

func (f *facts) countDifferences(wanted site.Site) (all []difference) {
	for _, count := range wanted.OfWholeCards().Counts {
		switch stored, known := f.Stored.Count(count.Name); {
		case !known:
			all = append(all, difference{check: "count-unknown", item: count.Name})
		case !slices.Equal(stored.Queues, count.Queues):
			all = append(all, difference{check: "count-queues-changed", item: count.Name})
		case stored.Per != "" && (stored.Per != count.Per || stored.Default != count.Default):
			all = append(all, difference{check: "count-redefined", item: count.Name})
		}
	}
	return all
}

func (f *facts) siteDifferencesOfHosts(wanted site.Site) (all []difference) {
	for _, o := range f.offers {
		add := func(differs bool, check string) {
			if differs {
				all = append(all, ofHost(check, o.Host))
			}
		}
		now, next := f.Stored.Layouts[o.Host], wanted.Layouts[o.Host]
		add(now.HasMIG != next.HasMIG || !maps.Equal(now.Instances, next.Instances), "mig-changed")
		add(now.HasMIG && next.HasMIG && !slices.Equal(now.ClosedToMIG, next.ClosedToMIG), "mig-queues-changed")
		add(!slices.Equal(now.Models, next.Models), "models-changed")
		add(!slices.Equal(now.Shares, next.Shares), "shares-changed")
		if f.HasWrapper(o.Host) {
			add(f.Stored.Shepherds[o.Host] != wanted.Shepherds[o.Host], "wrapper-hides-script")
			add(slices.Contains(wanted.ConfiningHosts, o.Host) && !f.Stored.MustConfine(o.Host), "wrapper-lenient")
		}
	}
	return all
}

// bySetup returns the check that tells of the differences with its name. The format takes their items.
func bySetup(name string, severity Severity, format string) check {
	return check{name, severity, func(f *facts) (found []Finding) {
		for _, forced := range []bool{false, true} {
			var items, hosts []string
			for _, d := range f.setup.differences {
				if d.check == name && d.forced == forced {
					items, hosts = append(items, d.item), append(hosts, d.hosts...)
				}
			}
			if items == nil {
				continue
			}
			one := finding(f.cover.Replay(), format, text.Some(text.Distinct(items))).on(text.Distinct(hosts)...)
			if forced {
				one.Remedy = f.forcedSetup(one.Hosts)
			}
			found = append(found, one)
		}
		return found
	}}
}

// wouldNotMend reports whether setup, even with --force, has no change for the host under one of the checks.
// It is false where setup would stop, since that is then unknown.
func (p setupPlan) wouldNotMend(host string, checks ...string) bool {
	return p.failure == nil && !slices.ContainsFunc(p.differences, func(d difference) bool {
		return slices.Contains(checks, d.check) && d.hosts[0] == host
	})
}

// wouldChangeQueue reports whether setup has a change, other than of its hooks, for one of these queues on the host.
func (p setupPlan) wouldChangeQueue(host string, queues []string) bool {
	return slices.ContainsFunc(p.differences, func(d difference) bool {
		queue, _, _ := strings.Cut(d.item, "@")
		return d.check == "queue-values-wrong" && slices.Contains(d.hosts, host) && slices.Contains(queues, queue)
	})
}
