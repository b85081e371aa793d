package plan

import (
	"math"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// standardUrgency is Grid Engine's for a slot.
const standardUrgency = "1000"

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

var waitingWeight = schedulerEntry("weight_waiting_time")

// builtInWaitingWeight makes an hour count as a slot does. Grid Engine's installer replaces it with 0.
const builtInWaitingWeight = "0.278000"

// waitingSettings let a job catch up, by waiting, with those that the JSV puts ahead. Without that the JSV puts
// none ahead. The weight stays 0, or becomes that again, where it would wear down an order of the site's own.
func (v *view) waitingSettings() (settings Settings) {
	outweighsASlot := func(row qconf.Complex) bool {
		urgency, _ := strconv.ParseFloat(row.Urgency, 64)
		return row.Name != attribute.Urgency && math.Abs(urgency) > 1000
	}
	hasOwnUrgency := slices.ContainsFunc(v.Complexes.Rows, outweighsASlot)
	isZero := v.SchedulerConfiguration.Get(waitingWeight.Entry) != "" && v.weight(waitingWeight.Entry) == 0
	_, wasSet := v.Record.at(waitingWeight)
	switch {
	case v.declinesJSV(), v.sitesOrderCounts(), hasOwnUrgency && !isZero:
		settings = v.originalWeight(waitingWeight)
		settings.caution("setup had raised it to put jobs for several or for large cards first, which it no longer does: " +
			"the site has an order of its own, or no JSV")
	case !isZero || !v.placesJobs():
	case hasOwnUrgency, wasSet && v.asked != nil:
		v.notes.add("jobs for several or for large cards do not go first while %s is 0; qconf -msconf can make it %s",
			waitingWeight.Entry, builtInWaitingWeight)
	default:
		settings.set(waitingWeight, builtInWaitingWeight)
		settings.caution("for all jobs, an hour of waiting then counts as much as one more slot, and a long wait can " +
			"outweigh override tickets or a small -p; if you put the 0 back, setup leaves it")
	}
	return settings
}
