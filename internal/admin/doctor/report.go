package doctor

import (
	"fmt"
	"strings"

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
	// Remedy is empty for a note that only informs.
	Remedy string `json:"remedy"`
}

// Report is the JSON of doctor.
type Report struct {
	Version int `json:"version"`
	// Sections are the areas that were checked.
	Sections []string  `json:"sections"`
	Findings []Finding `json:"findings"`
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

// Text returns a line for each finding, each remedy and each section that is in order.
func (r Report) Text(colored bool) string {
	var out strings.Builder
	wrong := "WRONG"
	if colored {
		wrong = text.Red.Paint(wrong)
	}
	for _, section := range r.Sections {
		before, where := out.Len(), ""
		if section == otherHostsSection {
			where = " there"
		}
		for _, f := range r.Findings {
			if f.Section != section {
				continue
			}
			label, fix := wrong, "fix"
			if f.Severity == Note {
				label, fix = "note ", "to change that"
			}
			fmt.Fprintf(&out, "%s  %s: %s\n", label, section, text.Line(f.Message))
			if f.Remedy != noRemedy {
				fmt.Fprintf(&out, "       %s%s: %s\n", fix, where, text.Line(f.Remedy))
			}
		}
		if out.Len() == before {
			fmt.Fprintf(&out, "ok     %s\n", section)
		}
	}
	return out.String()
}
