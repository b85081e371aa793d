package setup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/attribute"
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
	// CopyQueues, unless nil, are the queues that models and shares get copies of: on each host the first that it is in.
	CopyQueues []string
	// Quota turns the resource quota on or off.
	Quota *bool
}

// decideLayouts brings the site up to date with what the hosts report. A host whose report
// cannot be used keeps its layout.
func (u *run) decideLayouts(p *plan) error {
	if !u.mayWrite && u.ByModel == nil && len(u.Shares) == 0 {
		return nil // planSiteFile says so
	}
	if err := u.checkFlagsOfParts(); err != nil {
		return err
	}
	layouts, parents := map[string]site.Layout{}, map[string]string{}
	for i, o := range u.offers {
		layout := o.Layout
		if u.covers(o.Host) && o.Trusted() && u.lacksCards(o) {
			p.note("%s reports %s and had %d, so its MIG instances, models and shares stay as they are; --force goes by those that are left",
				o.Host, text.Count(o.Cards, "GPU"), layout.Cards)
		}
		if u.covers(o.Host) && o.Trusted() && !u.lacksCards(o) && (o.Hardware != nil || o.Cards == 0) {
			var err error
			if layout, err = u.layoutOf(p, o, u.state.Hosts[i], parents); err != nil {
				return err
			}
			layout.Cards = o.Cards
		} else if _, named := u.Shares[o.Host]; named && !awaitsFirstReport(o) {
			return hint.Errorf("run gpusensor doctor there; it needs this version of gpusensor, and all of its cards in order or --force",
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

// lacksCards reports whether the host has lost cards since its layout was made. They may come back.
func (u *run) lacksCards(o site.Offer) bool { return o.Cards < o.Layout.Cards && !u.Force }

// checkFlagsOfParts finds what can be told before any host has reported, and so before any change.
func (u *run) checkFlagsOfParts() error {
	for _, host := range slices.Sorted(maps.Keys(u.Shares)) {
		if len(u.Shares[host]) == 0 {
			continue
		}
		parent, err := u.queueToCopy(host)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(u.InstancesOf(parent), func(i cluster.Instance) bool { return i.Host == host }) {
			return hint.Errorf("see its hostlist: qconf -sq "+parent, "--share names %s, which is not in %s", host, parent)
		}
		if err := u.addCountOfParts(site.ShareCount, host); err != nil {
			return err
		}
	}
	for _, queue := range u.CopyQueues {
		if parent := u.site.Parents[queue]; parent != "" && (u.ByModel != nil && *u.ByModel || len(u.Shares) > 0) {
			return hint.Errorf("name "+parent+" first in --queue", "%s is itself a copy of %s", queue, parent)
		}
	}
	if u.ByModel != nil && *u.ByModel {
		return checkCountSuitsModels(u.site.WithComplexes(u.State.Complexes))
	}
	return nil
}

// queueToCopy returns one of CopyQueues, or else the only queue that the site has on the host.
func (u *run) queueToCopy(host string) (string, error) {
	var own []string
	for _, instance := range u.Instances {
		if instance.Host == host && !u.isCopy(instance.Queue) {
			own = append(own, instance.Queue)
		}
	}
	if u.CopyQueues != nil {
		return cmp.Or(u.copyQueueAmong(own), u.CopyQueues[0]), nil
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
func (u *run) copyQueueAmong(queues []string) string {
	for _, queue := range u.CopyQueues {
		if slices.Contains(queues, queue) {
			return queue
		}
	}
	return ""
}

func nilIfEmpty[Value any](m map[string]Value) map[string]Value {
	if len(m) == 0 {
		return nil
	}
	return m
}

// layoutOf adds the queues that it needs to parents.
func (u *run) layoutOf(p *plan, o site.Offer, host cluster.Host, parents map[string]string) (layout site.Layout, err error) {
	u.planMIG(p, o, host, &layout)
	earlier := o.Layout
	if layout.Shares, err = u.sharesOf(o, host, parents); err != nil {
		return layout, err
	}
	o.Layout = layout
	if !o.HasSeveralModels() {
		return layout, nil
	}
	parent, isAsked := "", u.ByModel != nil && hasAll(u.ModelHosts, []string{o.Host})
	switch {
	case isAsked && !*u.ByModel:
	case isAsked && u.copyQueueAmong(o.Queues) != "":
		parent = u.copyQueueAmong(o.Queues)
	case earlier.Models != nil:
		parent = earlier.Models[0].Queue
	case isAsked && o.Queues != nil:
		if parent, err = u.queueToCopy(o.Host); err != nil {
			return layout, err
		}
	}
	if !u.isEnforced(host, parent) {
		if !slices.ContainsFunc(u.site.Counts, func(count site.Count) bool { return count.Model != "" }) {
			p.noteOfHosts(MixedHosts(u.site.WithComplexes(u.State.Complexes)), o.Host)
		}
		return layout, nil
	}
	layout.Models = modelQueues(o, parent, parents)
	return layout, checkCountSuitsModels(u.site.WithComplexes(u.State.Complexes))
}

// MixedHosts says what cannot be asked of hosts with several models, and takes their names.
func MixedHosts(s site.Site) string {
	remedy := "gpusensor setup --by-model changes that"
	if checkCountSuitsModels(s) != nil {
		remedy = "a count for each model changes that, as in gpusensor setup --count h100,t4"
	}
	return "the cards of %s differ, so no job that asks for a " + attribute.Model.Name + " runs there, and " + attribute.Memory.Name + " and " +
		attribute.Capability.Name + " are those of the least card; " + remedy
}

// isEnforced reports whether the host's instance of the queue has hooks that hand out cards, or is about to.
func (u *run) isEnforced(host cluster.Host, queue string) bool {
	i := slices.IndexFunc(host.Instances, func(instance cluster.Instance) bool { return instance.Queue == queue })
	if i < 0 {
		return false
	}
	if !u.SensorOnly && !u.leavesEnforced(host.Name) && (u.Told.Queues == nil || slices.Contains(u.Told.Queues, queue)) && u.covers(host.Name) {
		return !u.Observe
	}
	prolog := host.Instances[i].Hook("prolog", u.Configurations)
	return prolog.Calls("prolog") && !prolog.Observes()
}

// leavesEnforced reports whether the run only observes, and another scope of the cover enforces on the host.
func (u *run) leavesEnforced(host string) bool { return u.Observe && u.Replays && u.HasWrapper(host) }

// modelQueues leaves the model with the most cards in the parent, so that least changes for
// those who name that queue. A model whose cards all have MIG on gets a queue too, for the jobs
// that ask for an instance of that model.
func modelQueues(o site.Offer, parent string, parents map[string]string) (models []site.ModelQueue) {
	whole := o.WholeCards()
	for index, kind := range o.Kinds {
		if o.Layout.IsShared(index) {
			continue
		}
		at := slices.IndexFunc(models, func(m site.ModelQueue) bool { return m.Kind.IsLike(kind) })
		if at < 0 {
			at, models = len(models), append(models, site.ModelQueue{Label: labelOf(kind, index, models), Kind: kind})
		}
		if slices.Contains(whole, index) {
			models[at].Cards++
		}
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

func checkCountSuitsModels(s site.Site) error {
	whole := s.OfWholeCards()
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
	isOurs := u.record.added(Address{Kind: complexKind, Object: count.Name})
	if i := slices.IndexFunc(u.State.Complexes.Rows, func(row qconf.Complex) bool { return row.Shortcut == count.Name }); !taken && i >= 0 {
		return hint.Errorf("change that with qconf -mc", "%s needs the complex %s, which is the shortcut of %s", host, count.Name, u.State.Complexes.Rows[i].Name)
	}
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
