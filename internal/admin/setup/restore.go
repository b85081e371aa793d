package setup

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/complexgen"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// complexesToRemove returns those that setup added. Where there is no record of that, it is
// sure of a sensor's complex that is defined just as setup would, and of nothing else.
func (u removal) complexesToRemove(p *plan) (names []string) {
	if !u.All {
		return nil
	}
	ours := qconf.ComplexList{Rows: complexgen.Definitions(source.MaxGPUs, sensor.Options{})}
	var unsure []string
	for _, row := range u.Complexes.Rows {
		c, recorded := u.record.at(Address{Kind: complexKind, Object: row.Name})
		asSetupWould, isSensors := ours.Find(row.Name)
		switch {
		case recorded && c.Before == "":
			names = append(names, row.Name)
		case recorded || !u.record.Partial:
		case isSensors && row.Shortcut == asSetupWould.Shortcut && meaning(row) == meaning(asSetupWould):
			names = append(names, row.Name)
		case isSensors, u.mayBeOurCount(row):
			unsure = append(unsure, row.Name)
		case u.stored.HasCount(row.Name):
			p.note("%s is the site's own definition; it stays, with its capacities", row.Name)
		}
	}
	if u.Force {
		return append(names, unsure...)
	}
	if unsure != nil {
		p.note("there is no record of whether setup added %s, so that stays, with any capacities; --force removes it", text.Some(unsure))
	}
	return names
}

// mayBeOurCount reports whether a release that kept no record could have added the complex.
func (u removal) mayBeOurCount(row qconf.Complex) bool {
	row.Extra = nil
	return row.Name == u.Consumable && row.String() == countDefinition(row.Name, site.PerJob).String()
}

// valuesToRestore returns the changes to the hosts' complex_values, given the complexes that are to go.
func (u removal) valuesToRestore(p *plan, removed []string) (changes []Change) {
	counts := u.stored.WithComplexes(u.Complexes)
	var doubled, edited []string
	for _, host := range u.Hosts {
		for _, value := range host.Values {
			where := Address{hostKind, host.Name, value.Name}
			c, recorded := u.record.at(where)
			restore := func(to string) { changes = append(changes, Change{where, value.Value, to}) }
			switch {
			case slices.Contains(removed, value.Name), isPinned(value.Name) && !recorded && u.record.Partial:
				restore("")
			case !u.All && !isPinned(value.Name), recorded && value.Value == c.Before:
			case recorded && (u.record.hasLeft(where, value.Value) || isPinned(value.Name)):
				restore(c.Before)
			case recorded:
				edited = append(edited, value.Name+" on "+host.Name)
			case u.record.Partial && isAlsoInQueue(counts.Offer(host), value.Name):
				if doubled = append(doubled, value.Name+" on "+host.Name); u.Force {
					restore("")
				}
			}
		}
	}
	changes = append(changes, u.valuesToPutBack(removed)...)
	if edited != nil {
		p.note("these capacities have been edited since setup, and stay: %s", text.Some(edited))
	}
	if doubled != nil && !u.Force {
		p.note("there is no record of whether setup added these capacities beside those of the queues, so they stay; --force removes them: %s", text.Some(doubled))
	}
	return changes
}

// valuesToPutBack returns the site's own values that setup took off its hosts.
func (u removal) valuesToPutBack(removed []string) (changes []Change) {
	for _, c := range u.record.Changes {
		wasSetups := isPinned(c.Entry) && u.record.Partial
		if c.Kind != hostKind || c.After != "" || c.Before == "" || wasSetups || slices.Contains(removed, c.Entry) || !u.All && !isPinned(c.Entry) {
			continue
		}
		if slices.ContainsFunc(u.Hosts, func(h cluster.Host) bool { return h.Name == c.Object && h.Values.Get(c.Entry) == "" }) {
			changes = append(changes, Change{c.Address, "", c.Before})
		}
	}
	return changes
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
	return slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool { return c.Name == count && c.Queue != "" && c.Count > 0 })
}

