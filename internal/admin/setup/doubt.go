package setup

import (
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
)

// leavesDoubt reports whether --force would remove more than this run does.
func (u removal) leavesDoubt() bool {
	removals := func(u removal) int {
		var unused plan
		complexes := u.complexesToRemove(&unused)
		return len(complexes) + len(u.valuesToRestore(&unused, complexes))
	}
	forced := u
	forced.Force = true
	return removals(forced) > removals(u)
}

// planPartialRecord leaves a record that has no changes. Nothing else will show that setup ever
// ran, and a later --force would take all that is left for the site's own.
func (u removal) planPartialRecord(p *plan, r Runner) {
	if u.record.found && len(u.record.Changes) == 0 && u.stored.Digest == "" {
		return
	}
	dir := u.commonDir
	p.local("leave only "+recordPath(dir)+", for a later --force", func() error {
		err := (&record{Partial: true}).save(dir)
		if err != nil && !u.record.found && u.stored.Digest == "" { // any manager may uninstall such a cluster
			r.say("note: what stays will have to be removed with qconf: %v", err)
			return nil
		} else if err != nil {
			return err
		}
		return file.AsOwnerOf(dir, func() error { return file.Remove(site.Path(dir)) })
	})
}
