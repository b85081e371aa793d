package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// Parts says how to hand out more than whole cards of one pool. What it leaves open stays as it is.
type Parts struct {
	// ByModel gives each model of a host that has several a queue, or takes that back.
	ByModel *bool
	// Shares has the cards to set aside on each host; none to end that there.
	Shares map[string][]int
	// Quota turns the resource quota on or off.
	Quota *bool
}

// resolveShares replaces the hosts and @groups of the Shares by execution hosts.
func (r Runner) resolveShares(ctx context.Context, want Setup) (map[string][]int, error) {
	resolved := map[string][]int{}
	for name, cards := range want.Shares {
		hosts, err := r.Cluster.Resolve(ctx, []string{name})
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			if !want.covers(host) {
				return nil, hint.Errorf("add it to --hosts", "--share names %s, which is not among the hosts to set up", host)
			}
			resolved[host] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(resolved[host], cards))))
		}
	}
	return resolved, nil
}

// decideLayouts brings the site up to date with what the hosts report. A host whose report
// cannot be used keeps its layout.
func (u *run) decideLayouts(p *plan) error {
	if !mayWrite(u.commonDir) && u.ByModel == nil && len(u.Shares) == 0 {
		return nil // planSiteFile says so
	}
	layouts, parents := map[string]site.Layout{}, map[string]string{}
	for i, o := range u.offers {
		layout := o.Layout
		if u.covers(o.Host) && o.Trusted() && (o.Hardware != nil || o.Cards == 0) {
			var err error
			if layout, err = u.layoutOf(p, o, u.state.Hosts[i], parents); err != nil {
				return err
			}
		} else if _, named := u.Shares[o.Host]; named && !awaitsFirstReport(o) {
			return hint.Errorf("run gpusensor doctor there; it needs this version of gpusensor, and all of its cards in order",
				"--share names %s, which does not report its cards", o.Host)
		}
		for _, queue := range layout.Queues() {
			if parent := u.site.Parents[queue]; parent != "" && parents[queue] == "" {
				parents[queue] = parent
			}
		}
		if !layout.IsZero() {
			layouts[o.Host] = layout
		}
	}
	u.site.Layouts, u.site.Parents = nilIfEmpty(layouts), nilIfEmpty(parents)
	return u.addCountsOfParts()
}

func nilIfEmpty[Value any](m map[string]Value) map[string]Value {
	if len(m) == 0 {
		return nil
	}
	return m
}

// layoutOf adds the queues that it needs to parents.
func (u *run) layoutOf(p *plan, o site.Offer, host cluster.Host, parents map[string]string) (layout site.Layout, err error) {
	if o.MIG > 0 && u.mayCountInstances(p, o) {
		layout.HasMIG, layout.Instances = true, o.Instances
	}
	earlier := o.Layout
	if layout.Shares, err = u.sharesOf(o, host, parents); err != nil {
		return layout, err
	}
	o.Layout = layout
	if !o.HasSeveralModels() {
		return layout, nil
	}
	parent := ""
	if u.ByModel == nil && earlier.Models != nil {
		parent = earlier.Models[0].Queue
	} else if u.ByModel != nil && *u.ByModel {
		parent = u.Told.Queues[0]
	}
	if !u.isEnforced(host, parent) {
		if !slices.ContainsFunc(u.site.Counts, func(count site.Count) bool { return count.Model != "" }) {
			p.noteOfHosts(MixedHosts, o.Host)
		}
		return layout, nil
	}
	layout.Models = modelQueues(o, parent, parents)
	return layout, u.checkCountSuitsModels()
}

// MixedHosts says what cannot be asked of hosts with several models, and takes their names.
var MixedHosts = "the cards of %s differ, so no job that asks for a " + attribute.Model.Name + " runs there, and " + attribute.Memory.Name + " and " +
	attribute.Capability.Name + " are those of the least card; gpusensor setup --queue QUEUE --by-model changes that"

// mayCountInstances is false for a host on which the site counts them in a way of its own.
func (u *run) mayCountInstances(p *plan, o site.Offer) bool {
	if o.Layout.HasMIG {
		return true
	}
	if u.survey.OtherCountOn(o, u.site, u.Ignore) != "" {
		return false
	}
	for _, count := range u.site.OfWholeCards().Counts {
		if total := o.Total(count.Name); total.Cards() > o.Cards && !u.Force {
			p.note("%s has %s=%s, which seems to count MIG instances, and which the hooks cannot hand out; --force gives each profile a count of its own",
				o.Host, count.Name, total.Text)
			return false
		}
	}
	return true
}

// isEnforced reports whether the host's instance of the queue has hooks that hand out cards, or is about to.
func (u *run) isEnforced(host cluster.Host, queue string) bool {
	i := slices.IndexFunc(host.Instances, func(instance cluster.Instance) bool { return instance.Queue == queue })
	if i < 0 {
		return false
	}
	if slices.Contains(u.Told.Queues, queue) && u.covers(host.Name) {
		return !u.Observe
	}
	prolog := host.Instances[i].Hook("prolog", u.Configurations)
	return prolog.Calls("prolog") && !prolog.Observes()
}

