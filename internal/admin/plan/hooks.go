package plan

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// isHooked reports whether some queue on the host has this program's prolog already.
func (v *view) isHooked(host string) bool {
	return v.CoversQueues(host) || slices.ContainsFunc(v.Instances, func(i cluster.Instance) bool {
		return i.Host == host && i.Hook("prolog", v.Configurations).Calls("prolog")
	})
}

// otherCountOn returns the complex by which the site counts the host's cards without gpusensor, or "".
func (v *view) otherCountOn(o site.Offer) string {
	if o.Capacities != nil || o.Cards == 0 {
		return ""
	}
	return v.survey.OtherCountOn(o, v.site, v.goal.Told.Ignore)
}

func (v *view) noteOtherCount(other string, o site.Offer) {
	v.notes.addHost("no capacity or hook is added on %s, where "+v.survey.Explain(other, o, v.site), o.Host)
}

// hookableHosts returns the hosts to set up, but for those on which hooks would give jobs the wrong cards.
func (v *view) hookableHosts() map[string]bool {
	hosts := map[string]bool{}
	for _, o := range v.targets {
		isLeftOut := v.goal.Queues == nil && !o.HasGPUs() || v.leavesEnforced(o.Host)
		if v.goal.Hooks == NoHooks || isLeftOut || v.missedSiteFile(o.Host) {
			continue
		}
		if other := v.otherCountOn(o); other != "" && !v.isHooked(o.Host) {
			v.noteOtherCount(other, o)
		} else {
			hosts[o.Host] = true
		}
	}
	return hosts
}

// hooksQueue reports whether the queue's own prolog and epilog are set. Without --queue that is only for observing.
func (v *view) hooksQueue(name string) bool {
	return slices.Contains(v.goal.Queues, name) || v.goal.observes() && v.goal.Queues == nil
}

func (v *view) findHookedHosts() map[string]bool {
	hookable, hooked := v.hookableHosts(), map[string]bool{}
	for _, o := range v.targets {
		hooked[o.Host] = hookable[o.Host] && (v.needsWrapper(o) || slices.ContainsFunc(o.Queues, v.hooksQueue))
	}
	return hooked
}

// hookSettings install the hooks of the queues and the task wrapper.
func (v *view) hookSettings() (settings Settings, err error) {
	hosts := v.hookedHosts()
	for _, queue := range v.Queues {
		ofQueue, err := v.queueHookSettings(queue, hosts)
		if err != nil {
			return nil, err
		}
		settings = append(settings, ofQueue...)
	}
	hooked := v.targets.Where(func(o site.Offer) bool { return hosts[o.Host] })
	settings = append(settings, v.wrapperSettings(hooked)...)

	if down := hooked.Where(func(o site.Offer) bool { return !o.Up }).Hosts(); down != nil {
		files := v.goal.Path + " and " + cluster.HookName
		if v.needsSiteFile() {
			files += ", and " + site.Path(v.CommonDir) + " unless it is shared,"
		}
		settings.caution("install %s on %s before execd starts there, or its queues go into error",
			files, text.Some(down))
	}
	// On a host without GPUs the hooks return before they ask anything.
	gpuHosts := hooked.Where(func(o site.Offer) bool { return o.HasGPUs() || !o.Reporting }).Hosts()
	for _, host := range list.Where(gpuHosts, v.KeepsActive) {
		v.notes.addHost("KEEP_ACTIVE is set on %s, so a job that is requeued once runs again for ever; "+
			"take it out of execd_params", host)
	}
	if err := v.checkHooksCanRun(gpuHosts); err != nil || v.goal.observes() {
		return settings, err
	}
	v.noteJobs(settings, gpuHosts)
	return settings, checkHostsConfine(hooked.Where(site.Offer.HasGPUs))
}

