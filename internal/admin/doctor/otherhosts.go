package doctor

import (
	"maps"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/text"
)

// otherHostsSection has the findings that the other hosts' sensors report.
const otherHostsSection = "other hosts"

// notYetExamined stands for the findings of a sensor that has just started.
var notYetExamined = attribute.Finding{
	Name: "host-not-checked", IsNote: true,
	Message: "not checked yet by its sensor, which has just started", Remedy: "gpusensor doctor",
}

// readOtherHosts leaves out a host that is down, whose last findings qmaster may still have.
func (f *facts) readOtherHosts() {
	f.elsewhere, f.outdated = map[string][]attribute.Finding{}, nil
	for i, host := range f.Hosts {
		found, unlisted, isExamined := attribute.ParseFindings(host.Load.Get)
		switch o := f.offers[i]; {
		case !o.Up, o.Host == f.here.name, !isExamined && !o.Reporting:
			continue
		case !isExamined && !o.Ordered.Known: // a sensor that examines its host has this from its first report on
			f.outdated = append(f.outdated, o.Host)
			continue
		case !isExamined:
			found = []attribute.Finding{notYetExamined}
		}
		if !f.observes(f.offers[i]) { // the host keeps its count after that has ended
			found = slices.DeleteFunc(found, func(own attribute.Finding) bool { return own.Name == "observed-here" })
		}
		if unlisted > 0 {
			more := text.Count(unlisted, "more finding") + ", which gpusensor doctor shows there"
			found = append(found, attribute.Finding{Name: "host-findings-cut", IsNote: true, Message: more})
		}
		f.elsewhere[host.Name] = found
	}
}

// remedyFrom returns that of the host's first finding with one of the names, or "".
func (f *facts) remedyFrom(host string, names ...string) string {
	for _, found := range f.elsewhere[host] {
		if slices.Contains(names, found.Name) {
			return found.Remedy
		}
	}
	return ""
}

// isFoundBy reports whether the host has such a finding of its own, which says more than its load values do.
func (f *facts) isFoundBy(host string, names ...string) bool {
	isOne := func(found attribute.Finding) bool { return slices.Contains(names, found.Name) }
	return slices.ContainsFunc(f.elsewhere[host], isOne)
}

// otherHosts returns one finding for all hosts that report the same. It leaves out a fault of the
// configuration that this host has found too, as in a file that they share.
func (f *facts) otherHosts(own []Finding) (findings []Finding) {
	var order []attribute.Finding
	hosts := map[attribute.Finding][]string{}
	for _, host := range slices.Sorted(maps.Keys(f.elsewhere)) {
		for _, found := range f.elsewhere[host] {
			if hosts[found] == nil {
				order = append(order, found)
			}
			hosts[found] = append(hosts[found], host)
		}
	}
	for _, found := range order {
		isOwn := func(o Finding) bool { return o.Section == configurationChecks.section && o.Message == found.Message }
		severity := Problem
		if found.IsNote {
			severity = Note
		}
		if !slices.ContainsFunc(own, isOwn) && !f.silences(found.Name, severity) {
			findings = append(findings, Finding{
				Name: found.Name, Severity: severity, Section: otherHostsSection, Hosts: hosts[found],
				Message: text.Some(hosts[found]) + ": " + found.Message, Remedy: f.withOwnSetup(found),
			})
		}
	}
	return findings
}

// withOwnSetup returns the remedy. A host does not know what setup has been asked for,
// and plain setup could cover more.
func (f *facts) withOwnSetup(found attribute.Finding) string {
	switch found.Name {
	case "site-file-damaged":
		return f.siteFileRemedy()
	case "program-missing":
		return f.programRemedy()
	}
	return found.Remedy
}
