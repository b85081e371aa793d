package setup

import (
	"maps"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// ValuesToPin returns the model, memory and capability that are missing or wrong in a host's
// complex_values. Only a report without errors counts, and only a complex of the right type.
func ValuesToPin(offer site.Offer, complexes qconf.ComplexList) (values cluster.Object) {
	if !offer.Trusted() || offer.Layout.Models != nil {
		return nil
	}
	differing := offer.Reported.Without(offer.Stored).Values()
	for _, row := range attribute.Pinned {
		definition, _ := complexes.Find(row.Name)
		if value := differing.Get(row.Name); value != "" && definition.Type == row.Type {
			values = values.With(row.Name, value)
		}
	}
	return values
}

func isPinned(name string) bool {
	return slices.ContainsFunc(attribute.Pinned, func(row attribute.Row[attribute.Host]) bool { return row.Name == name })
}

// planPlainValues plans for the hosts that no layout concerns.
func (u *run) planPlainValues() (p plan) {
	if slices.ContainsFunc(u.targets, awaitsFirstReport) {
		p.steps = []step{{say: "wait for the first reports, and store each GPU host's model, memory, capability and capacity"}}
	}
	p.noteTroubledHosts(u.targets)
	u.planValues(&p, func(host string) bool { return !u.concernsLayout(host) })
	return p
}

// planLayoutValues plans for the other hosts, as far as they have the site file.
func (u *run) planLayoutValues() (p plan) {
	u.planValues(&p, func(host string) bool { return u.concernsLayout(host) && !slices.Contains(u.lackFile, host) })
	return p
}

func (u *run) planValues(p *plan, isFor func(host string) bool) {
	var changes []Change
	for i, offer := range u.offers {
		if !u.covers(offer.Host) || !isFor(offer.Host) {
			continue
		}
		for _, value := range slices.Concat(ValuesToPin(offer, u.State.Complexes), u.capacities(p, offer), u.valuesForCopies(offer, u.state.Hosts[i])) {
			changes = append(changes, Change{Address{hostKind, offer.Host, value.Name}, u.state.Hosts[i].Values.Get(value.Name), value.Value})
		}
	}
	p.changeHosts(changes)
	u.markLayouts(p, changes)
}

// markLayouts marks a host in the record from the first change for its layout until the last one
// that takes that back. A run that follows an interrupted one knows by it whose capacity to restore.
func (u *run) markLayouts(p *plan, changes []Change) {
	for _, o := range u.targets {
		switch mark := (Address{Kind: layoutKind, Object: o.Host}); {
		case !slices.ContainsFunc(changes, func(c Change) bool { return c.Object == o.Host }):
		case !o.Layout.IsZero():
			p.steps[0].recorded = append(p.steps[0].recorded, Change{mark, "", "set"})
		case u.record.added(mark) && o.Trusted() && o.Cards > 0 && o.MIG == 0:
			p.alsoRecord(Change{mark, "set", ""})
		}
	}
}

// valuesForCopies returns the changes that a host needs for its copies of a queue. A model of its
// own would hide those of the queues, and each copy would add to its slots.
func (u *run) valuesForCopies(o site.Offer, host cluster.Host) (values cluster.Object) {
	for _, value := range host.Values {
		if o.Layout.Models != nil && isPinned(value.Name) {
			values = values.With(value.Name, "")
		}
	}
	slots := 0
	for _, instance := range host.Instances {
		if own, _ := strconv.Atoi(instance.Get(site.Slots.Name)); !u.isCopy(instance.Queue) {
			slots += own
		}
	}
	hasCopies := slices.ContainsFunc(o.Layout.Queues(), func(queue string) bool { return u.site.Parents[queue] != "" })
	now := host.Values.Get(site.Slots.Name)
	_, isOurs := u.record.original(Address{hostKind, o.Host, site.Slots.Name}, now)
	switch {
	case hasCopies && (now == "" || isOurs && now != strconv.Itoa(slots)):
		values = values.With(site.Slots.Name, strconv.Itoa(slots))
	case !hasCopies && isOurs:
		values = values.With(site.Slots.Name, "")
	}
	return values
}

// changeHosts adds the steps that change hosts' complex_values. Hosts that need the same share one call.
func (p *plan) changeHosts(changes []Change) {
	hostsOf, changesOf := map[string][]string{}, map[string][]Change{}
	add := func(before, after string, some []Change) {
		if len(some) > 0 {
			say := before + itemsOf(some) + after
			hostsOf[say], changesOf[say] = append(hostsOf[say], some[0].Object), append(changesOf[say], some...)
		}
	}
	for _, ofHost := range byObject(changes) {
		add("remove ", " from the complex_values of ", slices.DeleteFunc(slices.Clone(ofHost), func(c Change) bool { return c.After != "" }))
		add("set ", " on ", slices.DeleteFunc(ofHost, func(c Change) bool { return c.After == "" }))
	}
	for _, say := range slices.Sorted(maps.Keys(hostsOf)) {
		p.change(say+text.Some(slices.Sorted(slices.Values(hostsOf[say]))), changesOf[say]...)
	}
}
