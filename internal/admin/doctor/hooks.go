package doctor

import (
	"slices"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

func (d *doctor) checkHooks(f facts) {
	d.section("hooks")
	hosts := f.hostsWhere(site.Offer.HandsOutCards)
	lacking := map[string][]string{}
	var hooked, unprivileged []string
	for _, i := range f.Instances {
		prolog := i.Hook("prolog", f.Configurations)
		if !slices.Contains(hosts, i.Host) {
			continue
		}
		if !prolog.Calls("prolog") || prolog.User() == "" || !i.Hook("epilog", f.Configurations).Calls("epilog") {
			lacking[i.Queue] = append(lacking[i.Queue], i.Host)
		} else if prolog.User() != "root@" {
			unprivileged = append(unprivileged, i.Name())
		}
		if prolog.Calls("prolog") && !prolog.Observes() && !slices.Contains(hooked, i.Host) {
			hooked = append(hooked, i.Host)
		}
	}
	for _, queue := range f.Queues {
		name := queue.Get("qname")
		hookedByDefault := func(hook string) bool {
			standard, _ := cluster.Overrides(queue.Get(hook))
			return cluster.Command(standard).Calls(hook) || standard == "" && cluster.Command(f.Global.Get(hook)).Calls(hook)
		}
		if hookedByDefault("prolog") && hookedByDefault("epilog") {
			d.problemOn("hooks-missing", lacking[name], "gpusensor setup --hosts NAMES", "those of "+name+" are overridden for %s")
		} else {
			fix := "gpusensor setup"
			if slices.ContainsFunc(f.InstancesOf(name), func(i cluster.Instance) bool { return i.Hook("prolog", f.Configurations).Observes() }) {
				fix += " " + cluster.ObserveFlag // or the hosts that only observe would be switched on
			}
			d.problemOn("hooks-missing", lacking[name], fix, "missing from "+name+", whose jobs can open any GPU on %s")
		}
	}
	if unprivileged != nil {
		d.note("hooks-not-root", "not run as root, so jobs are not confined, in %s", text.Some(unprivileged))
	}
	d.checkLauncher(f)
	d.checkSitesScripts(f)
	d.checkTaskWrapper(f, hooked)
	d.problemOn("job-unconfined", f.hostsWhere(func(o site.Offer) bool { return o.Unconfined > 0 }),
		"gpusensor status on those hosts names the jobs and the cause", "running jobs are not confined to their GPUs on %s")
	d.problemOn("qstat-denied", slices.DeleteFunc(slices.Clone(hooked), f.Access.MayRunQstat), "qconf -as NAMES", "they need qstat, which may not be run on %s")
	d.problemOn("keep-active", slices.DeleteFunc(hooked, func(host string) bool { return !f.KeepsActive(host) }),
		"take it out of execd_params: qconf -mconf", "KEEP_ACTIVE makes a requeued job run again for ever on %s")
}

func (d *doctor) checkLauncher(f facts) {
	var direct, scripts, missing []string
	lacking := f.hostsWhere(site.Offer.LacksLauncher)
	for _, i := range f.Instances {
		for _, hook := range []string{"prolog", "epilog"} {
			switch command := i.Hook(hook, f.Configurations); {
			case command.LacksLauncher():
				direct = append(direct, i.Queue)
			case command.ScriptLacksLauncher(hook):
				scripts = append(scripts, command.Program())
			case command.Ours() && slices.Contains(lacking, i.Host):
				missing = append(missing, i.Host)
			}
		}
	}
	const harm = "without " + cluster.HookName + ", so a job with a tiny h_vmem can put the queue in error"
	d.problemOn("launcher-not-used", distinct(direct), "gpusensor setup", "those of %s run "+harm)
	for _, pe := range f.Environments {
		for _, hook := range [][2]string{{"start_proc_args", "prolog"}, {"stop_proc_args", "epilog"}} {
			if command, name := cluster.Command(pe.Get(hook[0])), pe.Get("pe_name"); command.LacksLauncher() {
				mended := text.Quote(string(command.At(cluster.LauncherOf(command.Program()))))
				d.problem("launcher-not-used", "qconf -mattr pe "+hook[0]+" "+mended+" "+name, "the %s of %s runs "+harm, hook[0], name)
			} else if command.ScriptLacksLauncher(hook[1]) {
				scripts = append(scripts, command.Program())
			}
		}
	}
	d.problemOn("launcher-missing", distinct(missing), "install the whole package there", cluster.HookName+" is missing on %s, so the next job puts the queue in error")
	d.noteOn("script-lacks-launcher", distinct(scripts), "a job with a tiny h_vmem can put the queue in error until "+cluster.HookName+" is called in place of gpusensor in %s")
}

// checkSitesScripts looks at the site's own prologs and epilogs that the hooks run too, or hide.
func (d *doctor) checkSitesScripts(f facts) {
	var choosing, stale []string
	sets := map[cluster.Command]bool{}
	for _, script := range f.survey.Scripts {
		sets[script] = survey.SetsVisibleDevices(script)
	}
	for _, i := range f.Instances {
		for _, hook := range []string{"prolog", "epilog"} {
			command, configured := cluster.Command(i.Get(hook)), cluster.Command(f.Setting(i.Host, hook))
			ours, flag, sites := command.Unchain()
			if command.Ours() && ours.User() == "root@" && flag != cluster.WithFlag && sites != configured.SitesOwn() && !configured.Calls(hook) {
				stale = append(stale, i.Queue)
			}
			if command = i.Hook(hook, f.Configurations); hook == "prolog" && command.Calls(hook) && !command.Observes() && sets[command.SitesOwn()] {
				choosing = append(choosing, command.SitesOwn().Program())
			}
		}
	}
	d.problemOn("hooks-hide-script", distinct(stale), "gpusensor setup --queue NAMES", "the configuration's prolog or epilog has changed since setup, and the hooks of %s hide it")
	d.noteOn("script-sets-devices", distinct(choosing), "%s sets CUDA_VISIBLE_DEVICES, which gpusensor then replaces; that part of it can go")
	var late []string
	for _, script := range f.survey.LateScripts {
		late = append(late, script.Program())
	}
	d.noteOn("script-sets-devices-late", distinct(late), "%s sets CUDA_VISIBLE_DEVICES after the prolog; take that out, or jobs get the wrong cards")
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// checkTaskWrapper finds what is left open on the hosts that have hooks.
func (d *doctor) checkTaskWrapper(f facts, hooked []string) {
	var unwrapped, lenient []string
	for _, host := range hooked {
		switch {
		case !f.HasWrapper(host):
			unwrapped = append(unwrapped, host)
		case !f.CoversQueues(host) && !f.stored.IsStrict(host):
			lenient = append(lenient, host)
		}
	}
	const alsoOpen = "a queue that is added later gets no hooks, and a job that cannot be confined runs anyway"
	d.problemOn("wrapper-missing", unwrapped, "gpusensor setup", "without the task wrapper on %s, parallel tasks can open any GPU, "+alsoOpen)
	d.problemOn("wrapper-lenient", lenient, "gpusensor setup", "as an earlier release has set up %s, "+alsoOpen)
	d.problemOn("wrapper-hides-script", setup.HidingGlobalShepherd(cell.Env(d.Cluster.Env).CommonDir(), f.Configurations, f.stored),
		f.setup(""), "the global shepherd_cmd has changed since setup, and the task wrapper hides it on %s")
	cannotConfine := func(o site.Offer) bool { return slices.Contains(hooked, o.Host) && o.CannotConfine() }
	d.problemOn("confinement-unavailable", f.hostsWhere(cannotConfine), "run gpusensor doctor there", "jobs cannot be confined on %s")
}
