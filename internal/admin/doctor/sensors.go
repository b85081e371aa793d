package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
)

var sensorChecks = family{section: "sensor", applies: (*facts).hasCluster, checks: []check{
	bySetup("sensor-not-configured", Problem, "not configured on %s"),
	{"execd-down", Problem, func(f *facts) []Finding {
		down := f.hostsWhere(func(o site.Offer) bool { return !o.Up && o.HasGPUs() })
		return aboutHosts(down, "start sge_execd there", "no execd is heard from on %s")
	}},
	{"sensor-silent", Problem, func(f *facts) []Finding {
		silent := f.hostsWhere(func(o site.Offer) bool {
			isExpected := plan.HasSensor(f.Setting(o.Host, "load_sensor")) && !slices.Contains(f.Stored.Silent, o.Host)
			return o.Up && !o.Reporting && isExpected
		})
		remedy := "run gpusensor doctor there; if the program is elsewhere: " + f.setupWith("--path PATH")
		return aboutHosts(silent, remedy, "not reporting on %s")
	}},
	{"sensor-outdated", Problem, func(f *facts) []Finding {
		return aboutHosts(f.outdated, "upgrade gpusensor there; until then, run gpusensor doctor there",
			"that of an earlier release runs on %s, and does not tell what is wrong there")
	}},
	{"sensor-error", Problem, sensorErrors},
}}

// sensorErrors takes a missing driver for no fault on a host without GPUs, unless no host has any.
func sensorErrors(f *facts) []Finding {
	anyGPUs := slices.ContainsFunc(f.offers, site.Offer.HasGPUs)
	byError := groups{}
	for _, o := range f.offers {
		noDriver := o.Error.Code == driver.CodeNoLibrary || o.Error.Code == driver.CodeNotLoaded
		if o.Reporting && !o.Trusted() && (!noDriver || !anyGPUs || o.HasGPUs()) {
			byError.add(o.ErrorText(), o.Host)
		}
	}
	return byError.each(func(reason string, hosts []string) []Finding {
		return aboutHosts(hosts, f.sensorRemedy(f.offerOf(hosts[0])), "error on %s: %s", reason)
	})
}

func (f *facts) sensorRemedy(o site.Offer) string {
	const onHost = "on the host: "
	siteFile := site.Path(f.CommonDir)
	own := f.remedyFrom(o.Host, "configuration-broken", "run-directory-full", "state-unreadable")
	isBadInput := o.Error.Code == driver.CodeBadInput
	// Only the sensor knows that its host has had one.
	hasLostSiteFile := isBadInput && strings.HasSuffix(o.ErrorText(), filepath.Base(siteFile)+" is gone")
	switch {
	case hasLostSiteFile && f.Stored.Digest == "":
		return f.cover.Replay()
	case hasLostSiteFile:
		return onHost + "copy " + siteFile + " from the head node to the same place"
	case isBadInput && own != "":
		return onHost + own
	}
	return onHost + driverRemedy(o.Error.Code)
}
