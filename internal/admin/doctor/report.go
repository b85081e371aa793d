package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// Severity says whether a finding needs fixing.
type Severity string

// The severities.
const (
	Problem Severity = "problem"
	Note    Severity = "note"
)

// Finding is something that is wrong, or worth knowing.
type Finding struct {
	// Name says what kind it is, and stays the same from release to release.
	Name     string   `json:"name"`
	Severity Severity `json:"severity"`
	Section  string   `json:"section"`
	// Hosts are all that it is about, however many the Message names.
	Hosts   []string `json:"hosts"`
	Message string   `json:"message"`
	// Remedy is empty for a note.
	Remedy string `json:"remedy"`
}

// Report is the JSON of doctor.
type Report struct {
	Version int `json:"version"`
	// Sections are the areas that were checked.
	Sections []string  `json:"sections"`
	Findings []Finding `json:"findings"`
}

// without returns the report as it is shown, which lacks the notes with these names.
func (r Report) without(silenced []string) Report {
	findings := append([]Finding{}, r.Findings...)
	return Report{1, r.Sections, slices.DeleteFunc(findings, func(f Finding) bool { return f.Severity == Note && slices.Contains(silenced, f.Name) })}
}

// Problems counts the findings that need fixing.
func (r Report) Problems() (count int) {
	for _, finding := range r.Findings {
		if finding.Severity == Problem {
			count++
		}
	}
	return count
}

// Text returns a line for each note and for each section that is in order, and two for each problem.
func (r Report) Text(colored bool) string {
	var out strings.Builder
	wrong := "WRONG"
	if colored {
		wrong = text.Red.Paint(wrong)
	}
	for _, section := range r.Sections {
		before := out.Len()
		for _, f := range r.Findings {
			switch {
			case f.Section != section:
			case f.Severity == Note:
				fmt.Fprintf(&out, "note   %s: %s\n", section, text.Line(f.Message))
			default:
				fmt.Fprintf(&out, "%s  %s: %s\n       fix: %s\n", wrong, section, text.Line(f.Message), text.Line(f.Remedy))
			}
		}
		if out.Len() == before {
			fmt.Fprintf(&out, "ok     %s\n", section)
		}
	}
	return out.String()
}

// reporter adds to a report. The first argument of each method is the finding's name.
type reporter struct {
	report *Report
	// hosts are those of the cluster, and subject those that a finding is about unless it lists any.
	hosts, subject []string
}

// section begins the area that the findings after it belong to.
func (r reporter) section(name string) { r.report.Sections = append(r.report.Sections, name) }

// at returns the reporter for findings about one host.
func (r reporter) at(host string) reporter {
	r.subject = []string{host}
	return r
}

func (r reporter) problem(name, remedy, format string, args ...any) {
	finding := Finding{name, Problem, r.report.Sections[len(r.report.Sections)-1], append([]string{}, r.subject...), fmt.Sprintf(format, args...), remedy}
	if remedy == "" {
		finding.Severity = Note
	}
	r.report.Findings = append(r.report.Findings, finding)
}

func (r reporter) note(name, format string, args ...any) { r.problem(name, "", format, args...) }

// failed gives the remedy only to an error that has none of its own.
func (r reporter) failed(name string, err error, remedy string) {
	r.problem(name, cmp.Or(hint.Of(err), remedy, "remove that cause"), "%v", err)
}

// problemOn reports one finding for all the items, if there are any: hosts, queue instances, jobs or
// the like. NAMES in the remedy stands for them, as %s does in the format.
func (r reporter) problemOn(name string, items []string, remedy, format string) {
	if len(items) == 0 {
		return
	}
	named := map[string]bool{}
	for _, item := range items {
		named[item[strings.LastIndex(item, "@")+1:]] = true
	}
	if hosts := slices.DeleteFunc(slices.Clone(r.hosts), func(host string) bool { return !named[host] }); len(hosts) > 0 {
		r.subject = hosts
	}
	r.problem(name, strings.ReplaceAll(remedy, "NAMES", strings.Join(items, ",")), format, text.Some(items))
}

// noteOn is problemOn for what is only worth knowing.
func (r reporter) noteOn(name string, items []string, format string) {
	r.problemOn(name, items, "", format)
}
