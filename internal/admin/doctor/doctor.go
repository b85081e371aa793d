// Package doctor checks a host and its cluster, and says how to fix what is wrong.
//
// It reads its facts once, and each check is then a pure function of them. What setup would mend
// is not judged here: it is setup's own difference, under the names of checks.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// check is one kind of finding.
type check struct {
	name     string
	severity Severity
	// find leaves the findings' name, severity and section empty.
	find func(*facts) []Finding
}

// family is the checks of one section of the report.
type family struct {
	section string
	applies func(*facts) bool
	checks  []check
	// ofThisHost says that its findings are about the host that doctor runs on.
	ofThisHost bool
}

// families are in the order of the report. A name is in two of them where both the host and the
// cluster show the same fault.
var families = []family{
	configurationChecks, cardChecks, confinementChecks, observedHereChecks, clusterChecks,
	complexChecks, sensorChecks, countChecks, capacityChecks, partChecks, hookChecks, fileChecks,
	jobChecks, observedChecks, usageChecks, policyChecks, setupChecks,
}

// Examine changes nothing, apart from a trial cgroup that it removes again. For that it may
// mount cgroup v2, as the first job would.
func Examine(ctx context.Context, options Options) Report { return judge(read(ctx, options)) }

func judge(f *facts) Report {
	report := Report{Version: 1, Findings: []Finding{}}
	settings, _ := f.config.Doctor() // an error is among the configErrors
	for _, family := range families {
		if !family.applies(f) {
			continue
		}
		report.Sections = append(report.Sections, family.section)
		for _, check := range family.checks {
			if check.severity == Note && slices.Contains(settings.Silence, check.name) {
				continue
			}
			for _, found := range check.find(f) {
				found.Name, found.Severity, found.Section = check.name, check.severity, family.section
				if family.ofThisHost {
					found.Hosts = []string{f.here.name}
				} else if found.Hosts == nil {
					found.Hosts = []string{} // not null in JSON
				}
				report.Findings = append(report.Findings, found)
			}
		}
	}
	return report
}

func always(*facts) bool { return true }

// noRemedy is that of a note.
const noRemedy = ""

func finding(remedy, format string, args ...any) Finding {
	return Finding{Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func (f Finding) on(hosts ...string) Finding {
	f.Hosts = hosts
	return f
}

// when returns one finding if the condition holds.
func when(holds bool, remedy, format string, args ...any) []Finding {
	if !holds {
		return nil
	}
	return []Finding{finding(remedy, format, args...)}
}

// about returns one finding for all the items, if there are any. They are the format's first argument.
func about(items []string, remedy, format string, args ...any) []Finding {
	return when(len(items) > 0, remedy, format, append([]any{text.Some(items)}, args...)...)
}

// aboutHosts is about for hosts or queue instances.
func aboutHosts(items []string, remedy, format string, args ...any) []Finding {
	if len(items) == 0 {
		return nil
	}
	hosts := make([]string, len(items))
	for i, item := range items {
		hosts[i] = hostOf(item)
	}
	return []Finding{about(items, remedy, format, args...)[0].on(text.Distinct(hosts)...)}
}

// hostOf takes a host or a queue instance.
func hostOf(item string) string { return item[strings.LastIndex(item, "@")+1:] }

// onHosts returns the function of a check that looks at each host's offer alone.
func onHosts(holds func(site.Offer) bool, format, remedy string) func(*facts) []Finding {
	return func(f *facts) []Finding { return aboutHosts(f.hostsWhere(holds), remedy, format) }
}

// failures returns a finding for each error that is not nil. The remedy is for those without a hint.
func failures(remedy string, errs ...error) (found []Finding) {
	for _, err := range errs {
		found = append(found, when(err != nil, cmp.Or(hint.Of(err), remedy), "%v", err)...)
	}
	return found
}

// list returns names as one argument of a Grid Engine command.
func list(names []string) string { return strings.Join(names, ",") }

// groups has items by what they have in common, such as hosts by their error.
type groups map[string][]string

func (g groups) add(key, item string) { g[key] = append(g[key], item) }

// each returns the findings of all groups, in the order of their keys.
func (g groups) each(find func(key string, items []string) []Finding) (found []Finding) {
	for _, key := range slices.Sorted(maps.Keys(g)) {
		found = append(found, find(key, g[key])...)
	}
	return found
}
