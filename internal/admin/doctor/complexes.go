package doctor

import (
	"fmt"

	"gpusensor/complexgen"
)

var complexChecks = family{section: "complexes", applies: (*facts).hasCluster, checks: []check{
	bySetup("complexes-missing", Problem, "missing: %s"),
	{"complex-wrong", Problem, func(f *facts) []Finding {
		var differing []string
		for _, kept := range f.installComplexes().Kept {
			row := kept.Present
			differing = append(differing, fmt.Sprintf("%s (%s %s)", row.Name, row.Type, row.Relation))
		}
		return about(differing, "gpusensor install-complexes --force", "of the wrong type or relation: %s")
	}},
	{"complex-clash", Problem, func(f *facts) (found []Finding) {
		for _, clash := range f.installComplexes().Clashes {
			found = append(found, finding("give "+clash.Owner+" another shortcut: qconf -mc",
				"%s cannot be defined: it is the shortcut of %s", clash.Name, clash.Owner))
		}
		return found
	}},
}}

// installComplexes returns the plan of that command.
func (f *facts) installComplexes() complexgen.Plan {
	planned, _ := complexgen.Install(f.Complexes, f.goals[0].Definitions(f.offers), false)
	return planned
}
