package setup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"gpusensor/complexgen"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// Uninstall says how much to take out.
type Uninstall struct {
	// All takes out the complexes, the consumable and the capacities too.
	All  bool
	Site site.Site
}

// Uninstall takes out what is this program's by name, and keeps the rest.
func (r Runner) Uninstall(ctx context.Context, want Uninstall) error {
	return r.carryOut(ctx, func(ctx context.Context) (p plan, err error) {
		state, err := r.Cluster.State(ctx)
		if err != nil {
			return p, err
		}
		queues, err := r.Cluster.All(ctx, "-sq", "qname")
		if err != nil {
			return p, err
		}
		environments, err := r.Cluster.All(ctx, "-sp", "pe_name")
		if err != nil {
			return p, err
		}
		if scripts := callingScripts(state.Configurations, slices.Concat(queues, environments)); scripts != nil && want.All {
			return p, hint.Errorf("take those lines out, then run this again",
				"%s still calls gpusensor, which without the consumable would give no job a GPU", strings.Join(scripts, ", "))
		} else if scripts != nil {
			p.note("%s still calls gpusensor; take those lines out before you remove the program", strings.Join(scripts, ", "))
		}
		const say = "take gpusensor out of the %s of %s"
		p.editHooks(queues, "-Mq", queueHooks, withoutOurs, say)
		p.editHooks(environments, "-Mp", environmentHooks, withoutOurs, say)
		configurations := newEdit(state.Configurations)
		removeCommands(configurations)
		removeSensor(configurations)
		p.write(configurations)

		var consumable []string
		if count := want.Site.Defined(state.Complexes).Count; want.All && count.Exists() {
			if isOurCount(count.Definition) {
				consumable = []string{count.Name}
			} else {
				p.note("%s is the site's own definition; it stays, with its capacities", count.Name)
			}
		}
		p.removeValues(state.Hosts, slices.Concat(pinnedNames(), consumable))
		if change := complexgen.Remove(state.Complexes, consumable...); want.All && change.Changes() {
			p.steps = append(p.steps, step{
				say: "remove the complexes " + text.Some(change.Removed),
				do: func(ctx context.Context, _ cluster.Client) error {
					return r.removeComplexes(ctx, state, change.Removed)
				},
			})
			p.caution("waiting jobs that request any of them will never start")
		}
		return p, nil
	})
}

// callingScripts returns the site's own commands that run a hook.
func callingScripts(configurations cluster.Configurations, objects []cluster.Object) (scripts []string) {
	hooks := map[string]string{"prolog": "prolog", "start_proc_args": "prolog", "epilog": "epilog", "stop_proc_args": "epilog", shepherdCmd: "shepherd"}
	for _, object := range slices.AppendSeq(append(objects, configurations.Global), maps.Values(configurations.Local)) {
		for entry, hook := range hooks {
			standard, overrides := cluster.Overrides(object.Get(entry))
			for _, value := range overrides.With("", standard) {
				if command := cluster.Command(value.Value); !command.Ours() && command.Calls(hook) {
					scripts = append(scripts, command.Program())
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(scripts)))
}

// removeComplexes waits until no host reports them, since qmaster counts a load value as a use.
func (r Runner) removeComplexes(ctx context.Context, state cluster.State, names []string) error {
	stillReporting := func(hosts []cluster.Host) []cluster.Host {
		return slices.DeleteFunc(slices.Clone(hosts), func(h cluster.Host) bool {
			return !slices.ContainsFunc(h.Load, func(e cluster.Entry) bool { return slices.Contains(names, e.Name) })
		})
	}
	if len(stillReporting(state.Hosts)) > 0 {
		// An interrupted run may have removed a configuration that execd still goes by.
		if err := r.Cluster.RewriteGlobal(ctx); err != nil {
			return err
		}
	}
	left, err := r.await(ctx, "the sensor to stop on", defaultWait(state.Global), state.Hosts, stillReporting)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return hint.Errorf("take any other sensor for these names out of load_sensor, or wait for max_unheard if a host is down; then run this again",
			"they are still reported by %s", strings.Join(cluster.HostNames(left), ", "))
	}
	present, err := r.Cluster.Complexes(ctx)
	if err != nil {
		return err
	}
	return r.Cluster.Load(ctx, "-Mc", "complexes", complexgen.Remove(present, names...).Result.String())
}
