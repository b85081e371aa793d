package plan

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// fileSteps writes or removes the site file and the record together.
func fileSteps(changes []Change) []Step {
	first := changes[0]
	summary := "write how cards are counted to " + first.Object
	if first.Kind == RecordKind && first.After != "" {
		summary = "leave only " + first.Object + ", for a later --force"
	} else if first.After == "" {
		names := map[Kind]string{SiteKind: "the site file", RecordKind: "setup's record"}
		var files []string
		for _, c := range changes {
			files = append(files, names[c.Kind])
		}
		summary = "remove " + strings.Join(files, " and ") + " from " + filepath.Dir(first.Object)
	}
	return []Step{{Summary: summary, Changes: changes}}
}

func pathSteps(changes []Change) (steps []Step) {
	for _, c := range changes {
		summary := "remove " + c.Object
		switch {
		case c.Kind == FolderKind && c.After == "":
			summary += ", which has no usage records"
		case c.Kind == FolderKind:
			summary = collectsUsageIn(c.Object)
		case c.Kind == ScriptKind && c.After != "":
			summary = "write " + c.Object + ", which has gpusensor check each job when it is submitted"
			if own := cluster.SitesJSVIn(c.After); own != "" {
				summary += ", after " + own.Program()
			}
		case c.Kind == IntentKind && c.After != "":
			summary = fairShareSummary(c)
		case c.After != "":
			summary = "link " + c.Object + " to " + c.After
		}
		steps = append(steps, Step{Summary: summary, Changes: []Change{c}})
	}
	return steps
}

func (d *differ) complexSteps(changes []Change) []Step {
	added, rest := split(changes, func(c Change) bool { return c.Before == "" })
	removed, replaced := split(rest, isRemoval)
	var parts []string
	describe := func(verb string, some []Change) {
		if some != nil {
			parts = append(parts, verb+" "+text.Some(objectsOf(some)))
		}
	}
	describe("add the complexes", added)
	describe("remove the complexes", removed)
	if d.removes {
		describe("restore the former definitions of", replaced)
	} else {
		describe("replace the complexes", replaced)
	}
	return []Step{recordedStep(strings.Join(parts, "; "), changes...)}
}

// objectsOf takes changes that are in the order of ByObject.
func objectsOf(changes []Change) (names []string) {
	for _, c := range changes {
		names = append(names, c.Object)
	}
	return slices.Compact(names)
}

// sharedSteps gives one step to the objects whose changes are described alike. Their names end its summary.
func sharedSteps(groups [][]Change, describe func([]Change) string) (steps []Step) {
	alike := map[string][]Change{}
	for _, group := range groups {
		summary := describe(group)
		alike[summary] = append(alike[summary], group...)
	}
	for _, summary := range slices.Sorted(maps.Keys(alike)) {
		objects := text.Distinct(objectsOf(alike[summary]))
		steps = append(steps, recordedStep(summary+text.Some(objects), alike[summary]...))
	}
	return steps
}

// hostSteps changes complex_values. A host's mark for its layout is recorded with the first step, and
// taken back with the last.
func hostSteps(changes []Change) []Step {
	marks, values := split(changes, func(c Change) bool { return c.Kind == LayoutKind })
	removed, set := split(values, isRemoval)
	steps := sharedSteps(slices.Concat(ByObject(removed), ByObject(set)), func(ofHost []Change) string {
		if isRemoval(ofHost[0]) {
			return "remove " + ItemsOf(ofHost) + " from the complex_values of "
		}
		return "set " + ItemsOf(ofHost) + " on "
	})
	if steps != nil {
		unmarked, marked := split(marks, isRemoval)
		first, last := &steps[0], &steps[len(steps)-1]
		first.Recorded = append(first.Recorded, marked...)
		last.Recorded = append(last.Recorded, unmarked...)
	}
	return steps
}

