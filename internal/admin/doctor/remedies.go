package doctor

import (
	"context"
	"slices"
	"strings"

	"gpusensor/internal/text"
)

// setup returns the command with these flags. It covers no more than the site has asked for.
func (f facts) setup(flags string) string { return f.preview.Cover().Command(flags) }

// remedyFor returns the one for a wrong value of a host's, from what setup would really do to the
// values that pass. The name "" stands for the host's layout.
func (f facts) remedyFor(host string, passes func(name string) bool, byHand string) string {
	switch changes := f.hostChanges(); {
	case changes == nil || slices.ContainsFunc(changes[host], passes):
		return f.setup("--hosts NAMES")
	case slices.ContainsFunc(f.forcedHostChanges()[host], passes):
		return f.setup("--force --hosts NAMES")
	}
	return byHand
}

// wrongValuesOn is problemOn with a finding for each remedyFor the hosts.
func (r reporter) wrongValuesOn(name string, f facts, hosts []string, passes func(string) bool, byHand, format string) {
	var remedies []string
	hostsOf := map[string][]string{}
	for _, host := range hosts {
		remedy := f.remedyFor(host, passes, byHand)
		remedies, hostsOf[remedy] = append(remedies, remedy), append(hostsOf[remedy], host)
	}
	for _, remedy := range distinct(remedies) {
		r.problemOn(name, hostsOf[remedy], remedy, format)
	}
}

func is(name string) func(string) bool { return func(other string) bool { return other == name } }

// checkPending tells of what setup would change, unless the remedy for a problem is to run it anyway.
func (d *doctor) checkPending(ctx context.Context, f facts) {
	if slices.ContainsFunc(d.report.Findings, func(finding Finding) bool { return strings.Contains(finding.Remedy, "gpusensor setup") }) {
		return
	}
	steps, lacksHooks := f.preview.Pending(ctx)
	if steps == nil {
		return
	}
	d.section("setup")
	if command, all := f.preview.Cover().Replay(), text.Cut(strings.Join(steps, "; "), 500); lacksHooks {
		d.problem("hooks-changed", command, "the hooks are not as they were set up; setup would: %s", all)
	} else {
		d.note("setup-pending", "the cluster is not as it was set up; %s would: %s", command, all)
	}
}
