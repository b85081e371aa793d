package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// "-pe gpus N" takes a parallel environment for each number of slots on a host, since an allocation rule
// cannot be asked for. Where the count is charged once for a job, it also takes attribute.WholeHost.

const peList = "pe_list"

// usualSlots are the numbers of slots on a host that have an environment, beside all that a host has.
var usualSlots = []int{1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256}

// NewEnvironment returns one that setup adds. qconf wants exactly the entries of its release, so they are
// those of one that the cluster has, or else those that the flavour is known to have.
func NewEnvironment(name string, flavour cluster.Flavour, present []cluster.Object) cluster.Object {
	slots, rule := "0", "$fill_up"
	if each := site.SlotsPerHostIn(name); each > 0 {
		slots, rule = strconv.Itoa(site.PerHostSlots), strconv.Itoa(each)
	}
	ours := cluster.ParseAssignments("pe_name=" + name + ",slots=" + slots + ",user_lists=NONE,xuser_lists=NONE," +
		"start_proc_args=NONE,stop_proc_args=NONE,allocation_rule=" + rule +
		",control_slaves=TRUE,job_is_first_task=TRUE,urgency_slots=min,accounting_summary=FALSE,qsort_args=NONE," +
		"per_pe_task_prolog=NONE,per_pe_task_epilog=NONE,ign_sreq_on_mhost=FALSE," +
		"master_forks_slaves=FALSE,daemon_forks_slaves=TRUE") // so that a host's one task has the limits of all its slots
	if len(present) > 0 {
		return list.Map(present[0], func(e cluster.Entry) cluster.Entry {
			value, _ := ours.Lookup(e.Name)
			return cluster.Entry{Name: e.Name, Value: cmp.Or(value, e.Value)}
		})
	}
	if ours = ours.Without("per_pe_task_prolog").Without("per_pe_task_epilog"); flavour.UsesScopes() {
		return ours.Without("qsort_args")
	}
	return ours.Without("ign_sreq_on_mhost").Without("master_forks_slaves").Without("daemon_forks_slaves")
}

// IsForSpreading reports whether the address is there for "-pe gpus".
func (a Address) IsForSpreading() bool {
	return a.Kind == EnvironmentKind && a.Entry == "" || a.Kind == QueueKind && a.Entry == peList ||
		a.Kind == HostKind && a.Entry == attribute.WholeHost
}

func (s *State) isOurEnvironment(name string) bool {
	return s.Record.added(Address{Kind: EnvironmentKind, Object: name})
}

func (s *State) hasEnvironment(name string) bool {
	return slices.ContainsFunc(s.Environments, func(pe cluster.Object) bool { return pe.Get("pe_name") == name })
}

func (s *State) isSitesEnvironment(name string) bool {
	return s.hasEnvironment(name) && !s.isOurEnvironment(name)
}

// cardsEnvironment returns the site's Environment. Tend only keeps up what setup has begun.
func (v *view) cardsEnvironment() string {
	if v.goal.forTend != nil || !v.placesJobs() || !v.MayWrite {
		return v.Stored.Environment
	}
	names := slices.DeleteFunc(append([]string{v.Stored.Environment}, site.CardsEnvironments...), v.isSitesEnvironment)
	name := cmp.Or(names...)
	switch usual := site.CardsEnvironments[0]; {
	case !v.site.Main().CanSpread():
		return ""
	case name == "":
		v.notes.add("users cannot ask for cards on any hosts, since the site has parallel environments named %s",
			text.Some(site.CardsEnvironments))
	case name != usual && name != v.before.Environment:
		v.notes.add("-pe %s is the site's own, so users ask for N cards on any hosts with -pe %s N", usual, name)
	}
	return name
}

func (v *view) spreadsJobs() bool { return v.placesJobs() && v.site.Environment != "" }

