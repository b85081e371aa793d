package setup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
)

// Uninstall says how much to take out.
type Uninstall struct {
	// All takes out the complexes and the capacities too.
	All bool
	// Force takes out what setup may have added, where it kept no record.
	Force bool
	// Consumable is that of the configuration.
	Consumable string
}

// removal is one run of Uninstall.
type removal struct {
	Uninstall
	state
}

// Uninstall changes back what setup has recorded, and takes out what is this program's by name.
func (r Runner) Uninstall(ctx context.Context, want Uninstall) error {
	return r.carryOut(ctx, func(ctx context.Context) (p plan, err error) {
		u := removal{Uninstall: want}
		if u.state, err = r.read(ctx, want.Consumable); err != nil {
			return p, err
		}
		if err := u.checkCallingScripts(&p); err != nil {
			return p, err
		}
		// Without the hooks, a job in a shared card's queue would get every card.
		if err := errors.Join(u.planRemovalOfCopies(&p, func(string) bool { return true }), u.planQuotas(&p, site.Site{})); err != nil {
			return p, err
		}
		u.planHooks(&p)
		nothingWanted := map[string]map[string]cluster.Object{}
		for _, host := range u.Hosts {
			nothingWanted[host.Name] = nil
		}
		u.planInstances(&p, nothingWanted)
		u.planConfigurations(&p)
		complexes := u.complexesToRemove(&p)
		if err := u.checkNothingElseUses(ctx, r.Cluster, complexes); err != nil {
			return p, err
		}
		p.changeHosts(u.valuesToRestore(&p, complexes))
		u.planUsageDir(&p)
		u.planComplexes(&p, r, complexes)
		if want.All {
			u.planFiles(&p, r)
		}
		return p, nil
	})
}

func (u removal) checkCallingScripts(p *plan) error {
	objects := slices.Concat(u.Queues, u.Environments)
	for _, command := range u.stored.Shepherds {
		objects = append(objects, cluster.Object{{Name: cluster.ShepherdCmd, Value: command}})
	}
	scripts := strings.Join(callingScripts(u.Configurations, objects), ", ")
	if scripts != "" && u.All {
		return hint.Errorf("take those lines out, then run this again", "%s still calls gpusensor, which without the consumable would give no job a GPU", scripts)
	} else if scripts != "" {
		p.note("%s still calls gpusensor; take those lines out before you remove the program", scripts)
	}
	return nil
}

// callingScripts returns the site's own commands that run a hook.
func callingScripts(configurations cluster.Configurations, objects []cluster.Object) (scripts []string) {
	hooks := map[string]string{"prolog": "prolog", "start_proc_args": "prolog", "epilog": "epilog", "stop_proc_args": "epilog", cluster.ShepherdCmd: "shepherd"}
	for _, object := range slices.AppendSeq(append(objects, configurations.Global), maps.Values(configurations.Local)) {
		for entry, hook := range hooks {
			standard, overrides := cluster.Overrides(object.Get(entry))
			for _, value := range overrides.With("", standard) {
				if command := cluster.Command(value.Value).SitesOwn(); command.Calls(hook) {
					scripts = append(scripts, command.Program())
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(scripts)))
}

func (u removal) planHooks(p *plan) {
	const say = "take gpusensor out of the %s of %s"
	p.editHooks(u.Queues, "-Mq", queueHooks, func(queue, hook, value string) string {
		if original, known := u.record.original(place{queueKind, queue, hook}, value); known {
			return original
		}
		return withoutOurs(value)
	}, say)
	p.editHooks(u.Environments, "-Mp", environmentHooks, func(_, _, value string) string { return withoutOurs(value) }, say)
}

// planConfigurations takes the program out by name, and then gives each entry that nobody has
// edited since setup the very text that it had.
func (u removal) planConfigurations(p *plan) {
	e := newEdit(u.Configurations)
	removeCommands(e, u.stored)
	removeSensor(e)
	for _, entry := range u.Global {
		if original, known := u.record.original(place{configurationKind, "global", entry.Name}, entry.Value); known {
			e.Global = e.Global.With(entry.Name, original)
		}
	}
	for host, local := range u.Local {
		var restored cluster.Object
		for _, entry := range local {
			value, known := u.record.original(place{configurationKind, host, entry.Name}, entry.Value)
			if !known {
				value, _ = e.Local[host].Lookup(entry.Name)
			}
			if value != "" {
				restored = append(restored, cluster.Entry{Name: entry.Name, Value: value})
			}
		}
		wasAdded := u.record.added(place{Kind: configurationKind, Object: host}) || u.record.Partial && len(local) > 0
		if e.Local[host] = restored; restored == nil && wasAdded {
			delete(e.Local, host)
		}
	}
	p.write(e)
}

// removeCommands takes the program out of the entries of the configurations that name a command.
func removeCommands(e *edit, stored site.Site) {
	for _, name := range append([]string{cluster.ShepherdCmd, jsvURL}, queueHooks...) {
		if global := cluster.Command(e.Global.Get(name)); global.Ours() {
			e.setGlobal(name, string(global.SitesOwn()))
		}
		for host, local := range e.before.Local {
			command := cluster.Command(local.Get(name))
			own := string(command.SitesOwn())
			if name == cluster.ShepherdCmd {
				own = stored.Shepherds[host]
			}
			switch {
			case !command.Ours():
			case own == e.Global.Get(name):
				e.inherit(host, name)
			default:
				e.setLocal(host, name, own)
			}
		}
	}
}

// planFiles removes the site file and the record, last of all.
func (u removal) planFiles(p *plan, r Runner) {
	if u.leavesDoubt() {
		u.planPartialRecord(p, r)
		return
	}
	if !u.record.found && u.stored.Digest == "" {
		return
	}
	dir := u.commonDir
	p.local("remove the site file and setup's record from "+dir, func() error {
		return file.AsOwnerOf(dir, func() error { return errors.Join(file.Remove(site.Path(dir)), file.Remove(recordPath(dir))) })
	})
}
