package plan

import (
	"cmp"
	"maps"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/qconf"
)

// mostGroups bounds the soft requests of a job, each of which the scheduler tests on every queue instance.
// Each size of card may have two in any case, or none of its hosts would stay free.
const mostGroups = 9

// cardPlace is where whole cards of one kind are: on a host or, where that is split by model, in one of its queues.
type cardPlace struct{ host, queue string }

// preferences has the complex_values that tell jobs which cards to take first; see attribute.Preference.
type preferences struct {
	steps   int
	groupOf map[cardPlace]int
}

// preferences orders the cards by their memory, so that a job gets the smallest that is free. Among
// those of one size it fills one group of hosts after another, the smaller hosts first, so that
// whole hosts stay free.
func (v *view) preferences() (p preferences) {
	isInUse := v.Record.added(Address{Kind: ComplexKind, Object: attribute.Preference(1)})
	if !v.placesJobs() && !isInUse {
		return p
	}
	type cards struct {
		cardPlace
		count int
	}
	bySize, main := map[float64][]cards{}, v.site.Main().Name
	for _, o := range v.offers {
		for _, model := range o.Layout.Models {
			ofModel := cards{cardPlace{o.Host, model.Queue}, model.Cards}
			bySize[model.Kind.Memory] = append(bySize[model.Kind.Memory], ofModel)
		}
		// What is stored keeps the order as it is while a host is down or has lost a card.
		memory := o.Stored.Memory
		if o.Trusted() {
			memory = cmp.Or(o.Reported.Memory, memory)
		}
		if o.Layout.Models == nil && memory > 0 {
			ofHost := cards{cardPlace{host: o.Host}, max(o.Cards, o.OnHost(main).Cards())}
			bySize[memory] = append(bySize[memory], ofHost)
		}
	}
	p.groupOf = map[cardPlace]int{}
	first := 0
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		alike := bySize[size]
		slices.SortStableFunc(alike, func(a, b cards) int { return cmp.Compare(a.count, b.count) })
		groups := min(len(alike), max(mostGroups/len(bySize), 2))
		for i, some := range alike {
			p.groupOf[some.cardPlace] = first + i*groups/len(alike)
		}
		first += groups
	}
	p.steps = max(first-1, 0)
	return p
}

func (p preferences) definitions() (rows []qconf.Complex) {
	for step := 1; step <= p.steps; step++ {
		rows = append(rows, numberDefinition(attribute.Preference(step)))
	}
	return rows
}

func (p preferences) of(place cardPlace) (values cluster.Object) {
	group, hasCards := p.groupOf[place]
	for step := group + 1; hasCards && step <= p.steps; step++ {
		values = values.With(attribute.Preference(step), "1")
	}
	return values
}

// changesOn returns those of a host's own values that differ.
func (p preferences) changesOn(host cluster.Host) (values cluster.Object) {
	wanted := p.of(cardPlace{host: host.Name})
	for _, value := range host.Values {
		if attribute.IsPreference(value.Name) && wanted.Get(value.Name) == "" {
			values = values.With(value.Name, "")
		}
	}
	for _, value := range wanted {
		if host.Values.Get(value.Name) == "" {
			values = append(values, value)
		}
	}
	return values
}
