package plan

import (
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/sys/list"
	"gpusensor/qconf"
)

// standardUrgency is Grid Engine's for a slot.
const standardUrgency = "1000"

// sitesOrderCounts reports whether the site orders waiting jobs by fair share or by its own urgency for
// cards. Ours would outweigh that.
func (v *view) sitesOrderCounts() bool {
	weights := list.Map([]string{"weight_tickets_functional", "weight_tickets_share"}, v.SchedulerConfiguration.Get)
	for _, count := range v.site.Counts {
		row, _ := v.Complexes.Find(count.Name)
		weights = append(weights, row.Urgency)
	}
	return slices.ContainsFunc(weights, func(weight string) bool {
		number, _ := strconv.ParseFloat(weight, 64)
		return number != 0
	})
}

func (v *view) urgencyDefinitions() []qconf.Complex {
	if !v.placesJobs() || v.sitesOrderCounts() {
		return nil
	}
	row := numberDefinition(attribute.Urgency)
	row.Type, row.Urgency = "DOUBLE", standardUrgency
	return []qconf.Complex{row}
}

// urgencySettings keep the complex and its value once they are there, since waiting jobs request it.
// An urgency that the site has written stays.
func (v *view) urgencySettings() (settings Settings) {
	row, isDefined := v.Complexes.Find(attribute.Urgency)
	if !isDefined || !v.placesJobs() {
		return nil
	}
	if v.GlobalHost.Values.Get(row.Name) == "" {
		settings.set(Address{HostKind, Global, row.Name}, strconv.Itoa(attribute.MostUrgency))
	}
	if row.Urgency == standardUrgency && v.sitesOrderCounts() {
		row.Urgency = "0"
		settings.set(Address{Kind: ComplexKind, Object: row.Name}, row.String())
		settings.caution("the site's own policy then orders the jobs for several or for large cards")
	}
	return settings
}
