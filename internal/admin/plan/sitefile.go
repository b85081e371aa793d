package plan

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// needsSiteFile reports whether hooks on a host without the site file would go wrong.
func (v *view) needsSiteFile() bool {
	consumable := v.goal.Consumable
	return v.before.Digest != "" && v.before.HooksNeedFile(consumable) || v.site.HooksNeedFile(consumable)
}

// siteFileSettings lets a manager who may not write it still set up a site whose hooks can do without.
func (v *view) siteFileSettings() (settings Settings) {
	if v.digest() == v.Stored.Digest {
		return nil
	}
	if !v.needsSiteFile() && !v.MayWrite {
		v.notes.add("%s is not written; for that, run setup as root or as Grid Engine's admin user",
			site.Path(v.CommonDir))
		return nil
	}
	settings.set(v.siteFile(), asValue(v.site))
	for _, name := range without(v.site.Ignored, v.Stored.Ignored) {
		if row, found := v.Complexes.Find(name); found && v.survey.UseOf(row).InUse() {
			settings.caution("%s is ignored: where the hooks run, a job that requests only that gets no card", name)
		}
	}
	return settings
}

// lacksSiteFile reports whether the host's sensor shows that it does not have the site file as it is to be.
func (v *view) lacksSiteFile(o site.Offer) bool {
	return o.Reporting && v.needsSiteFile() && o.Digest != v.digest()
}

// missedSiteFile reports whether the run has waited in vain for the host to get it.
func (v *view) missedSiteFile(host string) bool { return slices.Contains(v.goal.WithoutSiteFile, host) }

// unfinished returns the failure for hosts that do not share the cell's common directory.
func (v *view) unfinished() error {
	hosts := v.goal.WithoutSiteFile
	if len(hosts) == 0 || v.goal.Hooks == NoHooks && !slices.ContainsFunc(hosts, v.concernsLayout) {
		return nil
	}
	return hint.Errorf(
		"copy "+site.Path(v.CommonDir)+" to the same place on "+strings.Join(hosts, ", ")+", then run setup again",
		"the site file has not reached %s, so no hook was installed there: the cell's common directory is not shared, "+
			"the gpusensor there is older, or its execd has just stopped", text.Some(hosts))
}
