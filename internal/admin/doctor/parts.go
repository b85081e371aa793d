package doctor

import (
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

const examineThere = "run gpusensor doctor there"

// checkParts compares what hands out MIG instances, models and shares with what the hosts have now.
func (d *doctor) checkParts(f facts) {
	again := f.setup("--hosts NAMES")
	d.checkMIG(f)
	d.wrongValuesOn("models-changed", f, f.hostsWhere(hasOtherModels), is(""), examineThere, "the models of %s are not those that setup made queues for")
	if !slices.ContainsFunc(f.site.Counts, func(count site.Count) bool { return count.Model != "" }) {
		d.noteOn("models-mixed", f.hostsWhere(func(o site.Offer) bool { return o.Trusted() && o.Layout.Models == nil && o.HasSeveralModels() }),
			setup.MixedHosts(f.site))
	}
	var replaced, onlyWatched, orphans, differing []string
	for i, o := range f.offers {
		host := f.Hosts[i]
		if major, _, _ := strings.Cut(host.Load.Get(attribute.Driver.Name), "."); o.Layout.Shares != nil && len(major) == 3 && major < "615" {
			onlyWatched = append(onlyWatched, o.Host)
		}
		isGone := func(card site.SharedCard) bool { _, isThere := setup.IndexOf(card, host, o.Cards); return !isThere }
		if o.Trusted() && slices.ContainsFunc(o.Layout.Shares, isGone) {
			replaced = append(replaced, o.Host)
		}
		if slices.ContainsFunc(o.Queues, func(queue string) bool {
			return f.site.Parents[queue] != "" && !slices.Contains(o.Queues, f.site.Parents[queue])
		}) {
			orphans = append(orphans, o.Host)
		}
		for queue, wanted := range setup.InstanceValues(f.site, o, host) {
			at := slices.IndexFunc(host.Instances, func(instance cluster.Instance) bool { return instance.Queue == queue })
			lacks := func(value cluster.Entry) bool { return host.Instances[at].Values().Get(value.Name) != value.Value }
			if o.Trusted() && (at < 0 || slices.ContainsFunc(wanted, lacks)) {
				differing = append(differing, queue+"@"+o.Host)
			}
		}
	}
	d.problemOn("cards-missing", f.hostsWhere(func(o site.Offer) bool { return o.Trusted() && o.Cards < o.Layout.Cards }),
		"run gpusensor doctor there; if the cards are gone for good: "+f.setup("--force --hosts NAMES"), "fewer cards are on %s than setup saw")
	d.wrongValuesOn("shared-card-gone", f, replaced, is(""), examineThere, "a shared card of %s is gone or has been replaced, and no job gets a share of it")
	d.noteOn("shares-only-watched", onlyWatched, "the driver on %s cannot hold jobs to their shares, as 615 and later can, so they are only checked at each load report")
	d.problemOn("copy-without-parent", orphans, again, "%s is no longer in a queue, but still takes jobs in its copies")
	d.problemOn("queue-values-wrong", slices.Sorted(slices.Values(differing)), f.setup(""), "missing, or without the complex_values for their MIG instances, models and shared cards: %s")
	d.problemOn("stored-model-wrong", f.hostsWhere(func(o site.Offer) bool { return o.Layout.Models != nil && o.Stored != site.Kind{} }), again,
		"a model, memory or capability in the complex_values of %s hides those of its queues")
	d.noteOn("models-hidden", f.hostsWhere(func(o site.Offer) bool { return o.Up && o.HidesModels() && o.Digest == f.stored.Digest }),
		"a load value hides the models of %s, so no job that names one starts there; if that lasts over two load intervals, restart execd there")
	d.checkCopies(f)
	d.checkQuota(f)
}

func (d *doctor) checkMIG(f facts) {
	var repartitioned, withoutQueue, wronglyOpen []string
	for i, o := range f.offers {
		if o.MIG == 0 && !o.Layout.HasMIG {
			continue
		}
		closed, anyOpen := setup.QueuesClosedToMIG(f.site, f.Hosts[i], func(queue string) bool {
			return slices.ContainsFunc(f.Hosts[i].Instances, func(instance cluster.Instance) bool {
				prolog := instance.Hook("prolog", f.Configurations)
				return instance.Queue == queue && prolog.Calls("prolog") && !prolog.Observes()
			})
		})
		switch differs := f.isRepartitioned(o); {
		case differs && !anyOpen && !o.Layout.HasMIG:
			withoutQueue = append(withoutQueue, o.Host)
		case differs:
			repartitioned = append(repartitioned, o.Host)
		case o.Layout.HasMIG && o.Trusted() && !slices.Equal(closed, o.Layout.ClosedToMIG):
			wronglyOpen = append(wronglyOpen, o.Host)
		}
	}
	isAboutMIG := func(name string) bool { return name == "" || site.IsProfileName(name) }
	d.wrongValuesOn("mig-changed", f, repartitioned, isAboutMIG, "set their capacities with qconf -me", "the MIG instances of %s are not those that setup counted")
	d.problemOn("mig-without-queue", withoutQueue, "qconf -aq, and then gpusensor setup", setup.NoQueueForMIG)
	d.wrongValuesOn("mig-queues-changed", f, wronglyOpen, is(""), examineThere, "the queues of %s that can give a job a MIG instance are not those that setup saw")
}

// isRepartitioned reports whether setup would count other instances than it has.
func (f facts) isRepartitioned(o site.Offer) bool {
	if !o.Trusted() || o.Hardware == nil {
		return false
	}
	if !o.Layout.HasMIG {
		return o.MIG > 0 && f.survey.OtherCountOn(o, f.site, nil) == ""
	}
	return o.MIG == 0 || !maps.Equal(o.Instances, o.Layout.Instances) ||
		slices.ContainsFunc(f.site.Counts, func(count site.Count) bool {
			return count.Profile != "" && o.Total(count.Name).Count != o.Instances[count.Profile]
		})
}

func hasOtherModels(o site.Offer) bool {
	if !o.Trusted() || o.Layout.Models == nil {
		return false
	}
	whole := o.WholeCards()
	for _, model := range o.Layout.Models {
		others := slices.DeleteFunc(slices.Clone(whole), func(index int) bool { return o.Kinds[index].IsLike(model.Kind) })
		if len(whole)-len(others) != model.Cards {
			return true
		}
		whole = others
	}
	return len(whole) > 0
}

// checkCopies finds where a rule for a queue does not hold for its copies.
func (d *doctor) checkCopies(f facts) {
	for _, name := range slices.Sorted(maps.Keys(f.site.Parents)) {
		var entries []string
		for _, entry := range f.Queue(name) {
			isItsOwn := slices.Contains([]string{"qname", "hostlist", "complex_values"}, entry.Name)
			if value, found := f.Queue(f.site.Parents[name]).Lookup(entry.Name); found && !isItsOwn && value != entry.Value {
				entries = append(entries, entry.Name)
			}
		}
		if entries != nil {
			d.note("copy-differs", "%s differs from %s, of which it is a copy, in %s; qconf -mq %[1]s changes that", name, f.site.Parents[name], text.Some(entries))
		}
	}
	disabled := map[string]bool{}
	for _, instance := range f.queueStates {
		disabled[instance.Name()] = strings.Contains(instance.Get("state"), "d")
	}
	var stillOpen []string
	for _, instance := range f.queueStates {
		if disabled[f.site.Parents[instance.Queue]+"@"+instance.Host] && !disabled[instance.Name()] {
			stillOpen = append(stillOpen, instance.Name())
		}
	}
	d.noteOn("copy-enabled", stillOpen, "these copies take jobs although the queue that they are copies of is disabled there; qmod -d closes them too: %s")
	for _, rule := range setup.RulesWithoutCopies(f.State, f.site) {
		d.note("rule-misses-copy", "%s", rule)
	}
}

func (d *doctor) checkQuota(f facts) {
	for _, set := range setup.QuotaSets(f.site) {
		if !slices.ContainsFunc(f.Quotas, set.Equal) {
			d.problem("quota-wrong", f.setup("")+"; or, to do without it: "+f.setup("--quota=false"),
				"the resource quota %s is missing, changed or disabled, so jobs can be sent to cards that are out of service", set.Name)
		}
	}
	d.noteOn("quota-off", f.hostsWhere(func(o site.Offer) bool { return o.Layout.Queues() != nil && !f.site.HasQuota(o.Host) }),
		"without the quota, jobs are sent to a model's or a shared card on %s that is out of service, and requeued")
}
