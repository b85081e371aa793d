package doctor

import (
	"cmp"
	"slices"

	"gpusensor/internal/admin/accounting"
)

func (f *facts) orAnotherFolder() string {
	return "; or name a shared folder, or none: " + f.setupWith("--usage-dir DIR")
}

func (f *facts) collectsUsage() bool {
	return f.hasCluster() && f.Stored.Digest != "" && !f.Stored.NoUsageDir
}

// usageChecks leave out a host that is silent or lacks the site file, of which other checks tell.
var usageChecks = family{section: "usage records", applies: (*facts).collectsUsage, checks: []check{
	{"usage-not-shared", Note, func(f *facts) []Finding {
		return when(f.Stored.UsageDir == "", f.setupWith(""),
			"they stay on each host, without the shared folder that usage --cluster and job need")
	}},
	{"usage-folder-unreadable", Problem, func(f *facts) []Finding {
		dir := f.Stored.UsageDir
		hosts, reason := f.usageGaps(accounting.Unreadable)
		return slices.Concat(
			when(f.usageError != nil, "mount "+dir+" here, or create it with "+f.setupWith("")+f.orAnotherFolder(),
				"%v", f.usageError),
			aboutHosts(hosts, "check "+dir+" and its file server", "those of %s cannot be read: %s", reason))
	}},
	{"usage-held-up", Problem, func(f *facts) []Finding {
		hosts, _ := f.usageGaps(accounting.HeldUp)
		remedy := "syslog there says why: " + f.Stored.UsageDir +
			" must be mounted, have room, and be writable by its owner"
		return aboutHosts(hosts, remedy+f.orAnotherFolder(), "they do not reach the shared folder from %s, and wait there")
	}},
	{"usage-not-arriving", Problem, func(f *facts) []Finding {
		hosts, _ := f.usageGaps(accounting.NeverCame)
		return aboutHosts(hosts, "mount the same "+f.Stored.UsageDir+" there as here"+f.orAnotherFolder(),
			"none have arrived from %s, or not for an hour")
	}},
	{"usage-log-off", Note, func(f *facts) []Finding {
		hosts, _ := f.usageGaps(accounting.TurnedOff)
		return aboutHosts(hosts, noRemedy, "usage.log is none on %s, so reports lack their jobs")
	}},
}}

// usageGaps returns the hosts whose records are lacking for a cause, and the first one's reason.
func (f *facts) usageGaps(cause accounting.Cause) (hosts []string, reason string) {
	for _, gap := range f.gaps {
		if gap.Cause == cause {
			hosts, reason = append(hosts, gap.Host), cmp.Or(reason, gap.Reason)
		}
	}
	return hosts, reason
}
