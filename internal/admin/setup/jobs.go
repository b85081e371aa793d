package setup

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// jobState is what the hooks' part of a plan is made from.
type jobState struct {
	queues    []cluster.Object
	instances []cluster.Instance
	access    cluster.Access
	running   []qstat.Row
}

func (r Runner) readJobState(ctx context.Context, want Setup) (s jobState, err error) {
	names, err := r.Cluster.Names(ctx, "-sql")
	if err != nil {
		return s, err
	}
	for _, queue := range want.Queues {
		if !slices.Contains(names, queue) {
			return s, hint.Errorf("qconf -sql lists the queues, and qconf -aq adds one", "there is no queue %q", queue)
		}
	}
	if s.queues, err = r.Cluster.Objects(ctx, "-sq", "qname", slices.Compact(slices.Sorted(slices.Values(want.Queues)))); err != nil {
		return s, err
	}
	if s.instances, err = r.Cluster.Instances(ctx, "*@*"); err != nil {
		return s, err
	}
	if s.access, err = r.Cluster.Access(ctx); err != nil {
		return s, err
	}
	s.running, err = qstat.Client{Env: r.Cluster.Env, Timeout: r.Cluster.Timeout}.Jobs(ctx, want.Site, "-s", "rs", "-u", "*")
	return s, err
}

// planHooks returns the steps that install the hooks, and the hosts that they will run on.
func (want Setup) planHooks(s state) (p plan, hooked []string, err error) {
	for _, queue := range s.queues {
		instances := slices.DeleteFunc(slices.Clone(s.instances), func(i cluster.Instance) bool {
			return i.Queue != queue.Get("qname") || want.Hosts != nil && !slices.Contains(want.Hosts, i.Host)
		})
		if len(instances) == 0 && want.Hosts != nil {
			return p, nil, hint.Errorf("see its hostlist: qconf -sq "+queue.Get("qname"), "%s has none of the hosts given", queue.Get("qname"))
		}
		program := launcherOf(want.Path)
		if lacking := slices.DeleteFunc(WithoutLauncher(s.targets), func(host string) bool {
			return !slices.ContainsFunc(instances, func(i cluster.Instance) bool { return i.Host == host })
		}); len(lacking) > 0 {
			program = want.Path
			p.noteMissingLauncher(lacking)
		}
		// With the epilog first, a job that starts between the two steps is cleared up after.
		for _, hook := range slices.Backward(queueHooks) {
			if err := p.addQueueHook(queue, instances, want.Hosts == nil, s, program, hook); err != nil {
				return p, nil, err
			}
		}
		for _, instance := range instances {
			hooked = append(hooked, instance.Host)
		}
	}
	inQueues := hooked
	if want.Parallel {
		wrappers := newEdit(s.Configurations)
		if err := p.addShepherd(wrappers, want.Path, s.targets.Hosts(), want.Hosts == nil); err != nil {
			return p, nil, err
		}
		before := len(p.steps)
		if p.write(wrappers); len(p.steps) > before {
			p.caution("no job can start on a host that lacks the link %s beside the program; the packages have it", cluster.ShepherdName)
		}
		hooked = s.targets.Hosts()
	}
	// On a host without GPUs the hooks return before they ask anything.
	gpuHosts := s.targets.Where(func(o site.Offer) bool {
		return o.HasGPUs() && slices.Contains(hooked, o.Host) || !o.Reporting && slices.Contains(inQueues, o.Host)
	}).Hosts()
	p.cautionForDownHosts(s.targets.Where(func(o site.Offer) bool { return slices.Contains(hooked, o.Host) }), want.Path+" and "+cluster.HookName)
	want.warn(&p, s, gpuHosts)
	return p, hooked, want.checkHooksCanAsk(s, gpuHosts)
}

// checkHooksCanAsk fails where the hooks could not learn what a job was charged.
func (want Setup) checkHooksCanAsk(s state, hosts []string) error {
	count := want.Site.Defined(s.Complexes).Count
	if count.Per() == "" {
		return hint.Errorf("make it one with qconf -mc, or name another with \"consumable:\" in the configuration",
			"the hooks need a consumable, and %s is not one", count.Name)
	}
	if denied := slices.DeleteFunc(slices.Clone(hosts), s.access.MayRunQstat); len(denied) > 0 {
		return hint.Errorf("allow it with: qconf -as "+strings.Join(denied, ","), "the hooks need qstat, which may not be run on %s", text.Some(denied))
	}
	if denied := slices.DeleteFunc(slices.Clone(hosts), s.access.IsAdmin); count.Default() > 0 && len(denied) > 0 {
		return hint.Errorf("allow it with: qconf -ah "+strings.Join(denied, ","),
			"%s has a default, so the hooks need qconf -sc, which may not be run on %s", count.Name, text.Some(denied))
	}
	return nil
}

func (want Setup) warn(p *plan, s state, hosts []string) {
	var jobs, unhooked, keeping []string
	for _, row := range s.running {
		if number := strconv.Itoa(row.Number); row.GPUs() > 0 && slices.Contains(hosts, row.Host) && !slices.Contains(jobs, number) {
			jobs = append(jobs, number)
		}
	}
	if jobs != nil && p.steps != nil {
		p.note("GPU jobs are running already (%s); a new job can be given a GPU that they have not begun to use", text.Some(jobs))
	}
	for _, i := range s.instances {
		if slices.Contains(hosts, i.Host) && !slices.Contains(want.Queues, i.Queue) && !slices.Contains(unhooked, i.Queue) &&
			!i.Hook("prolog", s.Configurations).Calls("prolog") {
			unhooked = append(unhooked, i.Queue)
		}
	}
	if unhooked != nil {
		p.note("jobs of other queues on these hosts can open any GPU; add the hooks with --queue %s", strings.Join(unhooked, ","))
	}
	for _, host := range hosts {
		if s.KeepsActive(host) {
			keeping = append(keeping, host)
		}
	}
	if keeping != nil {
		p.note("KEEP_ACTIVE is set on %s, so a job that is requeued once runs again for ever; take it out of execd_params", text.Some(keeping))
	}
}
