package plan

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/cluster"
)

// Stage is when a step can be taken.
type Stage int

// The stages of a run of setup.
const (
	AtOnce Stage = iota
	// AfterReports needs what the hosts' sensors say.
	AfterReports
	// AfterSiteFile needs the hosts to have the site file.
	AfterSiteFile
)

// Step is some changes of one kind that are made together.
type Step struct {
	Summary string
	// Changes are nil for a step that only says what is to come.
	Changes []Change
	// Recorded is what the Record gets for them, so that uninstall can take them back.
	Recorded []Change
	Cautions []string
	Stage    Stage
}

// Equal compares the changes too, since a summary shortens long lists.
func (s Step) Equal(other Step) bool {
	return s.Summary == other.Summary && slices.Equal(s.Changes, other.Changes)
}

func recordedStep(summary string, changes ...Change) Step {
	return Step{Summary: summary, Changes: changes, Recorded: slices.Clip(changes)}
}

// Plan leads from a State to what is Wanted.
type Plan struct {
	Wanted
	// Changes are the Settings that differ from the State, and Steps make them.
	Changes []Change
	Steps   []Step
	// Record starts as a copy of that of the State.
	Record *Record
}

// phase is the changes that have one place in a plan.
type phase struct {
	stage Stage
	has   func(Change) bool
	steps func([]Change) []Step
}

// phases gives the order of a plan: what a value needs comes before it. A removal goes backwards.
func (d *differ) phases() []phase {
	of := func(kinds ...Kind) func(Change) bool {
		return func(c Change) bool { return slices.Contains(kinds, c.Kind) }
	}
	// A removal writes each configuration once, and can so remove it whole.
	configuration := func(entry string) func(Change) bool {
		return func(c Change) bool { return c.Kind == ConfigurationKind && (c.Entry == entry || d.removes) }
	}
	isHostValue := func(c Change) bool {
		return of(HostKind, LayoutKind)(c) && c.Object != Global && !c.IsForSpreading()
	}
	isOfQueue := of(QueueKind, InstanceKind)
	// Hooks without the site file would start a job that asks for a part of a card without one.
	isForLayout := func(c Change) bool { return isHostValue(c) && d.view != nil && d.view.concernsLayout(c.Object) }
	isPlainValue := func(c Change) bool { return isHostValue(c) && !isForLayout(c) }
	isQueueHook := func(c Change) bool {
		return c.Kind == EnvironmentKind && c.Entry != "" ||
			c.Kind == QueueKind && c.IsHook() && !d.state.isCopy(c.Object)
	}
	isQueueValue := func(c Change) bool { return isOfQueue(c) && !isQueueHook(c) && !c.IsForSpreading() }

	phases := []phase{
		// The site file is first, so that a manager who may not write it has changed nothing.
		{AtOnce, of(SiteKind, RecordKind), fileSteps},
		{AtOnce, of(IntentKind, FolderKind, LinkKind), pathSteps},
		{AtOnce, of(ComplexKind), d.complexSteps},
		{AtOnce, func(c Change) bool { return c.Kind == HostKind && c.Object == Global }, hostSteps},
		{AtOnce, configuration(loadSensor), d.configurationSteps},
		{AtOnce, of(NoticeKind), func([]Change) []Step {
			return []Step{noticeStep("what an interrupted run has set")}
		}},
		// qmaster refuses every job while the script that jsv_url names is missing.
		{AtOnce, func(c Change) bool { return c.Kind == ScriptKind && (d.removes || !isRemoval(c)) }, pathSteps},
		{AtOnce, func(c Change) bool { return c.Kind == ConfigurationKind && c.IsJSV() }, d.configurationSteps},
		{AtOnce, func(c Change) bool { return c.Kind == ScriptKind && !d.removes }, pathSteps},
		{AfterReports, isPlainValue, hostSteps},
		{AfterSiteFile, isQueueHook, d.hookSteps},
		{AfterSiteFile, configuration(cluster.ShepherdCmd), d.configurationSteps},
		{AfterSiteFile, isForLayout, hostSteps},
		{AfterSiteFile, Change.IsForSpreading, d.spreadSteps},
		{AfterSiteFile, isQueueValue, d.queueSteps},
		{AfterSiteFile, of(QuotaKind), quotaSteps},
		{AfterSiteFile, func(c Change) bool { return c.Address == ticketWeight }, d.schedulerSteps},
		{AfterSiteFile, Change.letsWaitingCount, d.schedulerSteps},
		{AfterSiteFile, of(SchedulerKind), d.schedulerSteps},
		{AfterSiteFile, func(c Change) bool { return c.Address == reportingParams }, d.configurationSteps},
		{AfterSiteFile, of(TendedKind), pathSteps},
		{AfterSiteFile, of(JobKind), ticketSteps},
		{AfterSiteFile, of(TimerKind), timerSteps},
		// Without it, tend does not put back what an interrupted removal has taken out.
		{AtOnce, func(c Change) bool { return c.Kind == IntentKind && d.removes }, pathSteps},
	}
	if d.removes {
		slices.Reverse(phases)
	}
	return phases
}

