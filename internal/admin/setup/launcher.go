package setup

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

var environmentHooks = []string{"start_proc_args", "stop_proc_args"}

// WithoutLauncher returns the hosts whose sensor has not shown that the launcher is there. A
// hook that names it would put their queues in error.
func WithoutLauncher(offers site.Offers) []string {
	return offers.Where(func(o site.Offer) bool { return o.Reporting && !o.Launcher }).Hosts()
}

func (p *plan) noteMissingLauncher(hosts []string) {
	p.note("the hooks run without %s, so a job with a tiny h_vmem can put a queue in error; run setup again once the whole package is on %s and its sensor has reported",
		cluster.HookName, text.Some(hosts))
}

// withLauncher returns a value, which may have overrides, whose hooks run the launcher in
// place of the program.
func withLauncher(value, program string) string {
	standard, overrides := cluster.Overrides(value)
	for _, entry := range overrides.With("", standard) {
		if command := cluster.Command(entry.Value); command.LacksLauncher() && command.Program() == program {
			value = strings.ReplaceAll(value, string(command), string(command.At(cluster.LauncherOf(program))))
		}
	}
	return value
}

// planLauncher moves the hooks that run the program itself to the launcher, except in the
// queues that planHooks handles.
func (u *run) planLauncher() (p plan) {
	move := func(_, _, value string) string { return withLauncher(value, u.Path) }
	say := "run " + cluster.HookName + " as the %s of %s"
	p.editHooks(slices.DeleteFunc(slices.Clone(u.State.Queues), func(queue cluster.Object) bool {
		return slices.Contains(u.Told.Queues, queue.Get("qname"))
	}), "-Mq", queueHooks, move, say)
	p.editHooks(u.Environments, "-Mp", environmentHooks, move, say)
	e := newEdit(u.Configurations)
	for _, hook := range queueHooks {
		e.setGlobal(hook, withLauncher(e.Global.Get(hook), u.Path))
		for host, local := range u.Local {
			if value := local.Get(hook); withLauncher(value, u.Path) != value {
				e.setLocal(host, hook, withLauncher(value, u.Path))
			}
		}
	}
	after := p.write(e)
	if lacking := WithoutLauncher(u.offers); p.steps != nil && len(lacking) > 0 {
		p = plan{}
		p.noteMissingLauncher(lacking)
		return p
	}
	u.Configurations = after
	p.cautionForDownHosts(u.offers, cluster.LauncherOf(u.Path))
	return p
}

func (p *plan) cautionForDownHosts(offers site.Offers, files string) {
	if down := offers.Where(func(o site.Offer) bool { return !o.Up }).Hosts(); len(down) > 0 && p.steps != nil {
		p.caution("install %s on %s before execd starts there, or its queues go into error", files, text.Some(down))
	}
}