func (v *view) spreadDefinitions() (rows []qconf.Complex) {
	if !v.spreadsJobs() {
		return nil
	}
	if cmp.Or(v.site.WithComplexes(v.Complexes).Main().Per, v.newCountPer()) == site.PerJob {
		row := numberDefinition(attribute.WholeHost)
		row.Consumable, row.Default = "YES", strconv.Itoa(attribute.HostPerSlot)
		rows = append(rows, row)
	}
	return append(rows, numberDefinition(attribute.Cores))
}

func (v *view) spreadSettings() (settings Settings) {
	if !v.spreadsJobs() {
		return nil
	}
	main := v.site.Main()
	var slots []int
	var queues []string
	for i, o := range v.offers {
		cards := max(o.Total(main.Name).Cards(), site.ParseCapacity(v.plannedCapacities(o).Get(main.Name)).Cards())
		if !v.covers(o.Host) || v.staysUncounted(o.Host) || cards == 0 {
			continue
		}
		settings = append(settings, v.wholeHostSettings(o, v.Hosts[i], cards)...)
		for _, instance := range list.Where(v.Hosts[i].Instances, v.takesSpreadJobs) {
			own, _ := strconv.Atoi(instance.Get(site.Slots.Name))
			slots = text.Distinct(slots, slotsFor(main, cards, own))
			queues = text.Distinct(queues, []string{instance.Queue})
		}
	}
	settings.set(Address{Kind: EnvironmentKind, Object: v.site.Environment}, exists)
	var names []string
	for _, name := range list.Map(slots, site.PerHostEnvironment) {
		if v.isSitesEnvironment(name) {
			v.notes.add("the parallel environment %s is the site's own, and is left as it is", name)
			continue
		}
		names = append(names, name)
		settings.set(Address{Kind: EnvironmentKind, Object: name}, exists)
	}
	for _, queue := range queues {
		settings = append(settings, v.listSettings(queue, names)...)
	}
	return settings
}

// plannedCapacities is capacities without its notes.
func (v *view) plannedCapacities(o site.Offer) cluster.Object {
	if o.Total(v.site.Main().Name).Set {
		return nil
	}
	quiet := *v
	quiet.notes = &notes{}
	return quiet.capacities(o)
}

// slotsFor returns the numbers of slots that a job may want of a host's.
func slotsFor(count site.Count, cards, slots int) (numbers []int) {
	if count.NeedsSlotForEachCard() {
		for n := range min(cards, slots) {
			numbers = append(numbers, n+1)
		}
		return numbers
	}
	return list.Where(append(slices.Clip(usualSlots), slots), func(n int) bool { return 0 < n && n <= slots })
}

// takesSpreadJobs leaves out a queue that takes no batch jobs yet: a parallel environment would let them in.
func (v *view) takesSpreadJobs(i cluster.Instance) bool {
	main := v.site.Main()
	hasCards := main.Queues == nil || slices.Contains(main.Queues, cmp.Or(v.site.Parents[i.Queue], i.Queue))
	takesBatch := strings.Contains(i.Get("qtype"), "BATCH") || i.Get(peList) != ""
	return hasCards && takesBatch && !v.site.LayoutOf(i.Host).SharesThrough(i.Queue)
}

// wholeHostSettings are for a host all of whose usable cards any one job may have. On a job's other
// hosts the scheduler can be held only to that number, and to no capacity.
func (v *view) wholeHostSettings(o site.Offer, host cluster.Host, capacity int) (settings Settings) {
	where, main := Address{HostKind, o.Host, attribute.WholeHost}, v.site.Main()
	if _, isDefined := v.Complexes.Find(where.Entry); !isDefined || main.Per != site.PerJob || !o.Trusted() {
		return nil
	}
	cards, _ := v.site.CardsFor(main, o)
	suits := o.Layout.Models == nil && (capacity >= cards || v.followsCards(main, o))
	switch has := host.Values.Get(where.Entry) != ""; {
	case suits && !has:
		settings.set(where, strconv.Itoa(attribute.HostCapacity))
	case !suits && has && v.Record.added(where):
		settings.set(where, "")
	}
	return settings
}

