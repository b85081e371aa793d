package doctor

import (
	"slices"
	"strings"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
)

func (d *doctor) checkSiteFile() {
	var err error
	commonDir := cell.Env(d.Cluster.Env).CommonDir()
	if d.site, err = site.Load(commonDir, d.config.Consumable); err != nil {
		d.problem("site-file-damaged", "remove it, and run gpusensor setup with the --count that it had", "%v", err)
	} else if d.site.Digest != "" {
		d.checkWriters(site.Path(commonDir))
	}
	if err := setup.CheckRecord(commonDir); err != nil {
		d.problem("record-damaged", "restore it from a backup; or remove it, and uninstall will then keep what it cannot be sure of", "%v", err)
	}
	if err := setup.CheckIntent(commonDir); err != nil {
		d.problem("intent-damaged", "remove it, and give the next setup any --path, --ignore and --devices again", "%v", err)
	}
}

// checkCounts compares how gpusensor counts cards with how the cluster does.
func (d *doctor) checkCounts(f facts) {
	d.section("counts")
	for _, count := range f.site.Counts {
		stored, _ := f.stored.Count(count.Name)
		switch {
		case !count.Exists():
			d.problem("count-missing", f.setup(""), "missing: the consumable %s", count.Name)
		case count.Per == "":
			d.problem("count-not-consumable", f.setup(""), "%s is not a consumable", count.Name)
		case stored.Per != "" && (stored.Per != count.Per || stored.Default != count.Default):
			d.note("count-redefined", "%s has been redefined since setup; run gpusensor setup, so that the policy knows", count.Name)
		case count.IsWhole() && !slices.Equal(stored.Queues, f.survey.UseOf(count.Definition).Queues):
			d.problem("count-queues-changed", f.setup(""), "the queues that hold a capacity of %s are not those that setup last saw", count.Name)
		}
	}
	for _, queue := range f.site.SlotQueues {
		if f.Queue(queue) == nil {
			d.note("slot-queue-missing", "the slots of %s count as cards, but there is no such queue", queue)
		}
	}
	for _, use := range f.survey.Candidates {
		if use.InUse() && !f.site.HasCount(use.Name) && !slices.Contains(f.site.Ignored, use.Name) {
			d.problem("count-unknown", f.setup(""), "%s seems to count GPUs, but gpusensor does not go by it: where the hooks run, a job that requests only that gets no card", use.Name)
		}
	}
	d.checkCopiesOfSiteFile(f)
}

func (d *doctor) checkCopiesOfSiteFile(f facts) {
	path := site.Path(cell.Env(d.Cluster.Env).CommonDir())
	differing := f.hostsWhere(func(o site.Offer) bool { return o.Trusted() && o.HasGPUs() && o.Digest != f.stored.Digest })
	format := "the site file is missing or different on %s"
	switch {
	case f.stored.Digest == "":
		d.problemOn("site-file-missing", differing, "copy "+path+" from there to this host, or run gpusensor setup and copy it to them", "this host lacks the site file of %s")
	case f.stored.HooksNeedFile(d.config.Consumable):
		d.problemOn("site-file-differs", differing, "copy "+path+" to the same place on NAMES", format)
	default:
		d.noteOn("site-file-differs", differing, format+"; copy "+strings.ReplaceAll(path, "%", "%%")+" there")
	}
}
