package doctor

import (
	"slices"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
)

var sensorChecks = family{section: "sensor", applies: (*facts).hasCluster, checks: []check{
	bySetup("sensor-not-configured", Problem, "not configured on %s"),
	{"execd-down", Problem, onHosts(func(o site.Offer) bool { return !o.Up && o.HasGPUs() },
		"no execd is heard from on %s", "start sge_execd there")},
	{"sensor-silent", Problem, func(f *facts) []Finding {
		silent := f.hostsWhere(func(o site.Offer) bool {
			isExpected := plan.HasSensor(f.Setting(o.Host, "load_sensor")) && !slices.Contains(f.Stored.Silent, o.Host)
			return o.Up && !o.Reporting && isExpected
		})
		remedy := "run gpusensor doctor there; if the program is elsewhere: " + f.setupWith("--path PATH")
		return aboutHosts(silent, remedy, "not reporting on %s")
	}},
	{"jobs-section-broken", Problem, onUntoldHosts("configuration-broken", func(o site.Offer) bool { return o.BadJobSettings },
		"the jobs section of the configuration is broken on %s, so the hooks refuse GPU jobs",
		"run gpusensor check-config there")},
	{"cards-slow", Problem, onUntoldHosts("cards-slow", func(o site.Offer) bool { return o.Slow > 0 },
		"slow GPUs on %s",
		"gpusensor status --cluster --cards shows the causes; check the power supplies and cooling there")},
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
		code := f.offerOf(hosts[0]).Error.Code
		remedy, _ := f.ownRemedy(hosts[0], "configuration-broken", "run-directory-full", "state-unreadable")
		if code != driver.CodeBadInput || remedy == "" {
			remedy = driverRemedy(code)
		}
		return aboutHosts(hosts, "on the host: "+remedy, "error on %s: %s", reason)
	})
}
