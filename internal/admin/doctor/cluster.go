package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpusensor/complexgen"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/admin/survey"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
	"gpusensor/sensor"
)

// facts are what was read from the cluster. The checks on them make no further calls.
type facts struct {
	cluster.State
	// site has the counts as they are defined now, and stored as the hosts take them to be.
	site, stored site.Site
	offers       site.Offers
	jobs         []qstat.Row
	// queueStates has each queue instance's "state".
	queueStates []cluster.Instance
	survey      survey.Survey
	preview     setup.Preview
	// hostChanges and forcedHostChanges are those of the preview.
	hostChanges, forcedHostChanges func() map[string][]string
}

func (d *doctor) readCluster(ctx context.Context) (f facts, err error) {
	if f.State, err = d.Cluster.State(ctx); err != nil {
		f.Flavour = d.Cluster.Flavour(ctx)
		return f, err
	}
	client := d.qstat()
	if f.jobs, err = client.Jobs(ctx); err != nil {
		return f, err
	}
	f.queueStates, err = client.Instances(ctx)
	return d.complete(f), err
}

func (d *doctor) qstat() qstat.Client {
	return qstat.Client{Env: d.Cluster.Env, Timeout: d.Cluster.Timeout}
}

// complete works out the rest of the facts.
func (d *doctor) complete(f facts) facts {
	settings, _ := d.config.Sensor()
	options := setup.Options{Consumable: d.config.Consumable, Attributes: sensor.Options(settings.Groups())}
	preview, stored := setup.Runner{Cluster: d.Cluster}.Preview(f.State, f.jobs, f.queueStates, options), d.site
	f.preview = preview
	f.hostChanges = sync.OnceValue(func() map[string][]string { return preview.HostChanges(false) })
	f.forcedHostChanges = sync.OnceValue(func() map[string][]string { return preview.HostChanges(true) })
	f.stored, f.site = stored, stored.WithComplexes(f.Complexes)
	f.offers = f.site.Offers(f.Hosts)
	f.survey = survey.Take(survey.SitesOwn(f.State, stored, nil), f.jobs, nil)
	return f
}

func (f facts) hostsWhere(holds func(site.Offer) bool) []string { return f.offers.Where(holds).Hosts() }

// hostName returns the name under which the cluster knows a host.
func (f facts) hostName(short string) string {
	if names := f.hostsWhere(func(o site.Offer) bool { return cluster.SameHost(o.Host, short) }); len(names) > 0 {
		return names[0]
	}
	return short
}

func (d *doctor) checkComplexes(f facts) {
	d.section("complexes")
	settings, _ := d.config.Sensor()
	plan := func(devices int) complexgen.Plan {
		p, _ := complexgen.Install(f.Complexes, complexgen.Definitions(devices, sensor.Options(settings.Groups())), false)
		return p
	}
	most := max(1, min(f.offers.MostCards(), source.MaxGPUs))
	all := plan(most)
	// If GPU 0 has its complexes and the last GPU has none, they were installed for fewer GPUs.
	if perGPU := len(all.Added) - len(plan(most-1).Added); plan(1).Added == nil && perGPU > 1 {
		d.problem("complexes-missing", "gpusensor install-complexes", "a host has %d GPUs, more than there are complexes for", most)
	} else if all.Added != nil {
		d.problem("complexes-missing", "gpusensor install-complexes", "missing: %s", text.Some(all.Added))
	}
	var differing []string
	for _, kept := range all.Kept {
		differing = append(differing, kept.Present.Name+" ("+kept.Present.Type+" "+kept.Present.Relation+")")
	}
	d.problemOn("complex-wrong", differing, "gpusensor install-complexes --force", "of the wrong type or relation: %s")
	for _, clash := range all.Clashes {
		d.problem("complex-clash", "qconf -mc", "%s cannot be defined: it is the shortcut of %s", clash.Name, clash.Owner)
	}
}

func hasSensor(list string) bool { return slices.ContainsFunc(cluster.SplitList(list), setup.IsSensor) }

