package setup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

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

// planValues plans for the hosts that a layout concerns, or for the others.
func (u *run) planValues(ofLayouts bool) (p plan) {
	if !ofLayouts && slices.ContainsFunc(u.targets, awaitsFirstReport) {
		p.steps = []step{{say: "wait for the first reports, and store each GPU host's model, memory, capability and capacity"}}
	}
	p.noteTroubledHosts(u.targets)
	var changes []change
	for i, offer := range u.offers {
		if !u.covers(offer.Host) || u.concernsLayout(offer.Host) != ofLayouts || ofLayouts && slices.Contains(u.lackFile, offer.Host) {
			continue
		}
		for _, value := range slices.Concat(ValuesToPin(offer, u.State.Complexes), u.capacities(&p, offer), u.valuesForCopies(offer, u.state.Hosts[i])) {
			changes = append(changes, change{place{hostKind, offer.Host, value.Name}, u.state.Hosts[i].Values.Get(value.Name), value.Value})
		}
	}
	p.changeHosts(changes)
	u.markLayouts(&p, changes)
	return p
}

// markLayouts marks a host in the record from the first change for its layout until the last one
// that takes that back. A run that follows an interrupted one knows by it whose capacity to restore.
func (u *run) markLayouts(p *plan, changes []change) {
	for _, o := range u.targets {
		switch mark := (place{Kind: layoutKind, Object: o.Host}); {
		case !slices.ContainsFunc(changes, func(c change) bool { return c.Object == o.Host }):
		case !o.Layout.IsZero():
			p.steps[0].changes = append(p.steps[0].changes, change{mark, "", "set"})
		case u.record.added(mark) && o.Trusted() && o.Cards > 0 && o.MIG == 0:
			p.changes(change{mark, "set", ""})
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
	_, isOurs := u.record.original(place{hostKind, o.Host, site.Slots.Name}, now)
	switch {
	case hasCopies && (now == "" || isOurs && now != strconv.Itoa(slots)):
		values = values.With(site.Slots.Name, strconv.Itoa(slots))
	case !hasCopies && isOurs:
		values = values.With(site.Slots.Name, "")
	}
	return values
}

// changeHosts adds the steps that change hosts' complex_values. Hosts that need the same share one call.
func (p *plan) changeHosts(changes []change) {
	type call struct{ option, list string }
	byHost := map[string][]change{}
	for _, c := range changes {
		byHost[c.Object] = append(byHost[c.Object], c)
	}
	hosts, recorded := map[call][]string{}, map[call][]change{}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		for option, isFor := range map[string]func(change) bool{
			"-mattr": func(c change) bool { return c.After != "" }, "-dattr": func(c change) bool { return c.After == "" },
		} {
			var items []string
			var some []change
			for _, c := range byHost[host] {
				if isFor(c) {
					items, some = append(items, strings.TrimSuffix(c.Entry+"="+c.After, "=")), append(some, c)
				}
			}
			if key := (call{option, strings.Join(items, ",")}); items != nil {
				hosts[key], recorded[key] = append(hosts[key], host), append(recorded[key], some...)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(hosts), func(a, b call) int { return strings.Compare(a.option+a.list, b.option+b.list) }) {
		say := "set " + key.list + " on " + text.Some(hosts[key])
		if key.option == "-dattr" {
			say = "remove " + key.list + " from the complex_values of " + text.Some(hosts[key])
		}
		p.run(say, append([]string{key.option, "exechost", "complex_values", key.list}, hosts[key]...)...)
		p.changes(recorded[key]...)
	}
}
