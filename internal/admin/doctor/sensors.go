package doctor

import (
	"fmt"
	"slices"

	"gpusensor/complexgen"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
)

var complexChecks = family{section: "complexes", applies: (*facts).hasCluster, checks: []check{
	bySetup("complexes-missing", Problem, "missing: %s"),
	{"complex-wrong", Problem, func(f *facts) []Finding {
		var differing []string
		for _, kept := range f.installComplexes().Kept {
			row := kept.Present
			differing = append(differing, fmt.Sprintf("%s (%s %s)", row.Name, row.Type, row.Relation))
		}
		return about(differing, "gpusensor install-complexes --force", "of the wrong type or relation: %s")
	}},
	{"complex-clash", Problem, func(f *facts) (found []Finding) {
		for _, clash := range f.installComplexes().Clashes {
			found = append(found, finding("give "+clash.Owner+" another shortcut: qconf -mc",
				"%s cannot be defined: it is the shortcut of %s", clash.Name, clash.Owner))
		}
		return found
	}},
}}

// installComplexes returns the plan of that command.
func (f *facts) installComplexes() complexgen.Plan {
	planned, _ := complexgen.Install(f.Complexes, f.goals[0].Definitions(f.offers), false)
	return planned
}

var sensorChecks = family{section: "sensor", applies: (*facts).hasCluster, checks: []check{
	bySetup("sensor-not-configured", Problem, "not configured on %s"),
	{"execd-down", Problem, onHosts(func(o site.Offer) bool { return !o.Up && o.HasGPUs() },
		"no execd is heard from on %s", "start sge_execd there")},
	{"sensor-silent", Problem, func(f *facts) []Finding {
		silent := f.hostsWhere(func(o site.Offer) bool {
			isExpected := plan.HasSensor(f.Setting(o.Host, "load_sensor")) && !slices.Contains(f.Stored.Silent, o.Host)
			return o.Up && !o.Reporting && isExpected
		})
		const remedy = "run gpusensor doctor there; if the program is elsewhere: gpusensor setup --path PATH"
		return aboutHosts(silent, remedy, "not reporting on %s")
	}},
	{"jobs-section-broken", Problem, onHosts(func(o site.Offer) bool { return o.BadJobSettings },
		"the jobs section of the configuration is broken on %s, so the hooks refuse GPU jobs",
		"run gpusensor check-config there")},
	{"cards-slow", Problem, onHosts(func(o site.Offer) bool { return o.Slow > 0 }, "slow GPUs on %s",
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
		return aboutHosts(hosts, "on the host: "+driverRemedy(f.offerOf(hosts[0]).Error.Code), "error on %s: %s", reason)
	})
}
