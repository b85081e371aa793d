package doctor

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

var setupChecks = family{section: "setup", applies: (*facts).hasCluster, checks: []check{
	{"setup-blocked", Problem, setupBlocked},
	bySetup("setup-interrupted", Problem, "it was interrupted before it made execd read %s"),
	bySetup("jsv-broken", Problem, "qmaster refuses all jobs, since it cannot run %s"),
	bySetup("jsv-missing", Note, "gpusensor is not %s, so mistakes in requests for GPUs are accepted"),
	{"setup-pending", Note, func(f *facts) []Finding {
		isTold := func(d difference) bool { return d.check != "setup-pending" && !d.forced }
		if slices.ContainsFunc(f.setup.differences, isTold) { // by a finding with the same remedy
			return nil
		}
		return bySetup("setup-pending", Note, "not as it was set up: %s").find(f)
	}},
	{"left-open", Note, func(f *facts) []Finding {
		return aboutHosts(text.Distinct(f.setup.leftOpen), noRemedy,
			"not every queue of %s is covered, so jobs there can open any card; to close that: gpusensor setup")
	}},
}}

// setupBlocked leaves out the causes that have checks of their own.
func setupBlocked(f *facts) []Finding {
	err := f.setup.failure
	told := slices.Concat(countsNotConsumable(f), launcherMissing(f), qstatDenied(f), cannotConfine(f))
	choicesInOneLine := strings.ReplaceAll(hint.Of(err), "\n  ", " • ")
	return when(err != nil && told == nil, cmp.Or(choicesInOneLine, "do as this says: "+f.cover.Command("--dry-run")),
		"it would stop, and so not all could be checked: %v", err)
}
