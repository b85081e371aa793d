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

func (d *doctor) checkCapacities(f facts) {
	d.section("capacities")
	uncounted := func(o site.Offer) bool {
		return o.Trusted() && o.Cards > 0 && o.MIG == 0 && o.Capacities == nil && f.survey.OtherCountOn(o, f.site, nil) == ""
	}
	d.wrongValuesOn("capacity-missing", f, f.hostsWhere(uncounted), f.site.HasCount,
		"give them a capacity, or a queue, as on the site's other hosts", "none on %s, so no GPU job runs there")
	for _, count := range f.site.Counts {
		d.wrongValuesOn("rsmap-without-ids", f, f.hostsWhere(func(o site.Offer) bool { return count.LacksIDs(o.OnHost(count.Name)) }),
			is(count.Name), "give them with qconf -me", count.Name+" is an RSMAP, but has no ids on %s")
		d.problemOn("forced-count-on-host", f.hostsWhere(func(o site.Offer) bool {
			return count.IsForced() && o.OnHost(count.Name).Set && inSomeQueuesOnly(o, count)
		}),
			"qconf -dattr exechost complex_values "+count.Name+" NAMES", count.Name+" is FORCED and has a capacity on the host as well as in a queue, which shuts all other jobs out of %s")
	}
	for _, offer := range f.offers {
		for _, count := range append(f.site.OfWholeCards().Counts, site.Slots) {
			d.checkCapacity(f, offer, count)
		}
		d.checkCardsInService(offer)
	}
	d.checkStoredKinds(f)
	d.checkParts(f)
}

func inSomeQueuesOnly(o site.Offer, count site.Count) bool {
	having := slices.DeleteFunc(slices.Clone(o.Capacities), func(c site.Capacity) bool { return c.Name != count.Name || c.Queue == "" })
	return len(having) > 0 && len(having) < len(o.Queues)
}

func (d *doctor) checkCapacity(f facts, o site.Offer, count site.Count) {
	total := o.Total(count.Name)
	if !f.site.Differs(count, o) || total.Count == 0 && (o.Cards == 0 || o.MIG > 0) {
		return
	}
	has, fix := o.Host+" has "+count.Name+"="+total.Text, ""
	cards, _ := f.site.CardsFor(count, o)
	switch {
	case total.Queue != "":
		has, fix = has+" in "+total.Queue, "qconf -mq "+total.Queue
	case o.Cards == 0:
		fix = "qconf -dattr exechost complex_values " + count.Name + " " + o.Host
	case cards == 0 && !count.IsGeneral():
		fix = "if it is for the cards that are there: gpusensor setup --count " + count.Name + "=MODEL; else take it out with qconf -me " + o.Host
	default:
		fix = strings.ReplaceAll(f.remedyFor(o.Host, is(count.Name), "qconf -me NAMES"), "NAMES", o.Host)
	}
	switch {
	case o.Cards == 0:
		d.at(o.Host).problem("capacity-without-cards", fix, "%s, but no GPU", has)
	case total.Queue != "" && total.Count < cards: // a site may keep cards back
		d.at(o.Host).note("cards-kept-back", "%s, and %s", has, text.Count(cards, "GPU"))
	case count.IsGeneral() && !o.Layout.IsZero():
		d.at(o.Host).problem("capacity-wrong", fix, "%s but %s to hand out whole", has, text.Count(cards, "GPU"))
	case !count.IsGeneral():
		d.at(o.Host).problem("capacity-wrong", fix, "%s but %s of the model %s", has, text.Count(cards, "GPU"), count.Model)
	default:
		d.at(o.Host).problem("capacity-wrong", fix, "%s but %s", has, text.Count(cards, "GPU"))
	}
}

// checkCardsInService tells cards that are drained on purpose from those that have failed, on any host.
func (d *doctor) checkCardsInService(o site.Offer) {
	if o.Cards == 0 {
		return
	}
	if o.Drained > 0 {
		d.at(o.Host).note("cards-drained", "%s drained on %s", text.Count(o.Drained, "GPU"), o.Host)
	}
	fix := "run gpusensor doctor on " + o.Host + ", which names the cards and their remedies"
	most := 0
	for _, capacity := range o.Capacities {
		if capacity.Name != site.ShareCount.Name && !site.IsProfileName(capacity.Name) {
			most = max(most, min(capacity.Cards(), o.Cards))
		}
	}
	switch inService := o.Cards - o.Unusable + o.Drained; {
	case o.Faulty > 0:
		d.at(o.Host).problem("cards-faulty", fix, "%s has %s", o.Host, text.Count(o.Faulty, "faulty GPU"))
	case inService < most:
		d.at(o.Host).problem("cards-out-of-service", fix, "%s has a capacity of %d but %s in service", o.Host, most, text.Count(inService, "GPU"))
	}
}

// wrongKind returns the model, memory and capability in complex_values that the cards do not have.
func wrongKind(values cluster.Object, cards site.Kind) (wrong cluster.Object) {
	differing := cards.Without(site.KindIn(values)).Values()
	for _, row := range attribute.Pinned {
		if value := values.Get(row.Name); value != "" && differing.Get(row.Name) != "" {
			wrong = wrong.With(row.Name, value)
		}
	}
	return wrong
}

// checkStoredKinds finds a model, memory or capability in complex_values that hides the
// reported one: the scheduler then sends jobs that the prolog has to refuse, or none.
func (d *doctor) checkStoredKinds(f facts) {
	d.problemOn("stored-model-wrong", f.hostsWhere(func(o site.Offer) bool { return setup.ValuesToPin(o, f.Complexes) != nil }),
		f.setup("--hosts NAMES"), "the pinned model, memory or capability does not match the hardware on %s")
	var global cluster.Object
	inQueues := map[string][]string{}
	for i, o := range f.offers {
		if o.Layout.Models != nil { // checkParts sees to those
			continue
		}
		d.checkStoredKind(o, f.Hosts[i], f)
		for _, value := range wrongKind(f.GlobalHost.Values, o.Reported) {
			global = global.With(value.Name, value.Value)
		}
		for _, instance := range f.Hosts[i].Instances {
			for _, value := range wrongKind(instance.Values(), o.Reported) {
				inQueues[value.Name] = append(inQueues[value.Name], instance.Name())
			}
		}
	}
	for _, value := range global {
		d.problem("stored-model-wrong", "qconf -dattr exechost complex_values "+value.Name+" global", "the global host has %s=%s, which not all cards match", value.Name, value.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(inQueues)) {
		d.problemOn("stored-model-wrong", inQueues[name], "take it out of the queue's complex_values with qconf -mq", "the stored "+name+" does not match the hardware in %s")
	}
}

// checkStoredKind finds what setup would not correct on a host.
func (d *doctor) checkStoredKind(o site.Offer, host cluster.Host, f facts) {
	if o.Reporting && !o.HasGPUs() {
		for _, value := range o.Stored.Values() {
			d.at(o.Host).problem("stored-model-wrong", "qconf -dattr exechost complex_values "+value.Name+" "+o.Host, "%s has %s=%s, but no GPU", o.Host, value.Name, value.Value)
		}
	}
	for _, value := range wrongKind(host.Values, o.Reported) {
		if setup.ValuesToPin(o, f.Complexes).Get(value.Name) == "" {
			d.at(o.Host).problem("stored-model-wrong", "qconf -me "+o.Host, "%s has %s=%s, but reports %s", o.Host, value.Name, value.Value, o.Reported.Values().Get(value.Name))
		}
	}
}
