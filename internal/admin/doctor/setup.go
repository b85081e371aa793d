package doctor

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/hint"
)

var setupChecks = family{section: "setup", applies: (*facts).hasCluster, checks: []check{
	{"setup-blocked", Problem, setupBlocked},
	bySetup("setup-interrupted", Problem, "it was interrupted before it made execd read %s"),
	bySetup("jsv-broken", Problem, "qmaster refuses all jobs, since it cannot run %s"),
	bySetup("calendar-blocks-jobs", Problem,
		"with the max_reservation that it has set, no job without h_rt starts under the calendar of %s"),
	bySetup("jsv-missing", Note, "gpusensor is not %s, so mistakes in requests for GPUs are accepted"),
	{"setup-pending", Note, func(f *facts) []Finding {
		isTold := func(d difference) bool { return d.check != "setup-pending" && !d.forced }
		if slices.ContainsFunc(f.setup.differences, isTold) { // by a finding with the same remedy
			return nil
		}
		return bySetup("setup-pending", Note, "not as it was set up: %s").find(f)
	}},
	{"left-open", Note, leftOpen},
}}

func leftOpen(f *facts) []Finding {
	var withCards, unknown []string
	for _, o := range f.offers {
		switch {
		case !slices.Contains(f.setup.leftOpen, o.Host):
		case o.HasGPUs():
			withCards = append(withCards, o.Host)
		default:
			unknown = append(unknown, o.Host)
		}
	}
	const remedy = "gpusensor setup"
	return slices.Concat(
		aboutHosts(withCards, remedy, "not every queue of %s is covered, or a new one would not be, "+
			"and jobs in such a queue can open any card"),
		aboutHosts(unknown, remedy, "no sensor runs on %s, so jobs can open any cards that are there"))
}

// setupBlocked leaves out the causes that have checks of their own.
func setupBlocked(f *facts) []Finding {
	err := f.setup.failure
	told := slices.Concat(countsNotConsumable(f), launcherMissing(f), qstatDenied(f), cannotConfine(f))
	remedy := strings.ReplaceAll(hint.Of(err), "\n  ", " • ")
	if unclear, is := errors.AsType[*survey.UnclearError](err); is {
		remedy = "choose one:"
		for _, choice := range unclear.Choices {
			command := f.setupWith(choice.Flags)
			if flags, queues, has := strings.Cut(choice.Flags, " --queue "); has { // the cover's would add to these
				command = f.setupOfQueue(queues, flags)
			}
			remedy += " • " + command + " (" + choice.Meaning + ")"
		}
	}
	return when(err != nil && told == nil, cmp.Or(remedy, "do as this says: "+f.setupWith("--dry-run")),
		"it would stop, and so not all could be checked: %v", err)
}
