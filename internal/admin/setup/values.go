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

// ValuesToPin returns the values of its kind that a host's complex_values should have and
// have not. Only a report without errors counts, and only a complex of the right type.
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

func pinnedNames() (names []string) {
	for _, row := range attribute.Pinned {
		names = append(names, row.Name)
	}
	return names
}

// hostChanges gathers hosts by the change that they need, so that one call serves them all.
type hostChanges map[string][]string

func (c hostChanges) add(host string, values cluster.Object) {
	var items []string
	for _, e := range values {
		items = append(items, e.Name+"="+e.Value)
	}
	if list := strings.Join(items, ","); list != "" {
		c[list] = append(c[list], host)
	}
}

func (p *plan) setValues(changes hostChanges) {
	for _, list := range slices.Sorted(maps.Keys(changes)) {
		p.run("set "+list+" on "+text.Some(changes[list]),
			append([]string{"-mattr", "exechost", "complex_values", list}, changes[list]...)...)
	}
}

func (p *plan) removeValues(hosts []cluster.Host, names []string) {
	changes := hostChanges{}
	for _, h := range hosts {
		present := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return h.Values.Get(name) == "" })
		if list := strings.Join(present, ","); list != "" {
			changes[list] = append(changes[list], h.Name)
		}
	}
	for _, list := range slices.Sorted(maps.Keys(changes)) {
		p.run("remove "+list+" from the complex_values of "+text.Some(changes[list]),
			append([]string{"-dattr", "exechost", "complex_values", list}, changes[list]...)...)
	}
}
