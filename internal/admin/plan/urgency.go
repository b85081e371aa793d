package plan

import (
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

var standardUrgency = strconv.Itoa(site.StandardUrgency)

// sitesOrderCounts reports whether the site orders waiting jobs by fair share or by its own urgency for
// cards. Ours would outweigh that.
func (v *view) sitesOrderCounts() bool {
	return v.sitesTickets() > 0 || slices.ContainsFunc(v.site.Counts, func(count site.Count) bool {
		row, _ := v.Complexes.Find(count.Name)
		urgency, _ := strconv.ParseFloat(row.Urgency, 64)
		return urgency != 0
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
