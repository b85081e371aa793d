package doctor

import (
	"slices"

	"gpusensor/internal/gridengine/site"
)

var countChecks = family{section: "counts", applies: (*facts).hasCluster, checks: []check{
	{"count-not-consumable", Problem, countsNotConsumable},
	bySetup("count-unknown", Problem, "%s seems to count GPUs, but gpusensor does not go by it: "+
		"where the hooks run, a job that requests only that gets no card"),
	bySetup("count-queues-changed", Problem, "the queues that hold a capacity of %s are not those that setup last saw"),
	bySetup("count-redefined", Note, "%s has been redefined since setup, and the policy does not know"),
	{"slot-queue-missing", Note, func(f *facts) []Finding {
		return each(f.Site.SlotQueues, func(queue string) []Finding {
			return when(f.Queue(queue) == nil, noRemedy,
				"the slots of %s count as cards, but there is no such queue", queue)
		})
	}},
	{"site-file-missing", Problem, func(f *facts) []Finding {
		if f.Stored.Digest != "" || f.SiteError != nil {
			return nil
		}
		remedy := "copy " + site.Path(f.CommonDir) + " from there to this host, or run " + f.cover.Replay() +
			" and copy it to them"
		return aboutHosts(f.hostsWithOtherSiteFile(), remedy, "this host lacks the site file of %s")
	}},
	{"site-file-differs", Problem, func(f *facts) []Finding {
		if f.Stored.Digest == "" || !f.Stored.HooksNeedFile(f.config.Consumable) {
			return nil
		}
		return f.otherSiteFiles()
	}},
	{"site-file-not-shared", Note, func(f *facts) []Finding {
		if f.Stored.Digest == "" || f.Stored.HooksNeedFile(f.config.Consumable) {
			return nil
		}
		return f.otherSiteFiles()
	}},
}}

func countsNotConsumable(f *facts) []Finding {
	remedy := "make it one with qconf -mc, or name another with " + f.setupWith("--count NAME")
	return each(f.Site.Counts, func(count site.Count) []Finding {
		return when(count.Exists() && count.Per == "", remedy, "%s is not a consumable", count.Name)
	})
}

func (f *facts) otherSiteFiles() []Finding {
	hosts := f.hostsWithOtherSiteFile()
	return aboutHosts(hosts, "copy "+site.Path(f.CommonDir)+" to the same place on "+list(hosts),
		"the site file is missing or different on %s")
}

// hostsWithOtherSiteFile returns the GPU hosts whose site file is not this host's. An outdated sensor
// may not tell of the right one.
func (f *facts) hostsWithOtherSiteFile() []string {
	return f.hostsWhere(func(o site.Offer) bool {
		return o.Trusted() && o.HasGPUs() && o.Digest != f.Stored.Digest && !slices.Contains(f.outdated, o.Host)
	})
}