// checkNothingElseUses fails if qmaster would refuse to remove a complex, or submissions would fail without it.
func (u removal) checkNothingElseUses(ctx context.Context, c cluster.Client, names []string) error {
	if names == nil {
		return nil
	}
	scheduler, err := c.Run(ctx, "-ssconf")
	if err != nil {
		return err
	}
	requests, _ := os.ReadFile(filepath.Join(u.commonDir, "sge_request"))
	var uses, remedies []string
	check := func(value, what, remedy string) {
		if i := slices.IndexFunc(names, func(name string) bool { return cluster.Mentions(value, name) }); i >= 0 {
			uses, remedies = append(uses, what+" names "+names[i]), append(remedies, remedy)
		}
	}
	for _, set := range u.Quotas {
		if i := slices.IndexFunc(names, set.Names); i >= 0 {
			check(names[i], "the quota "+set.Name, "qconf -mrqs "+set.Name)
		}
	}
	for _, queue := range u.Queues {
		name := queue.Get("qname")
		check(queue.Get("complex_values")+" "+queue.Get("load_thresholds")+" "+queue.Get("suspend_thresholds"), "the queue "+name, "qconf -mq "+name)
	}
	check(u.GlobalHost.Values.String(), "the global host", "qconf -me global")
	for _, host := range append(slices.Clip(u.Hosts), u.GlobalHost) {
		check(host.ReportVariables, "report_variables of "+host.Name, "qconf -me "+host.Name)
	}
	check(scheduler, "the scheduler's configuration", "qconf -msconf")
	for line := range strings.Lines(string(requests)) {
		options, _, _ := strings.Cut(line, "#")
		check(options, "the cell's sge_request", "edit "+filepath.Join(u.commonDir, "sge_request"))
	}
	for _, host := range u.Hosts {
		if strings.Contains(u.Setting(host.Name, loadSensor), "cuda_sensor") {
			check(host.Load.String(), "the report of cuda_sensor on "+host.Name, "take it out of load_sensor with qconf -mconf")
		}
	}
	if uses == nil {
		return nil
	}
	return hint.Errorf("take that out first, or leave out --all: "+text.Some(slices.Compact(remedies)),
		"the complexes cannot be removed, so nothing was changed: %s", text.Some(uses))
}

// planComplexes removes the named ones, and gives those that setup replaced their former definitions.
func (u removal) planComplexes(p *plan, removed []string) {
	if !u.All {
		return
	}
	var replaced []string
	var changes []Change
	for _, row := range u.Complexes.Rows {
		address := Address{Kind: complexKind, Object: row.Name}
		if slices.Contains(removed, row.Name) {
			changes = append(changes, Change{address, row.String(), ""})
		} else if former, restored := u.formerDefinition(row); restored {
			replaced, changes = append(replaced, row.Name), append(changes, Change{address, row.String(), former.String()})
		}
	}
	var parts []string
	if removed != nil {
		parts = append(parts, "remove the complexes "+text.Some(removed))
	}
	if replaced != nil {
		parts = append(parts, "restore the former definitions of "+text.Some(replaced))
	}
	if parts == nil {
		return
	}
	p.changeUnrecorded(strings.Join(parts, "; "), changes...)
	var waiting []string
	for _, job := range u.jobs {
		if job.Host == "" && slices.ContainsFunc(removed, job.Requests) {
			waiting = append(waiting, strconv.Itoa(job.Number))
		}
	}
	if waiting != nil {
		p.caution("these waiting jobs request one of them, and will never start: %s", text.Some(waiting))
	}
}

// formerDefinition returns the one that setup replaced, unless the complex has been edited since.
func (u removal) formerDefinition(row qconf.Complex) (qconf.Complex, bool) {
	c, _ := u.record.at(Address{Kind: complexKind, Object: row.Name})
	before, after := strings.Fields(c.Before), strings.Fields(c.After)
	if len(before) < 8 || len(after) < 8 || !slices.Equal(after[2:6], []string{row.Type, row.Relation, row.Requestable, row.Consumable}) {
		return row, false
	}
	row.Type, row.Relation, row.Requestable, row.Consumable, row.Default = before[2], before[3], before[4], before[5], before[6]
	return row, true
}
