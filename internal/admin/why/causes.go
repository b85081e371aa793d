package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/text"
)

// Group is the jobs that have one verdict for one cause.
type Group struct {
	Verdict Verdict   `json:"verdict"`
	Cause   fit.Cause `json:"cause,omitempty"`
	Jobs    []int     `json:"jobs"`
	Owners  []string  `json:"owners"`

	answers []Answer
}

// groupByCause puts first the jobs that can never start, and then the larger groups.
func (r *Report) groupByCause() {
	for _, a := range r.Answers {
		at := slices.IndexFunc(r.Causes, func(g Group) bool { return g.Verdict == a.Verdict && g.Cause == a.Cause })
		if at < 0 {
			at, r.Causes = len(r.Causes), append(r.Causes, Group{Verdict: a.Verdict, Cause: a.Cause})
		}
		g := &r.Causes[at]
		g.Jobs, g.Owners = text.Distinct(g.Jobs, []int{a.Job}, a.Alike), text.Distinct(g.Owners, []string{a.Owner})
		g.answers = append(g.answers, a)
	}
	rank := func(g Group) int { return slices.Index([]Verdict{Never, NotNow, Unknown, Ready}, g.Verdict) }
	slices.SortStableFunc(r.Causes, func(a, b Group) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(len(b.Jobs), len(a.Jobs)))
	})
	r.Answers = r.Answers[:0]
	for _, g := range r.Causes {
		r.Answers = append(r.Answers, g.answers...)
	}
}

var verdictHeadings = map[Verdict]string{
	Never: "Can never start", NotNow: "Waiting", Unknown: "Not known", Ready: "Ready to start",
}

// section returns a heading, and under it each answer with its owner.
func (g Group) section() string {
	heading := verdictHeadings[g.Verdict]
	if g.Cause != "" {
		heading += " (" + strings.ReplaceAll(string(g.Cause), "_", " ") + ")"
	}
	var page strings.Builder
	fmt.Fprintf(&page, "%s: %s of %s\n", heading, text.Count(len(g.Jobs), "job"), text.Line(text.Some(g.Owners)))
	for _, a := range g.answers {
		indent := "  " + text.Line(a.Owner) + ": "
		for line := range strings.Lines(a.paragraph()) {
			page.WriteString(indent + line)
			indent = "    "
		}
	}
	return page.String()
}