// differ turns changes into steps.
type differ struct {
	Wanted
	state *State
	// configured has the hosts that an earlier step gives a configuration of their own.
	configured map[string]bool
}

// Diff returns the plan that gives the cluster the wanted settings.
func Diff(state State, wanted Wanted) Plan {
	p := Plan{Wanted: wanted, Record: state.Record.clone()}
	cautions, valueAt := map[Address][]string{}, state.values()
	remarks := notes{lines: slices.Clone(wanted.Notes)}
	for _, setting := range wanted.Settings.merged() {
		if now := valueAt(setting.Address); now != setting.Value {
			p.Changes = append(p.Changes, Change{setting.Address, now, setting.Value})
			if setting.cautions != nil {
				cautions[setting.Address] = setting.cautions
			}
			for _, note := range setting.notes {
				remarks.add("%s", note)
			}
		}
	}
	p.Notes = remarks.lines

	d := differ{wanted, &state, map[string]bool{}}
	phases := d.phases()
	changesOf := make([][]Change, len(phases))
	for _, c := range p.Changes {
		i := slices.IndexFunc(phases, func(phase phase) bool { return phase.has(c) })
		changesOf[i] = append(changesOf[i], c)
	}
	for i, phase := range phases {
		if changesOf[i] == nil {
			continue
		}
		for _, step := range phase.steps(changesOf[i]) {
			if !wanted.removes {
				step.Stage = phase.stage
			}
			p.Steps = append(p.Steps, step)
		}
	}
	addCautions(p.Steps, cautions)
	if wanted.keepsRecord {
		for i, step := range p.Steps {
			p.Steps[i].Recorded, _ = split(step.Recorded, func(c Change) bool {
				return c.Kind == QueueKind && c.Entry == "" || c.isSitesDefault()
			})
		}
	}
	p.Steps = append(p.Steps, wanted.announced...)
	slices.SortStableFunc(p.Steps, func(a, b Step) int { return cmp.Compare(a.Stage, b.Stage) })
	return p
}

// merged returns one setting for each address, in the place of its first.
func (all Settings) merged() Settings {
	index, merged := make(map[Address]int, len(all)), make(Settings, 0, len(all))
	for _, setting := range all {
		if i, seen := index[setting.Address]; seen {
			merged[i] = setting
		} else {
			index[setting.Address], merged = len(merged), append(merged, setting)
		}
	}
	return merged
}

// addCautions gives each caution to the first step that changes one of its addresses.
func addCautions(steps []Step, cautions map[Address][]string) {
	given := map[string]bool{}
	for i, step := range steps {
		for _, c := range slices.Concat(step.Changes, step.Recorded) {
			for _, caution := range cautions[c.Address] {
				if !given[caution] {
					given[caution], steps[i].Cautions = true, append(steps[i].Cautions, caution)
				}
			}
		}
	}
}
