package plan

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
)

var queueHooks = []string{"prolog", "epilog"}

// hookForm is how a queue's prolog or epilog is to look.
type hookForm struct {
	// hook is "prolog" or "epilog".
	hook, launcher string
	observe        bool
}

// wrap returns the command that takes the place of a queue's own. configured is that of the
// configuration, which runs only where the queue has none. A hook that is this program
// already keeps its user and its other flags.
func (f hookForm) wrap(own, configured cluster.Command) (cluster.Command, error) {
	if own == "" && configured.Calls(f.hook) {
		wanted, err := f.wrap(configured, "")
		if wanted == configured {
			return "", err
		}
		return wanted, err
	}
	if !own.Ours() && own.Calls(f.hook) {
		return own, f.checkCallingScript(own)
	}
	hook, flag, sites := cluster.Command("root@"+f.launcher+" "+f.hook), cluster.WithFlag, own
	if own.Ours() {
		hook, flag, sites = own.Unchain()
		hook = f.renew(hook)
	}
	if sites == "" || flag == cluster.WithGlobalFlag {
		flag, sites = cluster.WithGlobalFlag, configured.SitesOwn()
	}
	if f.observe {
		hook += " " + cluster.ObserveFlag
	}
	chained := sites != "" && (flag == cluster.WithFlag || hook.User() == "root@" && !sites.Calls(f.hook))
	if chained && strings.ContainsAny(string(sites), "[]") {
		return "", hint.Errorf("move those arguments into the script with qconf -mconf, and run setup again",
			"the site's %s cannot be copied into a queue, where brackets mean something else: %s", f.hook, sites)
	}
	if chained {
		hook += cluster.Command(" " + flag + " " + string(sites))
	}
	return hook, nil
}

// renew points a hook at the launcher, without observe mode.
func (f hookForm) renew(hook cluster.Command) cluster.Command {
	hook = hook.At(f.launcher).WithoutObserve()
	if hook.User() == "" {
		return "root@" + hook
	}
	return hook
}

// checkCallingScript checks a site's script that calls the hook itself.
func (f hookForm) checkCallingScript(script cluster.Command) error {
	if script.User() != "" && !f.observe {
		return nil
	}
	return hint.Errorf("take that line out of it and run setup again, which then runs the script beside its own hook",
		"%s calls gpusensor's %s itself, which works neither as the job's owner nor with --observe",
		script.Program(), f.hook)
}

// onQueue returns the queue's value for the hook with it installed on the instances. With whole,
// those are all that it has, and hosts that join it later get the hook too.
func (v *view) onQueue(f hookForm, queue cluster.Object, instances []cluster.Instance, whole bool) (string, error) {
	present, _ := queue.Lookup(f.hook)
	standard, overrides := cluster.Overrides(present)
	configured := cluster.Command(v.Global.Get(f.hook))
	var failure error
	wrap := func(own string, configured cluster.Command) string {
		wanted, err := f.wrap(cluster.Command(own), configured)
		if failure == nil {
			failure = err
		}
		return string(wanted)
	}
	hasGroups := slices.ContainsFunc(overrides, func(e cluster.Entry) bool { return strings.HasPrefix(e.Name, "@") })
	if whole {
		standard = wrap(standard, configured)
		for _, override := range overrides {
			overrides = overrides.With(override.Name, wrap(override.Value, configured))
		}
	}
	for _, i := range instances {
		own := i.Get(f.hook)
		wanted := wrap(own, cluster.Command(v.Setting(i.Host, f.hook)))
		if whole {
			own = wrap(own, configured)
		}
		if wanted != own {
			overrides = overrides.With(overrideFor(overrides, i.Host), wanted)
		}
	}
	original, isKnown := v.Record.original(Address{QueueKind, queue.Get("qname"), f.hook}, present)
	if whole && isKnown && !hasGroups {
		// What earlier runs added for single hosts is no longer needed.
		_, sites := cluster.Overrides(original)
		overrides = slices.DeleteFunc(overrides, func(e cluster.Entry) bool {
			_, wasThere := sites.Lookup(e.Name)
			return e.Value == standard && !wasThere
		})
	}
	wasStandard, wasOverrides := cluster.Overrides(present)
	if wasStandard == standard && slices.Equal(wasOverrides, overrides) {
		return present, failure
	}
	return cluster.WithOverrides(standard, overrides), failure
}

// overrideFor returns the name under which the overrides have the host, or would.
func overrideFor(overrides cluster.Object, host string) string {
	for _, override := range overrides {
		if cluster.SameHost(override.Name, host) {
			return override.Name
		}
	}
	return host
}

// withoutOurs takes this program out of a value that may have overrides for hosts and groups,
// where it is not known what that was before. A site's command that a hook ran too stays.
func withoutOurs(value string) string {
	unwrap := func(command string) string {
		if _, flag, _ := cluster.Command(command).Unchain(); flag == cluster.WithGlobalFlag {
			return ""
		}
		return string(cluster.Command(command).SitesOwn())
	}
	standard, overrides := cluster.Overrides(value)
	isOurs := func(e cluster.Entry) bool { return cluster.Command(e.Value).Ours() }
	if !slices.ContainsFunc(overrides.With("", standard), isOurs) {
		return value
	}
	standard = unwrap(standard)
	groupsDiffer := slices.ContainsFunc(overrides, func(e cluster.Entry) bool {
		return strings.HasPrefix(e.Name, "@") && unwrap(e.Value) != standard
	})
	var kept cluster.Object
	for _, override := range overrides {
		// An override stays where something else would show through.
		if rest := unwrap(override.Value); !isOurs(override) || rest != standard || groupsDiffer {
			kept = append(kept, cluster.Entry{Name: override.Name, Value: rest})
		}
	}
	return cluster.WithOverrides(standard, kept)
}
