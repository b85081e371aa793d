// Package doctor checks a host and its cluster, and says how to fix what is wrong.
//
// It reads its facts once, and each check is then a pure function of them. What setup would mend
// is not judged here: it is setup's own difference, under the names of checks.
package doctor

import (
	"context"
	"slices"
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
	jobChecks, observedChecks, usageChecks, policyChecks, setupChecks, tendChecks,
}

// Examine changes nothing, apart from a trial cgroup that it removes again. For that it may
// mount cgroup v2, as the first job would.
func Examine(ctx context.Context, options Options) Report { return judge(read(ctx, options)) }

func judge(f *facts) Report { return judgeWithOtherHosts(families, f) }

func judgeWithOtherHosts(families []family, f *facts) Report {
	f.readOtherHosts()
	report := judgeBy(families, f)
	if len(f.elsewhere) > 0 {
		report.Sections = append(report.Sections, otherHostsSection)
		report.Findings = append(report.Findings, f.otherHosts(report.Findings)...)
	}
	return report
}

func (f *facts) silences(name string, severity Severity) bool {
	settings, _ := f.config.Doctor() // an error is among the configErrors
	return severity == Note && slices.Contains(settings.Silence, name)
}

func judgeBy(families []family, f *facts) Report {
	report := Report{Version: 1, Findings: []Finding{}}
	for _, family := range families {
		if !family.applies(f) {
			continue
		}
		report.Sections = append(report.Sections, family.section)
		for _, check := range family.checks {
			if f.silences(check.name, check.severity) {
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
