package setup

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// isHooked reports whether some queue on the host has this program's prolog already.
func (u *run) isHooked(host string) bool {
	i := slices.IndexFunc(u.state.Hosts, func(h cluster.Host) bool { return h.Name == host })
	return u.CoversQueues(host) || i >= 0 && slices.ContainsFunc(u.state.Hosts[i].Instances, func(instance cluster.Instance) bool {
		return instance.Hook("prolog", u.Configurations).Calls("prolog")
	})
}

// hostsToHook returns the hosts to set up, but for those on which hooks would give jobs the wrong cards.
func (u *run) hostsToHook(p *plan) (hosts map[string]bool) {
	hosts = map[string]bool{}
	for _, o := range u.targets {
		other := u.otherCountOn(o)
		switch {
		case slices.Contains(u.lackFile, o.Host), u.Told.Queues == nil && !o.HasGPUs(), u.leavesEnforced(o.Host):
		case other != "" && !u.isHooked(o.Host):
			u.noteOtherCount(p, other, o)
		default:
			hosts[o.Host] = true
		}
	}
	if len(u.lackFile) > 0 {
		p.unfinished = u.copySiteFile(u.lackFile)
	}
	return hosts
}

// otherCountOn returns the complex by which the site counts the host's cards without gpusensor, or "".
func (u *run) otherCountOn(o site.Offer) string {
	if o.Capacities != nil || o.Cards == 0 {
		return ""
	}
	return u.survey.OtherCountOn(o, u.site, u.Ignore)
}

func (u *run) noteOtherCount(p *plan, other string, o site.Offer) {
	p.noteOfHosts("no capacity or hook is added on %s, where "+u.survey.Explain(other, o, u.site), o.Host)
}

// planHooks returns the steps that install the hooks, and notes the hosts that they will run on.
func (u *run) planHooks() (p plan, err error) {
	hosts := u.hostsToHook(&p)
	u.hooked = nil
	for _, name := range u.queuesToHook(hosts) {
		if err := u.planQueueHooks(&p, name, hosts); err != nil {
			return p, err
		}
	}
	inQueues := u.hooked
	u.planWrappers(&p, hosts)
	hooked := u.targets.Where(func(o site.Offer) bool { return slices.Contains(u.hooked, o.Host) })
	// On a host without GPUs the hooks return before they ask anything.
	gpuHosts := hooked.Where(func(o site.Offer) bool { return o.HasGPUs() || !o.Reporting && slices.Contains(inQueues, o.Host) }).Hosts()
	files := u.Path + " and " + cluster.HookName
	if u.needsSiteFile() {
		files += ", and " + site.Path(u.commonDir) + " unless it is shared,"
	}
	if down := hooked.Where(func(o site.Offer) bool { return !o.Up }).Hosts(); down != nil && p.steps != nil {
		p.caution("install %s on %s before execd starts there, or its queues go into error", files, text.Some(down))
	}
	u.warnOfJobs(&p, gpuHosts)
	u.warnOfHosts(&p, gpuHosts)
	if err := u.checkHooksCanRun(gpuHosts); err != nil || u.Observe {
		return p, err
	}
	return p, u.checkPromiseHolds(hooked.Where(site.Offer.HasGPUs))
}

// queuesToHook returns those whose own prolog and epilog are set. Without --queue that is only for observing.
func (u *run) queuesToHook(hosts map[string]bool) []string {
	queues := slices.Clone(u.Told.Queues)
	for _, instance := range u.Instances {
		if u.Observe && u.Told.Queues == nil && hosts[instance.Host] {
			queues = append(queues, instance.Queue)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(queues)))
}

