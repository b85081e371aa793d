package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/login"
	"gpusensor/internal/text"
)

// withoutLauncher is the harm of a hook that does not start through the launcher.
const withoutLauncher = "without " + cluster.HookName + ", so a job with a tiny h_vmem can put the queue in error"

var hookChecks = family{section: "hooks", applies: (*facts).hasCluster, checks: []check{
	bySetup("wrapper-missing", Problem,
		"the task wrapper is missing or changed on %s, so jobs and tasks can open any GPU"),
	bySetup("wrapper-lenient", Problem,
		"as an earlier release has set up %s, a job that cannot be confined runs anyway"),
	bySetup("wrapper-hides-script", Problem,
		"the global shepherd_cmd has changed since setup, and the task wrapper hides it on %s"),
	bySetup("link-missing", Problem, "the task wrapper needs the link %s"),
	bySetup("hooks-changed", Problem,
		"those of %s are missing or out of date, or hide the configuration's prolog or epilog"),
	{"hooks-not-root", Note, func(f *facts) []Finding {
		return aboutHosts(f.instancesWhere(func(i qstat.QueueInstance) bool {
			h := f.hooks[i.Name]
			return h.installed && h.prolog.User() != "root@" && f.offerOf(i.Host).HandsOutCards()
		}), noRemedy, "not run as root, so jobs are not confined, in %s")
	}},
	{"epilog-missing", Problem, func(f *facts) []Finding {
		const format = "gpusensor's prolog runs without its epilog in %s"
		return f.hooksToMendByHand("epilog", format, func(h hooks) cluster.Command {
			if !h.enforced || h.epilog.Calls("epilog") {
				return ""
			}
			return h.epilog.WithHook("epilog", cluster.LauncherOf(f.goals[0].Path))
		})
	}},
	{"launcher-not-used", Problem, func(f *facts) []Finding {
		return slices.Concat(environmentsWithoutLauncher(f),
			f.hooksToMendByHand("prolog", "the prolog of %s runs "+withoutLauncher,
				func(h hooks) cluster.Command { return throughLauncher(h.prolog) }),
			f.hooksToMendByHand("epilog", "the epilog of %s runs "+withoutLauncher,
				func(h hooks) cluster.Command { return throughLauncher(h.epilog) }))
	}},
	{"launcher-missing", Problem, launcherMissing},
	{"script-lacks-launcher", Note, scriptsWithoutLauncher},
	{"script-sets-devices", Note, func(f *facts) []Finding {
		var paths []string
		for _, script := range f.survey.Scripts {
			isChained := func(h hooks) bool { return h.enforced && h.prolog.SitesOwn() == script }
			if f.anywhere(isChained) && survey.SetsVisibleDevices(script) {
				paths = append(paths, script.Program())
			}
		}
		return about(text.Distinct(paths), "take that part out of it",
			"%s sets CUDA_VISIBLE_DEVICES, which gpusensor then replaces")
	}},
	{"script-sets-devices-late", Note, func(f *facts) []Finding {
		var paths []string
		for _, script := range f.survey.LateScripts {
			paths = append(paths, script.Program())
		}
		return about(text.Distinct(paths), "take that part out of it",
			"%s sets CUDA_VISIBLE_DEVICES after the prolog, so jobs get the wrong cards")
	}},
	{"confinement-unavailable", Problem, cannotConfine},
	{"logins-not-confined", Note, func(f *facts) []Finding {
		return aboutHosts(f.enforcingHosts(func(o site.Offer) bool { return o.OpenLogins }),
			"sshd needs UsePAM yes, and gpusensor login --help has the line for "+login.ServiceFile,
			"a login by ssh can open every card on %s")
	}},
	{"qstat-denied", Problem, qstatDenied},
	{"keep-active", Problem, func(f *facts) []Finding {
		return aboutHosts(f.enforcingHosts(func(o site.Offer) bool { return f.KeepsActive(o.Host) }),
			"take it out of execd_params: qconf -mconf", "KEEP_ACTIVE makes a requeued job run again for ever on %s")
	}},
}}