func (d *doctor) checkSensors(f facts) {
	d.section("sensor")
	// A report without the program in the list means that a script of the site's runs it.
	configured := func(o site.Offer) bool {
		list := f.Setting(o.Host, "load_sensor")
		return hasSensor(list) || list != "" && o.Reporting
	}
	if len(f.hostsWhere(configured)) == 0 && !hasSensor(f.Global.Get("load_sensor")) {
		d.problem("sensor-not-configured", f.setup(""), "not configured on any host")
		return
	}
	if hasSensor(f.Global.Get("load_sensor")) {
		d.problemOn("sensor-not-configured", f.hostsWhere(func(o site.Offer) bool { return !configured(o) }), f.setup("--hosts NAMES"), "overridden by the own load_sensor of %s")
	} else {
		d.problemOn("sensor-not-configured", f.hostsWhere(func(o site.Offer) bool { return !configured(o) && o.HasGPUs() }),
			f.setup("--hosts NAMES"), "not configured on %s")
	}
	d.problemOn("execd-down", f.hostsWhere(func(o site.Offer) bool { return !o.Up && o.HasGPUs() }), "start sge_execd there", "no execd is heard from on %s")
	d.problemOn("sensor-silent", f.hostsWhere(func(o site.Offer) bool {
		return configured(o) && o.Up && !o.Reporting && !slices.Contains(f.stored.Silent, o.Host)
	}),
		"run gpusensor doctor there; if the program is elsewhere: gpusensor setup --path", "not reporting on %s")

	d.problemOn("jobs-section-broken", f.hostsWhere(func(o site.Offer) bool { return o.BadJobSettings }),
		"run gpusensor check-config there", "the jobs section of the configuration is broken on %s, so the hooks refuse GPU jobs")
	d.problemOn("cards-slow", f.hostsWhere(func(o site.Offer) bool { return o.Slow > 0 }), "gpusensor status --cluster --cards shows the causes; check the power supplies and cooling there", "slow GPUs on %s")

	// A missing driver is no fault on a host without GPUs, unless no host has any.
	anyGPUs := len(f.hostsWhere(func(o site.Offer) bool { return o.HasGPUs() })) > 0
	byError, codes := map[string][]string{}, map[string]int{}
	for _, o := range f.offers {
		noDriver := o.Error.Code == driver.CodeNoLibrary || o.Error.Code == driver.CodeNotLoaded
		if o.Reporting && !o.Trusted() && (!noDriver || !anyGPUs || o.HasGPUs()) {
			byError[o.ErrorText()] = append(byError[o.ErrorText()], o.Host)
			codes[o.ErrorText()] = o.Error.Code
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byError)) {
		d.problemOn("sensor-error", byError[reason], "on the host: "+driverRemedy(codes[reason]), "error on %s: "+strings.ReplaceAll(reason, "%", "%%"))
	}
}

func (d *doctor) checkPolicy(f facts) {
	rules, err := policy.Read(d.config)
	installed := cluster.Command(f.Global.Get("jsv_url")).Ours()
	if err != nil || d.configBroken || !policy.Present(d.config) && !installed {
		return
	}
	d.section("policy")
	if !policy.Present(d.config) {
		d.checkMissingPolicy()
		return
	}
	for _, mismatch := range rules.For(f.stored).Mismatches(f.State) {
		d.failed("policy-mismatch", mismatch, "")
	}
	if !installed {
		d.note("policy-not-installed", "it is not the server JSV; gpusensor setup --policy makes it that")
	} else if rules.Mode == policy.Warn {
		d.note("policy-on-trial", "on trial (mode: warn)")
	}
}

// checkMissingPolicy cannot see a file that only qmaster's host has.
func (d *doctor) checkMissingPolicy() {
	env := cell.Env(d.Cluster.Env)
	name := d.hostName()
	if cluster.SameHost(env.Qmaster(), name) || slices.Contains(d.config.File.Paths(), config.Candidates("", env.CommonDir())[1]) {
		d.problem("policy-missing", "put the policy back, or write \"policy: {}\" to have no rules", "the JSV is installed, but the configuration has no policy, so it refuses all jobs once it restarts")
	} else {
		d.note("policy-not-checked", "the JSV is installed, but this host's configuration has no policy to check; run gpusensor doctor on %s", env.Qmaster())
	}
}
