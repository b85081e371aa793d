package doctor

import (
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// checkUsageFolder looks whether the hosts' usage records reach the shared folder. A host that
// is silent, or lacks the site file, has been reported by another check.
func (d *doctor) checkUsageFolder(f facts) {
	dir := f.stored.UsageDir
	if dir == "" {
		if f.stored.Digest != "" && !f.stored.NoUsageDir {
			d.section("usage records")
			d.note("usage-not-shared", "they stay on each host; gpusensor setup adds a shared folder, for usage --cluster and job")
		}
		return
	}
	d.section("usage records")
	const elsewhere = "; or name a shared folder, or none: gpusensor setup --usage-dir DIR"
	reader := accounting.Reader{Timeout: min(d.Cluster.Timeout, 5*time.Second)}
	arrivals, err := reader.Folder(usage.Folder(dir))
	if err != nil {
		d.problem("usage-folder-unreadable", "mount "+dir+" here, or create it with gpusensor setup"+elsewhere, "%v", err)
		return
	}
	hosts := map[accounting.Cause][]string{}
	for _, gap := range accounting.Gaps(arrivals, f.offers, f.stored.Digest, time.Time{}) {
		if hosts[gap.Cause] = append(hosts[gap.Cause], gap.Host); gap.Cause == accounting.Unreadable && len(hosts[gap.Cause]) == 1 {
			d.problem("usage-folder-unreadable", "check "+dir+" and its file server", "those of %s cannot be read: %s", gap.Host, gap.Reason)
		}
	}
	if unreadable := hosts[accounting.Unreadable]; len(unreadable) > 1 {
		d.note("usage-folder-unreadable", "nor can those of %s", text.Some(unreadable[1:]))
	}
	d.problemOn("usage-held-up", hosts[accounting.HeldUp], "syslog there says why: "+dir+" must be mounted, have room, and be writable by its owner"+elsewhere,
		"they do not reach the shared folder from %s, and wait there")
	d.problemOn("usage-not-arriving", hosts[accounting.NeverCame], "mount the same "+dir+" there as here"+elsewhere, "none have arrived from %s, or not for an hour")
	d.noteOn("usage-log-off", hosts[accounting.TurnedOff], "usage.log is none on %s, so reports lack their jobs")
}
