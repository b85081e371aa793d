package placement

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// WithoutZero ends the change that is told of a job whose request for none of a count has been taken out.
const WithoutZero = "(in place of a request for no GPU)"

// withoutZeros returns the items of a -l without those that ask for none of a count. While a user holds more cards
// than a budget's quota allows, the scheduler takes even none for too many. A zero also keeps a job to the queue
// instances that have the count, so it stays unless the job can be kept to the same ones without it.
func withoutZeros(c *model.Cluster, items []string) (_ []string, isChanged bool) {
	var counts []site.Count
	rest := list.Where(items, func(item string) bool {
		name, value, _ := strings.Cut(item, "=")
		at := slices.IndexFunc(c.Site.Counts, func(count site.Count) bool { return count.IsCalled(name) })
		if amount, isAmount := qstat.Amount(value); at < 0 || !isAmount || amount != 0 {
			return true
		}
		counts = append(counts, c.Site.Counts[at])
		return false
	})
	isNeeded := func(count site.Count) bool { return count.Default > 0 || count.IsForced() }
	if counts == nil || slices.ContainsFunc(counts, isNeeded) {
		return items, false
	}
	areAll, areThoseWithAModel := true, true
	for _, host := range c.Supplies {
		for _, instance := range host.Instances {
			place := fit.Instance{Supply: &host, QueueInstance: &instance}
			lacks := func(count site.Count) bool { _, has := place.Value(count.Name); return !has }
			hasCounts := !slices.ContainsFunc(counts, lacks)
			areAll, areThoseWithAModel = areAll && hasCounts, areThoseWithAModel && hasCounts == (place.Model() != "")
		}
	}
	namesKind := slices.ContainsFunc(rest, func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return attribute.IsPinned(name)
	})
	switch {
	case areAll, areThoseWithAModel && namesKind:
		return rest, true
	case areThoseWithAModel:
		return append(rest, attribute.Model.Name+"=*"), true
	}
	return items, false
}
