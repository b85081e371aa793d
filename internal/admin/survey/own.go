package survey

import (
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// SitesOwn returns the cluster without what setup has added for MIG instances, models,
// shares and quotas, which a survey would take for habits of the site's.
func SitesOwn(state cluster.State, s site.Site, ignored []string) cluster.State {
	state.Complexes.Rows = slices.DeleteFunc(slices.Clone(state.Complexes.Rows), func(row qconf.Complex) bool {
		isIgnored := slices.Contains(ignored, row.Name) || slices.Contains(s.Ignored, row.Name)
		return site.IsHeld(row.Name) || site.IsProfileName(row.Name) && site.PerOf(row) != "" && !isIgnored
	})
	if s.Layouts == nil {
		return state
	}
	state.Queues = slices.DeleteFunc(slices.Clone(state.Queues), func(queue cluster.Object) bool {
		return s.Parents[queue.Get("qname")] != ""
	})
	state.Instances = slices.DeleteFunc(slices.Clone(state.Instances), func(i cluster.Instance) bool {
		return s.Parents[i.Queue] != ""
	})
	main := s.Main()
	for n, i := range state.Instances {
		if _, isByModel := s.Layouts[i.Host].ModelIn(i.Queue); isByModel && !slices.Contains(main.Queues, i.Queue) {
			state.Instances[n].Object = i.With("complex_values", i.Values().Without(main.Name).Assignments())
		}
	}
	return state
}
