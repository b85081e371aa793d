package plan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// Removal says how much to take out.
type Removal struct {
	// All takes out the complexes and the capacities too.
	All bool
	// Force takes out what setup may have added, where it kept no record.
	Force bool
	// Consumable is that of the configuration.
	Consumable string
}

// remover is a State as a Removal sees it.
type remover struct {
	Removal
	State
	notes *notes
}

// WantRemoved returns the inverse of what setup has recorded. Where the record does not tell, as for a
// value that has been edited since, it takes the program out by name.
func WantRemoved(removal Removal, state State) (Wanted, error) {
	r := &remover{removal, state, &notes{}}
	complexes := r.complexesToRemove()
	added, err := r.addedObjects(complexes)
	if err = errors.Join(r.checkCallingScripts(), err); err != nil {
		return Wanted{}, err
	}
	byName := slices.Concat(r.configurations(), r.withoutJSV(), r.hooks(), r.globalValuesOf(complexes),
		r.hostValues(complexes))
	inverse := slices.DeleteFunc(r.inverse(&r.Record), func(s Setting) bool { return r.spares(s, complexes) })
	entries := slices.Concat(byName, inverse)
	emptied := r.emptiedConfigurations(entries, func(whole Address) bool {
		return r.Record.added(whole) || r.Record.Partial && len(r.Local[whole.Object]) > 0
	})
	wanted := Wanted{removes: true, keepsRecord: true, Settings: slices.Concat(entries, emptied, added, r.ownThings())}
	r.cautionOfStrandedJobs(wanted.Settings, complexes)
	wanted.Notes = r.notes.all()
	return wanted, r.checkNothingElseUses(complexes, wanted)
}

// spares reports whether a part of the inverse is left out, given the complexes that go.
func (r *remover) spares(s Setting, complexes []string) bool {
	switch s.Kind {
	case QueueKind: // a copy goes whole, and an environment out of whatever list has it
		return r.isCopy(s.Object) || s.IsForSpreading()
	case HostKind:
		c, _ := r.Record.at(s.Address)
		mayBeOfEarlierSetup := isPinned(s.Entry) && c.After == "" && r.Record.Partial
		// A global value stays as long as its complex, since waiting jobs may request it.
		return s.Object == Global || slices.Contains(complexes, s.Entry) || r.keepsValue(s.Entry) || mayBeOfEarlierSetup
	}
	return false
}

// addedObjects removes those that setup has added, even if they have been edited since.
func (r *remover) addedObjects(complexes []string) (Settings, error) {
	copies, copyInUse := r.removalOfCopies(site.Site{})
	environments, environmentInUse := r.removalOfEnvironments()
	return slices.Concat(copies, environments, r.complexSettings(complexes)), errors.Join(copyInUse, environmentInUse)
}

// ownThings removes what bears the program's name, and so needs no record.
func (r *remover) ownThings() Settings {
	return slices.Concat(r.removalOfQuotas(), r.withoutTended(), r.timer(), r.usageFolder(), r.files())
}

func (r *remover) checkCallingScripts() error {
	objects := slices.Concat(r.Queues, r.Environments, []cluster.Object{r.Global}, slices.Collect(maps.Values(r.Local)))
	for _, command := range r.Stored.Shepherds {
		objects = append(objects, cluster.Object{{Name: cluster.ShepherdCmd, Value: command}})
	}
	scripts := strings.Join(callingScripts(objects), ", ")
	if scripts != "" && r.All {
		return hint.Errorf("take those lines out, then run this again",
			"%s still calls gpusensor, which without the consumable would give no job a GPU", scripts)
	} else if scripts != "" {
		r.notes.add("%s still calls gpusensor; take those lines out before you remove the program", scripts)
	}
	return nil
}

// callingScripts returns the site's own commands that run a hook.
func callingScripts(objects []cluster.Object) (scripts []string) {
	hookOf := map[string]string{
		"prolog": "prolog", "start_proc_args": "prolog", "epilog": "epilog", "stop_proc_args": "epilog",
		cluster.ShepherdCmd: "shepherd",
	}
	for _, object := range objects {
		for entry, hook := range hookOf {
			standard, overrides := cluster.Overrides(object.Get(entry))
			for _, value := range overrides.With("", standard) {
				if command := cluster.Command(value.Value).SitesOwn(); command.Calls(hook) {
					scripts = append(scripts, command.Program())
				}
			}
		}
	}
	return text.Distinct(scripts)
}

