package plan

import (
	"slices"
	"strings"
	"sync"

	"gpusensor/complexgen"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/text"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// sensorComplexes has all that setup could define for the sensor, by their names.
var sensorComplexes = sync.OnceValue(func() map[string]qconf.Complex {
	byName := map[string]qconf.Complex{}
	for _, row := range complexgen.Definitions(source.MaxGPUs, sensor.Options{}) {
		byName[row.Name] = row
	}
	return byName
})

// complexesToRemove returns those that setup added. Where there is no record of that, it is
// sure of a sensor's complex that is defined just as setup would, and of nothing else.
func (r *remover) complexesToRemove() (names []string) {
	if !r.All {
		return nil
	}
	var unsure []string
	for _, row := range r.Complexes.Rows {
		c, recorded := r.Record.at(Address{Kind: ComplexKind, Object: row.Name})
		asSetupWould, isSensors := sensorComplexes()[row.Name]
		switch {
		case recorded && c.Before == "":
			names = append(names, row.Name)
		case recorded || !r.Record.Partial:
		case isSensors && row.Shortcut == asSetupWould.Shortcut && meaning(row) == meaning(asSetupWould):
			names = append(names, row.Name)
		case isSensors, r.mayBeOurCount(row):
			unsure = append(unsure, row.Name)
		case r.Stored.HasCount(row.Name):
			r.notes.add("%s is the site's own definition; it stays, with its capacities", row.Name)
		}
	}
	if r.Force {
		return append(names, unsure...)
	}
	if unsure != nil {
		r.notes.add("there is no record of whether setup added %s, so that stays, with any capacities; --force removes it",
			text.Some(unsure))
	}
	return names
}

// mayBeOurCount reports whether a release that kept no record could have added the complex.
func (r *remover) mayBeOurCount(row qconf.Complex) bool {
	row.Extra = nil
	return row.Name == r.Consumable && row.String() == countDefinition(row.Name, site.PerJob).String()
}

// keepsValue reports whether an item of complex_values is a capacity or the like, which goes only with All.
func (r *remover) keepsValue(name string) bool {
	return !r.All && !isPinned(name) && name != attribute.CUDAVersion.Name
}

// hostValues are for the items of the hosts' complex_values that the inverse does not settle,
// given the complexes that go.
func (r *remover) hostValues(removed []string) (settings Settings) {
	counts := r.Stored.WithComplexes(r.Complexes)
	var doubled, edited []string
	for _, host := range r.Hosts {
		for _, value := range host.Values {
			where := Address{HostKind, host.Name, value.Name}
			c, recorded := r.Record.at(where)
			switch {
			case slices.Contains(removed, value.Name), attribute.IsOrder(value.Name),
				isPinned(value.Name) && !recorded && r.Record.Partial:
				settings.set(where, "")
			case r.keepsValue(value.Name),
				recorded && (value.Value == c.Before || r.Record.hasLeft(where, value.Value)):
			case recorded:
				edited = append(edited, value.Name+" on "+host.Name)
			case r.Record.Partial && isAlsoInQueue(counts.Offer(host), value.Name):
				if doubled = append(doubled, value.Name+" on "+host.Name); r.Force {
					settings.set(where, "")
				}
			}
		}
	}
	if edited != nil {
		r.notes.add("these values have been edited since setup, and stay: %s", text.Some(edited))
	}
	if doubled != nil && !r.Force {
		r.notes.add("there is no record of whether setup added these capacities beside those of the queues, "+
			"so they stay; --force removes them: %s", text.Some(doubled))
	}
	return settings
}

// cautionOfStrandedJobs names the waiting jobs that request a stored value which goes while its complex stays.
func (r *remover) cautionOfStrandedJobs(all Settings, removed []string) {
	for _, row := range append(slices.Clip(attribute.Pinned), attribute.CUDAVersion) {
		waiting := r.jobNumbers(func(job qstat.Row) bool { return job.Host == "" && job.Requests(row.Name) })
		if waiting == nil || slices.Contains(removed, row.Name) {
			continue
		}
		for i, setting := range all {
			if setting.Entry == row.Name && setting.Value == "" {
				all[i:i+1].caution("these waiting jobs request %s, and will never start: %s; "+
					"afterwards give each its -l without that, with qalter, or submit it again", row.Name, text.Some(waiting))
			}
		}
	}
}

// sameValue allows for qconf, which prints the ids 0 1 2 as 0-2. Ids with characteristics are the site's own.
func sameValue(a, b string) bool {
	if strings.Contains(a+b, "[") {
		return a == b
	}
	first, second := site.ParseCapacity(a), site.ParseCapacity(b)
	return a == b || first.IDs != nil && first.Count == second.Count && slices.Equal(first.IDs, second.IDs)
}

func isAlsoInQueue(o site.Offer, count string) bool {
	return slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool {
		return c.Name == count && c.Queue != "" && c.Count > 0
	})
}

// complexSettings remove the named ones, and give those that setup replaced their former definitions.
func (r *remover) complexSettings(removed []string) (settings Settings) {
	if !r.All {
		return nil
	}
	for _, row := range r.Complexes.Rows {
		where := Address{Kind: ComplexKind, Object: row.Name}
		if slices.Contains(removed, row.Name) {
			settings.set(where, "")
		} else if former, isKnown := r.formerDefinition(row); isKnown {
			settings.set(where, former.String())
		}
	}
	needsOne := func(job qstat.Row) bool { return job.Host == "" && slices.ContainsFunc(removed, job.Requests) }
	if waiting := r.jobNumbers(needsOne); waiting != nil {
		settings.caution("these waiting jobs request one of them, and will never start: %s", text.Some(waiting))
	}
	return settings
}

// formerDefinition returns the one that setup replaced, unless the complex has been edited since.
func (r *remover) formerDefinition(row qconf.Complex) (qconf.Complex, bool) {
	c, _ := r.Record.at(Address{Kind: ComplexKind, Object: row.Name})
	before, after := strings.Fields(c.Before), strings.Fields(c.After)
	now := []string{row.Type, row.Relation, row.Requestable, row.Consumable}
	if len(before) < 8 || len(after) < 8 || !slices.Equal(after[2:6], now) {
		return row, false
	}
	left, _ := qstat.Amount(after[6])
	if standard, _ := qstat.Amount(row.Default); standard != left {
		return row, false
	}
	row.Type, row.Relation, row.Requestable = before[2], before[3], before[4]
	row.Consumable, row.Default = before[5], before[6]
	return row, true
}
