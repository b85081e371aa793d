package setup

import (
	"maps"
	"slices"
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
	if !offer.Trusted() {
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

func (u *run) planValues() (p plan) {
	if slices.ContainsFunc(u.targets, awaitsFirstReport) {
		p.steps = []step{{say: "wait for the first reports, and store each GPU host's model, memory, capability and capacity"}}
	}
	p.noteTroubledHosts(u.targets)
	var changes []change
	for i, offer := range u.offers {
		if !u.covers(offer.Host) {
			continue
		}
		for _, value := range append(ValuesToPin(offer, u.State.Complexes), u.capacities(&p, offer)...) {
			changes = append(changes, change{place{hostKind, offer.Host, value.Name}, u.state.Hosts[i].Values.Get(value.Name), value.Value})
		}
	}
	p.changeHosts(changes)
	return p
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