// configurationSteps also gives a host a configuration of its own where it needs one.
func (d *differ) configurationSteps(changes []Change) (steps []Step) {
	ofGlobal, ofHosts := split(changes, func(c Change) bool { return c.Object == Global })
	if ofGlobal != nil {
		steps = append(steps, recordedStep(describeEntries(ofGlobal)+" in the global configuration", ofGlobal...))
	}
	var gainedOrLost []string
	groups := ByObject(ofHosts)
	for i, ofHost := range groups {
		host := ofHost[0].Object
		if _, has := d.state.Local[host]; !has && !d.configured[host] {
			d.configured[host] = true
			groups[i] = append(ofHost, Change{Address{Kind: ConfigurationKind, Object: host}, "", exists})
		}
		if _, isWhole := OfWhole(groups[i]); isWhole {
			gainedOrLost = append(gainedOrLost, host)
		}
	}
	steps = append(steps, sharedSteps(groups, func(ofHost []Change) string {
		return cmp.Or(describeEntries(ofHost), "remove what is left") + " in the configuration of "
	})...)
	if gainedOrLost == nil {
		return steps
	}
	// The record tells a later run if this one has stopped short of the notice.
	last := &steps[len(steps)-1]
	last.Recorded = append(last.Recorded, Change{notice, "", noticeDue})
	return append(steps, noticeStep("its own on "+text.Some(text.Distinct(gainedOrLost))))
}

func describeEntries(changes []Change) string {
	var parts []string
	for _, c := range changes {
		switch {
		case c.Entry == "":
		case c.After == "":
			parts = append(parts, "remove "+c.Entry)
		case c.After == everySwitch:
			parts = append(parts, "set "+c.Entry+" to every switch of qalter")
		default:
			parts = append(parts, "set "+c.Entry+" to "+c.After)
		}
	}
	return strings.Join(parts, " and ")
}

func noticeStep(what string) Step {
	summary := "rewrite the global configuration unchanged, which makes execd read " + what
	return recordedStep(summary, Change{notice, noticeDue, ""})
}

// hookSteps changes the commands of the site's queues and parallel environments.
func (d *differ) hookSteps(changes []Change) (steps []Step) {
	ofQueues, ofEnvironments := split(changes, func(c Change) bool { return c.Kind == QueueKind })
	for _, ofOne := range slices.Concat(ByObject(ofQueues), ByObject(ofEnvironments)) {
		var entries, values, targets []string
		for _, c := range ofOne {
			value, where := describeHook(c)
			entries, values = append(entries, c.Entry), append(values, c.Entry+" to "+text.Cut(value, 300))
			targets = text.Distinct(targets, where)
		}
		summary := "set " + strings.Join(values, " and ") + " for " + text.Some(targets)
		if d.removes {
			summary = "take gpusensor out of the " + strings.Join(entries, " and ") + " of " + ofOne[0].Object
		}
		steps = append(steps, recordedStep(summary, ofOne...))
	}
	return steps
}

// describeHook returns a queue's new value with its name or, where only overrides change, the first of
// those with their instances.
func describeHook(c Change) (value string, targets []string) {
	wasStandard, wasOverrides := cluster.Overrides(c.Before)
	standard, overrides := cluster.Overrides(c.After)
	for _, override := range overrides {
		if !slices.Contains(wasOverrides, override) {
			value, targets = cmp.Or(value, override.Value), append(targets, c.Object+"@"+override.Name)
		}
	}
	if standard != wasStandard || targets == nil {
		return c.After, []string{c.Object}
	}
	return value, targets
}

// quotaSteps replace a set in one step, since every job that waits for it could start while it is gone.
func quotaSteps(changes []Change) []Step {
	return list.Map(changes, func(c Change) Step {
		summary := "remove the resource quota " + c.Object
		for _, set := range cluster.ParseQuotas(c.After) {
			summary = describeQuota(c) + ": " + text.Cut(strings.Join(set.Rules, "; "), 300)
		}
		return Step{Summary: summary, Changes: []Change{c}}
	})
}