// listSettings add environments to a queue. Tend does not put back those that an administrator has taken out.
func (v *view) listSettings(queue string, names []string) (settings Settings) {
	where := Address{QueueKind, queue, peList}
	now, _ := v.Queue(queue).Lookup(peList)
	_, wasSet := v.Record.at(where)
	settings.set(where, editLists(now, func(listed []string) []string {
		missing := without(names, listed)
		if wasSet && v.goal.forTend != nil {
			keepsOurs := slices.ContainsFunc(listed, v.isOurEnvironment)
			isNew := func(name string) bool { return !v.hasEnvironment(name) && !v.isOurEnvironment(name) }
			missing = list.Where(missing, func(name string) bool { return keepsOurs && isNew(name) })
		}
		return append(listed, missing...)
	}))
	if !wasSet && !v.isCopy(queue) && !v.isOpenToParallelJobs(now) {
		settings.caution("all users of %s can then run GPU jobs on several of its hosts, "+
			"which its parallel environments did not allow; "+
			"user_lists in those of setup narrows that", queue)
	}
	return settings
}

// isOpenToParallelJobs reports whether a pe_list has an environment that everybody may use.
func (s *State) isOpenToParallelJobs(value string) bool {
	standard, _ := cluster.Overrides(value)
	return slices.ContainsFunc(s.Environments, func(pe cluster.Object) bool {
		return slices.Contains(cluster.SplitList(standard), pe.Get("pe_name")) &&
			pe.Get("user_lists")+pe.Get("xuser_lists") == ""
	})
}

// editLists edits a queue's own list and those of its overrides. It returns the very value if nothing changes.
func editLists(value string, edit func([]string) []string) string {
	isChanged := false
	edited := func(before string) string {
		after := edit(cluster.SplitList(before))
		isChanged = isChanged || !slices.Equal(after, cluster.SplitList(before))
		return strings.Join(after, " ")
	}
	standard, overrides := cluster.Overrides(value)
	for i := range overrides {
		overrides[i].Value = edited(overrides[i].Value)
	}
	if after := cluster.WithOverrides(edited(standard), overrides); isChanged {
		return after
	}
	return value
}

// removalOfEnvironments fails for one that qmaster would refuse to remove.
func (r *remover) removalOfEnvironments() (settings Settings, err error) {
	if !r.All {
		return nil, nil
	}
	if users := r.jobNumbers(func(job qstat.Row) bool { return r.isOurEnvironment(job.Environment) }); users != nil {
		return nil, hint.Errorf("run this again when they have ended, or leave out --all",
			"setup's parallel environments cannot be removed while these jobs are in them: %s", text.Some(users))
	}
	for _, queue := range r.Queues {
		if now, _ := queue.Lookup(peList); !r.isCopy(queue.Get("qname")) {
			settings.set(Address{QueueKind, queue.Get("qname"), peList},
				editLists(now, func(listed []string) []string { return slices.DeleteFunc(listed, r.isOurEnvironment) }))
		}
	}
	for _, environment := range r.Environments {
		if name := environment.Get("pe_name"); r.isOurEnvironment(name) {
			settings.set(Address{Kind: EnvironmentKind, Object: name}, "")
		}
	}
	return settings, nil
}

// spreadSteps add an environment before a queue lists it, and remove it after.
func (d *differ) spreadSteps(changes []Change) (steps []Step) {
	ofHosts, rest := split(changes, func(c Change) bool { return c.Kind == HostKind })
	environments, lists := split(rest, func(c Change) bool { return c.Kind == EnvironmentKind })
	add, enter := "add the parallel environments ", "add setup's parallel environments to the pe_list of "
	if d.removes {
		add, enter = "remove the parallel environments ", "take setup's parallel environments out of the pe_list of "
	}
	if environments != nil {
		steps = append(steps, recordedStep(add+text.Some(objectsOf(environments)), environments...))
	}
	for _, c := range lists {
		steps = append(steps, recordedStep(enter+c.Object, c))
	}
	if d.removes {
		slices.Reverse(steps)
	}
	return append(steps, hostSteps(ofHosts)...)
}