// hooks take the program out of the site's queues and parallel environments.
func (r *remover) hooks() (settings Settings) {
	takeOut := func(kind Kind, name string, object cluster.Object, entries ...string) {
		for _, entry := range entries {
			value, _ := object.Lookup(entry)
			settings.set(Address{kind, name, entry}, withoutOurs(value))
		}
	}
	for _, queue := range r.Queues {
		if name := queue.Get("qname"); !r.isCopy(name) {
			takeOut(QueueKind, name, queue, queueHooks...)
		}
	}
	for _, environment := range r.Environments {
		takeOut(EnvironmentKind, environment.Get("pe_name"), environment, "start_proc_args", "stop_proc_args")
	}
	return settings
}

// configurations take the program out of the global one, and out of those of the hosts.
func (r *remover) configurations() (settings Settings) {
	none := r.None()
	for _, entry := range r.Global {
		if own, hasOurs := sitesOwn(entry); hasOurs {
			settings.set(Address{ConfigurationKind, Global, entry.Name}, cmp.Or(own, none))
		}
	}
	for _, host := range slices.Sorted(maps.Keys(r.Local)) {
		for _, entry := range r.Local[host] {
			settings.set(Address{ConfigurationKind, host, entry.Name}, r.localWithoutOurs(host, entry, none))
		}
	}
	return settings
}

// sitesOwn returns an entry of a configuration without this program, and whether that was in it.
func sitesOwn(entry cluster.Entry) (own string, hasOurs bool) {
	command := cluster.Command(entry.Value)
	switch {
	case entry.Name == loadSensor && HasSensor(entry.Value):
		return withoutSensor(entry.Value), true
	case entry.Name == reportingParams.Entry && strings.Contains(entry.Value, usagePattern):
		return withoutUsagePattern(entry.Value), true
	case slices.Contains([]string{cluster.ShepherdCmd, "prolog", "epilog"}, entry.Name) && command.Ours():
		return string(command.SitesOwn()), true
	}
	return entry.Value, false
}

// localWithoutOurs returns an entry of a host's configuration without this program; "" where the global one will do.
func (r *remover) localWithoutOurs(host string, entry cluster.Entry, none string) string {
	own, hasOurs := sitesOwn(entry)
	if !hasOurs {
		return own
	}
	if entry.Name == cluster.ShepherdCmd {
		own = r.Stored.Shepherds[host]
	}
	inherited, _ := sitesOwn(cluster.Entry{Name: entry.Name, Value: r.Global.Get(entry.Name)})
	isInherited := own == inherited
	if entry.Name == loadSensor { // a list that setup has copied has the program first
		isFirst := isSensor(cluster.SplitList(entry.Value)[0])
		isInherited = isFirst && slices.Equal(cluster.SplitList(own), cluster.SplitList(inherited))
	}
	if isInherited {
		return ""
	}
	return cmp.Or(own, none)
}

// usageFolder keeps records, which are the site's own. It removes only a folder that setup chose
// and that never got one.
func (r *remover) usageFolder() (settings Settings) {
	switch dir, folder := r.Stored.UsageDir, r.UsageFolder; {
	case !r.All || dir == "" || folder == nil || folder.Missing:
	case folder.Err != nil || folder.HasRecords || dir != string(usage.DefaultFolder(r.CommonDir)):
		r.notes.add("the usage records in %s are kept; gpusensor usage %[1]s sums them", dir)
	default:
		settings.set(Address{Kind: FolderKind, Object: dir}, "")
	}
	return settings
}

// files leave an empty record if --force would remove more. Nothing else would show that setup ever
// ran, and a later --force would take all that is left for the site's own.
func (r *remover) files() (settings Settings) {
	if r.MayWrite {
		settings.set(r.intentFile(), "")
	}
	switch {
	case !r.All:
	case !r.forceWouldRemoveMore():
		settings.set(r.siteFile(), "")
		settings.set(r.recordFile(), "")
	case !r.Record.Found && r.Stored.Digest == "" && !r.MayWrite: // any manager may uninstall such a cluster
		r.notes.add("what stays will have to be removed with qconf, since %s cannot be written",
			RecordPath(r.CommonDir))
	default:
		settings.set(r.recordFile(), asValue(Record{Partial: true}))
		settings.set(r.siteFile(), "")
	}
	return settings
}

func (r *remover) forceWouldRemoveMore() bool {
	removals := func(force bool) int {
		trial := *r
		trial.Force, trial.notes = force, &notes{}
		complexes := trial.complexesToRemove()
		return len(complexes) + len(trial.hostValues(complexes))
	}
	return removals(true) > removals(r.Force)
}