func (u *run) planQueueHooks(p *plan, name string, hosts map[string]bool) error {
	all := u.InstancesOf(name)
	if !u.coversAll() && !slices.ContainsFunc(all, func(i cluster.Instance) bool { return u.covers(i.Host) }) {
		return hint.Errorf("see its hostlist: qconf -sq "+name, "%s has none of the hosts given", name)
	}
	instances := slices.DeleteFunc(slices.Clone(all), func(i cluster.Instance) bool { return !hosts[i.Host] })
	whole := u.coversAll() && len(instances) == len(all)
	if len(instances) == 0 && !whole {
		return nil
	}
	onInstances := map[string]bool{}
	for _, instance := range instances {
		onInstances[instance.Host] = true
		u.hooked = append(u.hooked, instance.Host)
	}
	// A hook that is missing puts its queue in error.
	if lacking := u.targets.Where(func(o site.Offer) bool { return onInstances[o.Host] && o.LacksLauncher() }).Hosts(); lacking != nil {
		return hint.Errorf("install the whole package there, wait for their next report, and run setup again",
			"%s is missing on %s", cluster.HookName, text.Some(lacking))
	}
	before := u.Queue(name)
	after := before
	for _, hook := range queueHooks {
		value, err := u.onQueue(hookForm{hook, cluster.LauncherOf(u.Path), u.Observe}, before, instances, whole)
		if err != nil {
			return err
		}
		after = after.With(hook, value)
	}
	if !u.editQueue(p, describeHooks(before, after, instances, whole), name, after) {
		return nil
	}
	p.alsoRecord(p.last().changes...)
	for _, script := range u.survey.Scripts {
		if !u.Observe && strings.Contains(after.Get("prolog"), string(script)) && survey.SetsVisibleDevices(script) {
			p.caution("%s goes on running, but gpusensor's CUDA_VISIBLE_DEVICES replaces the one that it sets", script.Program())
		}
	}
	return nil
}

// checkHooksCanRun fails where the hooks could not learn what a job was charged, or not merely observe.
func (u *run) checkHooksCanRun(hosts []string) error {
	without := func(holds func(string) bool) []string { return slices.DeleteFunc(slices.Clone(hosts), holds) }
	if denied := without(u.Access.MayRunQstat); len(denied) > 0 {
		return hint.Errorf("allow it with: qconf -as "+strings.Join(denied, ","), "the hooks need qstat, which may not be run on %s", text.Some(denied))
	}
	for _, count := range u.site.Counts {
		if denied := without(u.Access.IsAdmin); count.Default > 0 && len(denied) > 0 {
			return hint.Errorf("allow it with: qconf -ah "+strings.Join(denied, ","),
				"%s has a default, so the hooks need qconf -sc, which may not be run on %s", count.Name, text.Some(denied))
		}
	}
	if wrapped := without(func(host string) bool { return !u.HasWrapper(host) }); u.Observe && len(wrapped) > 0 {
		return hint.Errorf("run gpusensor uninstall first", "the task wrapper on %s would go on confining jobs under --observe", text.Some(wrapped))
	}
	return nil
}

// warnOfJobs tells of the jobs that new hooks make a difference to.
func (u *run) warnOfJobs(p *plan, hosts []string) {
	if p.steps == nil || u.Observe {
		return
	}
	numbers := func(holds func(qstat.Row) bool) (list []string) {
		seen := map[int]bool{}
		for _, row := range u.jobs {
			if !seen[row.Number] && holds(row) {
				seen[row.Number], list = true, append(list, strconv.Itoa(row.Number))
			}
		}
		return list
	}
	if running := numbers(func(r qstat.Row) bool { return r.Host != "" && r.AsksForGPUs(u.site) && slices.Contains(hosts, r.Host) }); running != nil {
		p.note("GPU jobs are running already (%s); a new job can be given a GPU that they have not begun to use", text.Some(running))
	}
	if unasking := numbers(func(r qstat.Row) bool { return r.Host == "" && u.survey.WouldGetNoCard(r, u.site) != "" }); unasking != nil {
		p.note("waiting jobs seem to want GPUs, but request no count and will get none: %s", text.Some(unasking))
	}
}

func (u *run) warnOfHosts(p *plan, hosts []string) {
	for _, host := range hosts {
		if u.KeepsActive(host) {
			p.noteOfHosts("KEEP_ACTIVE is set on %s, so a job that is requeued once runs again for ever; take it out of execd_params", host)
		}
	}
}