func (u *run) sharesOf(o site.Offer, host cluster.Host, parents map[string]string) (shares []site.SharedCard, err error) {
	cards, named := u.Shares[o.Host]
	var parent string
	if named {
		parent = u.Told.Queues[0]
	}
	for _, card := range o.Layout.Shares {
		if !named {
			cards, parent = append(cards, card.Card), u.site.Parents[card.Queue]
		}
	}
	if cards == nil || !u.isEnforced(host, parent) {
		if named && cards != nil {
			return nil, hint.Errorf("see its hostlist: qconf -sq "+parent, "--share names %s, which is not in %s", o.Host, parent)
		}
		return nil, nil
	}
	remedy := "name the cards to share there, as in --queue " + parent + " --share " + o.Host + ":0,1, or none with " + o.Host + ":none"
	for _, index := range cards {
		switch {
		case index >= o.Cards:
			return nil, hint.Errorf(remedy, "%s has no GPU %d to share: it has %s, numbered from 0", o.Host, index, text.Count(o.Cards, "GPU"))
		case o.Hardware[index].MIG:
			return nil, hint.Errorf(remedy, "GPU %d of %s cannot be shared, since it has MIG on", index, o.Host)
		case o.Hardware[index].Allocatable == 0:
			return nil, hint.Errorf(remedy, "GPU %d of %s cannot be shared, since it does not report its memory", index, o.Host)
		}
		card := site.SharedCard{Card: index, UUID: host.Load.Get(attribute.CardPrefix(index) + attribute.CardUUID.Name), Bytes: o.Hardware[index].Allocatable}
		card.Queue = site.CopyName(parent, card.Label())
		shares, parents[card.Queue] = append(shares, card), parent
	}
	return shares, nil
}

// modelQueues leaves the model with the most cards in the parent, so that least changes for
// those who name that queue.
func modelQueues(o site.Offer, parent string, parents map[string]string) (models []site.ModelQueue) {
	for _, index := range o.WholeCards() {
		kind := o.Kinds[index]
		at := slices.IndexFunc(models, func(m site.ModelQueue) bool { return m.Kind.IsLike(kind) })
		if at < 0 {
			at, models = len(models), append(models, site.ModelQueue{Label: labelOf(kind, index, models), Kind: kind})
		}
		models[at].Cards++
		models[at].Kind.Memory = min(models[at].Kind.Memory, kind.Memory)
	}
	slices.SortStableFunc(models, func(a, b site.ModelQueue) int { return b.Cards - a.Cards })
	models[0].Queue = parent
	for i := 1; i < len(models); i++ {
		models[i].Queue = site.CopyName(parent, models[i].Label)
		parents[models[i].Queue] = parent
	}
	return models
}

// labelOf returns a word for the model that none of the others has: a100, or else a100_80g.
func labelOf(kind site.Kind, firstCard int, others []site.ModelQueue) string {
	word := cmp.Or(site.ModelInName(kind.Model), "model")
	for _, label := range []string{word, fmt.Sprintf("%s_%.0fg", word, kind.Memory/(1<<30))} {
		if !slices.ContainsFunc(others, func(m site.ModelQueue) bool { return m.Label == label }) {
			return label
		}
	}
	return fmt.Sprint(word, "_card", firstCard)
}

func (u *run) checkCountSuitsModels() error {
	whole := u.site.WithComplexes(u.State.Complexes).OfWholeCards()
	if main := whole.Main(); len(whole.Counts) == 1 && main.IsGeneral() && !main.Boolean && !main.IsRSMAP() && whole.SlotQueues == nil {
		return nil
	}
	return hint.Errorf("leave out --by-model, and give each model a count of its own, as in --count h100,t4",
		"--by-model needs the cards to be counted by one plain number that a queue can have. %s", survey.Describe(whole))
}

// addCountsOfParts adds those that the layouts need. One that is no longer needed stays, as
// waiting jobs may request it.
func (u *run) addCountsOfParts() error {
	for _, host := range slices.Sorted(maps.Keys(u.site.Layouts)) {
		layout := u.site.Layouts[host]
		var counts []site.Count
		for _, profile := range slices.Sorted(maps.Keys(layout.Instances)) {
			counts = append(counts, site.ProfileCount(profile))
		}
		if layout.Shares != nil {
			counts = append(counts, site.ShareCount)
		}
		for _, count := range counts {
			if err := u.addCountOfParts(count, host); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *run) addCountOfParts(count site.Count, host string) error {
	if known, found := u.site.Count(count.Name); found && !known.IsWhole() {
		return nil
	}
	row, taken := u.State.Complexes.Find(count.Name)
	isOurs := u.record.added(place{Kind: complexKind, Object: count.Name})
	switch {
	case count.Profile != "" && !site.IsProfileName(count.Name):
		return hint.Errorf("leave that host out with --hosts", "%s reports the MIG profile %.60q, which cannot name a complex", host, count.Profile)
	case u.site.HasCount(count.Name):
		return hint.Errorf("leave it out of --count", "%s is set to count whole cards, and is needed for parts of those of %s", count.Name, host)
	case taken && !isOurs && (count.Share || site.PerOf(row) == ""):
		return hint.Errorf("rename or remove it with qconf -mc", "%s needs the complex %s, and the site has its own (%s)", host, count.Name, meaning(row))
	}
	u.site = u.site.WithCount(count)
	return nil
}
