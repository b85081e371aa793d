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
		// Without the hooks, a job in a shared card's queue would get every card.
		p.record = u.record
		if err := errors.Join(u.checkCallingScripts(&p), u.planRemovalOfCopies(&p, func(string) bool { return true })); err != nil {
			return p, err
		}
		// The record forgets the copies, whose names are then the site's. It keeps the rest, for a later --all.
		copies := len(p.steps)
		err = u.planRest(ctx, &p, r.Cluster)
		for i := copies; i < len(p.steps); i++ {
			p.steps[i].recorded = nil
		}
		return p, err
	})
}

func (u removal) planRest(ctx context.Context, p *plan, c cluster.Client) error {
	if err := u.planQuotas(p, site.Site{}); err != nil {
		return err
	}
	u.planHooks(p)
	nothingWanted := map[string]map[string]cluster.Object{}
	for _, host := range u.Hosts {
		nothingWanted[host.Name] = nil
	}
	u.planInstances(p, nothingWanted)
	u.planConfigurations(p)
	complexes := u.complexesToRemove(p)
	if err := u.checkNothingElseUses(ctx, c, complexes); err != nil {
		return err
	}
	p.changeHosts(u.valuesToRestore(p, complexes))
	u.planUsageDir(p)
	u.planComplexes(p, complexes)
	if path := intentPath(u.commonDir); (u.asked != nil || u.intentError != nil) && u.mayWrite {
		p.changeUnrecorded("remove "+path, Change{Address{Kind: intentKind, Object: path}, exists, ""})
	}
	if u.All {
		u.planFiles(p)
	}
	return nil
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
	takeOut := func(of kind, object cluster.Object, hooks ...string) {
		var changes []Change
		var names []string
		for _, hook := range hooks {
			address := Address{of, object[0].Value, hook}
			value, _ := object.Lookup(hook)
			original, known := u.record.original(address, value)
			if !known {
				original = withoutOurs(value)
			}
			if original != value {
				changes, names = append(changes, Change{address, value, original}), append(names, hook)
			}
		}
		if changes != nil {
			p.change("take gpusensor out of the "+strings.Join(names, " and ")+" of "+object[0].Value, changes...)
		}
	}
	for _, queue := range u.Queues {
		takeOut(queueKind, queue, queueHooks...)
	}
	for _, environment := range u.Environments {
		takeOut(environmentKind, environment, "start_proc_args", "stop_proc_args")
	}
}

// planConfigurations takes the program out by name, and then gives each entry that nobody has
// edited since setup the very text that it had.
func (u removal) planConfigurations(p *plan) {
	e := newEdit(u.Configurations)
	removeCommands(e, u.stored)
	removeSensor(e)
	for _, entry := range u.Global {
		if original, known := u.record.original(Address{configurationKind, global, entry.Name}, entry.Value); known {
			e.Global = e.Global.With(entry.Name, original)
		}
	}
	for host, local := range u.Local {
		var restored cluster.Object
		for _, entry := range local {
			value, known := u.record.original(Address{configurationKind, host, entry.Name}, entry.Value)
			if !known {
				value, _ = e.Local[host].Lookup(entry.Name)
			}
			if value != "" {
				restored = append(restored, cluster.Entry{Name: entry.Name, Value: value})
			}
		}
		wasAdded := u.record.added(Address{Kind: configurationKind, Object: host}) || u.record.Partial && len(local) > 0
		if e.Local[host] = restored; restored == nil && wasAdded {
			delete(e.Local, host)
		}
	}
	p.write(e)
}

// removeCommands takes the program out of the entries of the configurations that name a command.
func removeCommands(e *edit, stored site.Site) {
	for _, name := range append([]string{cluster.ShepherdCmd, jsvURL}, queueHooks...) {
		if command := cluster.Command(e.Global.Get(name)); command.Ours() {
			e.setGlobal(name, string(command.SitesOwn()))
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
func (u removal) planFiles(p *plan) {
	if u.forceWouldRemoveMore() {
		u.planPartialRecord(p)
	} else if u.record.found || u.stored.Digest != "" {
		p.changeUnrecorded("remove the site file and setup's record from "+u.commonDir,
			Change{Address{Kind: siteKind, Object: site.Path(u.commonDir)}, u.siteValue(), ""},
			Change{Address{Kind: recordKind, Object: recordPath(u.commonDir)}, u.recordValue(), ""})
	}
}