// enforcingHosts returns those whose hooks hand out cards, and for which holds is true.
func (f *facts) enforcingHosts(holds func(site.Offer) bool) []string {
	return f.hostsWhere(func(o site.Offer) bool {
		return o.HandsOutCards() && f.anyHooks(o, func(h hooks) bool { return h.enforced }) && holds(o)
	})
}

// cannotConfine goes by the sensor's trial, since doctor makes none on this host without root.
func cannotConfine(f *facts) []Finding {
	hosts := f.enforcingHosts(func(o site.Offer) bool {
		return o.CannotConfine() && !f.isFoundBy(o.Host, "confinement-unavailable", "cgroup-unsafe")
	})
	return aboutHosts(hosts, "run gpusensor doctor there", "jobs cannot be confined on %s")
}

func qstatDenied(f *facts) []Finding {
	hosts := f.enforcingHosts(func(o site.Offer) bool { return !f.Access.MayRunQstat(o.Host) })
	return aboutHosts(hosts, "qconf -as "+list(hosts), "they need qstat, which may not be run on %s")
}

func launcherMissing(f *facts) []Finding {
	usesLauncher := func(h hooks) bool { return h.prolog.Ours() && !h.prolog.LacksLauncher() }
	return aboutHosts(f.hostsWhere(func(o site.Offer) bool { return o.LacksLauncher() && f.anyHooks(o, usesLauncher) }),
		"install the whole package there",
		cluster.HookName+" is missing on %s, so the next job puts the queue in error")
}

// throughLauncher returns "" unless the command is a hook that lacks it.
func throughLauncher(command cluster.Command) cluster.Command {
	if !command.LacksLauncher() {
		return ""
	}
	return command.At(cluster.LauncherOf(command.Program()))
}

// hooksToMendByHand is for the queue instances whose hooks setup leaves alone, as it does outside
// the cover. mend returns what the entry should be, or "" if it is right.
func (f *facts) hooksToMendByHand(entry, format string, mend func(hooks) cluster.Command) []Finding {
	byValue := groups{}
	for _, i := range f.Instances {
		isToldOf := func(d difference) bool {
			isIts := d.check == "hooks-changed" && d.item == i.Queue || d.check == "wrapper-missing"
			return isIts && slices.Contains(d.hosts, i.Host)
		}
		mended := mend(f.hooks[i.Name()])
		if mended != "" && f.setup.failure == nil && !slices.ContainsFunc(f.setup.differences, isToldOf) {
			byValue.add(string(mended), i.Name())
		}
	}
	return byValue.each(func(value string, instances []string) []Finding {
		remedy := fmt.Sprintf("qconf -mattr queue %s %s %s", entry, text.Quote(value), strings.Join(instances, " "))
		return aboutHosts(instances, remedy, format)
	})
}

// environmentsWithoutLauncher finds hooks that the site has put in a parallel environment, where setup changes nothing.
func environmentsWithoutLauncher(f *facts) (found []Finding) {
	for _, pe := range f.Environments {
		for _, entry := range []string{"start_proc_args", "stop_proc_args"} {
			if mended, name := throughLauncher(cluster.Command(pe.Get(entry))), pe.Get("pe_name"); mended != "" {
				remedy := fmt.Sprintf("qconf -mattr pe %s %s %s", entry, text.Quote(string(mended)), name)
				found = append(found, finding(remedy, "the %s of %s runs "+withoutLauncher, entry, name))
			}
		}
	}
	return found
}

func scriptsWithoutLauncher(f *facts) []Finding {
	commands := map[cluster.Command]bool{}
	for _, h := range f.hooks {
		commands[h.prolog], commands[h.epilog] = true, true
	}
	for _, pe := range f.Environments {
		commands[cluster.Command(pe.Get("start_proc_args"))] = true
		commands[cluster.Command(pe.Get("stop_proc_args"))] = true
	}
	var paths []string
	for command := range commands {
		if command.ScriptLacksLauncher("prolog") || command.ScriptLacksLauncher("epilog") {
			paths = append(paths, command.Program())
		}
	}
	return about(text.Distinct(paths), "call "+cluster.HookName+" there", "%s calls gpusensor "+withoutLauncher)
}