// queueHookSettings are for the queue's instances on the hosts.
func (v *view) queueHookSettings(queue cluster.Object, hosts map[string]bool) (settings Settings, err error) {
	name := queue.Get("qname")
	if !v.hooksQueue(name) {
		return nil, nil
	}
	all := v.InstancesOf(name)
	instances := slices.DeleteFunc(slices.Clone(all), func(i cluster.Instance) bool { return !hosts[i.Host] })
	isNamed, whole := v.goal.Queues != nil, v.goal.coversAll() && len(instances) == len(all)
	isCovered := func(i cluster.Instance) bool { return v.covers(i.Host) }
	if isNamed && !v.goal.coversAll() && !slices.ContainsFunc(all, isCovered) {
		return nil, hint.Errorf("see its hostlist: qconf -sq "+name, "%s has none of the hosts given", name)
	} else if len(instances) == 0 && (!whole || !isNamed) {
		return nil, nil
	}
	// A hook that is missing puts its queue in error.
	lacksLauncher := func(o site.Offer) bool {
		return hosts[o.Host] && slices.Contains(o.Queues, name) && o.LacksLauncher()
	}
	if lacking := v.targets.Where(lacksLauncher).Hosts(); lacking != nil {
		return nil, hostsError{hint.Errorf("install the whole package there, and run setup again",
			"%s is missing on %s", cluster.HookName, text.Some(lacking)), lacking}
	}
	for _, hook := range queueHooks {
		form := hookForm{hook, cluster.LauncherOf(v.goal.Path), v.goal.observes()}
		value, err := v.onQueue(form, queue, instances, whole)
		if err != nil {
			return nil, err
		}
		settings.set(Address{QueueKind, name, hook}, value)
	}
	prolog := settings.valueOr(Address{QueueKind, name, "prolog"}, "")
	for _, script := range v.survey.Scripts {
		if !v.goal.observes() && strings.Contains(prolog, string(script)) && survey.SetsVisibleDevices(script) {
			settings.caution("%s goes on running, but gpusensor's CUDA_VISIBLE_DEVICES replaces the one that it sets",
				script.Program())
		}
	}
	return settings, nil
}

// checkHooksCanRun fails where the hooks could not learn what a job was charged, or not merely observe.
func (v *view) checkHooksCanRun(hosts []string) error {
	if denied := failing(hosts, v.Access.MayRunQstat); denied != nil {
		return hostsError{hint.Errorf("allow it with: qconf -as "+strings.Join(denied, ","),
			"the hooks need qstat, which may not be run on %s", text.Some(denied)), denied}
	}
	for _, count := range v.site.Counts {
		if count.Default == 0 {
			continue
		}
		if denied := failing(hosts, v.Access.IsAdmin); denied != nil {
			return hostsError{hint.Errorf("allow it with: qconf -ah "+strings.Join(denied, ","),
				"%s has a default, so the hooks need qconf -sc, which may not be run on %s",
				count.Name, text.Some(denied)), denied}
		}
	}
	if wrapped := list.Where(hosts, v.HasWrapper); v.goal.observes() && wrapped != nil {
		return hint.Errorf("run gpusensor uninstall first",
			"the task wrapper on %s would go on confining jobs under --observe", text.Some(wrapped))
	}
	return nil
}

// noteJobs tells of those that new hooks on the hosts make a difference to.
func (v *view) noteJobs(hooks Settings, hosts []string) {
	if len(hooks) == 0 {
		return
	}
	isHooked := setOf(hosts)
	runsOnCards := func(r qstat.Row) bool { return isHooked[r.Host] && r.AsksForGPUs(v.site) }
	if running := v.jobNumbers(runsOnCards); running != nil {
		hooks.note("GPU jobs are running already (%s); a new job can be given a GPU that they have not begun to use",
			text.Some(running))
	}
	wouldGetNone := func(r qstat.Row) bool { return r.Host == "" && v.survey.WouldGetNoCard(r, v.site) != "" }
	if waiting := v.jobNumbers(wouldGetNone); waiting != nil {
		hooks.note("waiting jobs seem to want GPUs, but request no count and will get none: %s", text.Some(waiting))
	}
}

// jobNumbers returns those of the jobs that have a row which passes.
func (s *State) jobNumbers(passes func(qstat.Row) bool) (numbers []string) {
	seen := map[int]bool{}
	for _, row := range s.Jobs {
		if !seen[row.Number] && passes(row) {
			seen[row.Number], numbers = true, append(numbers, strconv.Itoa(row.Number))
		}
	}
	return numbers
}
