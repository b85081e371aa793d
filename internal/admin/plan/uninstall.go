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
	copies, err := r.removalOfCopies(site.Site{})
	environments, inUse := r.removalOfEnvironments()
	if err = errors.Join(r.checkCallingScripts(), err, inUse); err != nil {
		return Wanted{}, err
	}
	quotas, _ := r.quotaSettings(site.Site{}) // which needs no name
	noValues := map[string]QueueValues{}
	for _, host := range r.Hosts {
		noValues[host.Name] = nil
	}
	complexes := r.complexesToRemove()
	wanted := Wanted{removes: true, keepsRecord: true, Settings: slices.Concat(
		quotas, r.removalOfPolicyQuotas(), r.globalValuesOf(complexes), copies, r.instanceSettings(noValues),
		r.configurations(), r.withoutJSV(), r.originalScheduler(), r.originalWeight(ticketWeight),
		r.originalWeight(waitingWeight), r.originalWeight(urgencyWeight), r.withoutTended(), r.timer(), r.hooks(), environments,
		r.hostValues(complexes), r.complexSettings(complexes), r.usageFolder(), r.files(),
	)}
	r.cautionOfStrandedJobs(wanted.Settings, complexes)
	wanted.Notes = r.notes.all()
	return wanted, r.checkNothingElseUses(complexes, wanted)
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

// hooks are those of the site's queues and parallel environments.
func (r *remover) hooks() (settings Settings) {
	restore := func(kind Kind, name string, object cluster.Object, entries ...string) {
		for _, entry := range entries {
			where := Address{kind, name, entry}
			value, _ := object.Lookup(entry)
			settings.set(where, r.Record.originalOr(where, value, withoutOurs(value)))
		}
	}
	for _, queue := range r.Queues {
		if name := queue.Get("qname"); !r.isCopy(name) {
			restore(QueueKind, name, queue, queueHooks...)
		}
	}
	for _, environment := range r.Environments {
		restore(EnvironmentKind, environment.Get("pe_name"), environment, "start_proc_args", "stop_proc_args")
	}
	return settings
}

// configurations give each entry that nobody has edited since setup the very text that it had.
func (r *remover) configurations() (settings Settings) {
	none := r.None()
	for _, entry := range r.Global {
		where, byName := Address{ConfigurationKind, Global, entry.Name}, entry.Value
		if own, hasOurs := sitesOwn(entry); hasOurs {
			byName = cmp.Or(own, none)
		}
		settings.set(where, r.Record.originalOr(where, entry.Value, byName))
	}
	for _, host := range slices.Sorted(maps.Keys(r.Local)) {
		isEmpty := true
		for _, entry := range r.Local[host] {
			where := Address{ConfigurationKind, host, entry.Name}
			value := r.Record.originalOr(where, entry.Value, r.localWithoutOurs(host, entry, none))
			settings.set(where, value)
			isEmpty = isEmpty && value == ""
		}
		whole := Address{Kind: ConfigurationKind, Object: host}
		if wasAdded := r.Record.added(whole) || r.Record.Partial && len(r.Local[host]) > 0; wasAdded && isEmpty {
			settings.set(whole, "")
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
