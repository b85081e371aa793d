package setup

import (
	"gpusensor/internal/gridengine/site"
)

// forceWouldRemoveMore reports whether --force would remove more than this run does.
func (u removal) forceWouldRemoveMore() bool {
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
func (u removal) planPartialRecord(p *plan) {
	path := recordPath(u.commonDir)
	switch {
	case u.record.found && len(u.record.Changes) == 0 && u.stored.Digest == "":
	case !u.record.found && u.stored.Digest == "" && !u.mayWrite: // any manager may uninstall such a cluster
		p.note("what stays will have to be removed with qconf, since %s cannot be written", path)
	default:
		p.changeUnrecorded("leave only "+path+", for a later --force",
			Change{Address{Kind: recordKind, Object: path}, u.recordValue(), asValue(record{Partial: true})},
			Change{Address{Kind: siteKind, Object: site.Path(u.commonDir)}, u.siteValue(), ""})
	}
}

// recordValue returns that of the record as it is.
func (s state) recordValue() string {
	if !s.record.found {
		return ""
	}
	return asValue(*s.record)
}
