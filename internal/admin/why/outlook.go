package why

import (
	"cmp"
	"slices"
	"sort"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// addOutlook tells when there will be room, who else waits for it, and what room is out of reach.
func (f *explainer) addOutlook() {
	o := f.outcome
	if o.Failed.Admits == nil {
		best := f.Offers(o)[0].Instance
		f.addTime()
		if o.Failed.Cause == fit.CardsTaken {
			f.addRivalsAndFaults(best)
		}
	}
	isOfState := func(s fit.Stage) bool { return s.Cause == fit.QueueClosed || s.IsLoadThreshold() }
	ifOpen := f.Narrow(o.Rule, f.stages.Without(isOfState))
	if closed := slices.DeleteFunc(ifOpen.Instances, (*fit.Instance).IsOpen); ifOpen.Failed == nil && len(closed) > 0 {
		f.a.notef("There would be room, but %s.", describeClosed(closed))
	}
}

// addRivalsAndFaults is for a job whose cards are taken. best has the most of them free.
func (f *explainer) addRivalsAndFaults(best *fit.Instance) {
	if ahead := f.countAhead(); ahead > 0 {
		f.a.notef("%s ahead of it %s such GPUs too, and may get them first.",
			text.Count(ahead, "job"), text.Plural(ahead, "wants", "want"))
	}
	if fault := outOfServiceOn(best.Supply); fault != "" && f.outcome.Failed.Resource.Count.IsWhole() {
		f.a.notef("On %s, %s.", best.Host, fault)
	}
}

// addTime finds the first run time limit by which the job fits, if no other job starts. Where the
// allocation rule is not known, that has to hold on one host.
func (f *explainer) addTime() {
	if f.Special || len(f.MasterQueues) > 0 || qstat.IsExpression(f.Environment) {
		return
	}
	rules := f.Rules()
	rule := rules[len(rules)-1]
	isKnown := fit.Stage{Admits: func(s *fit.Instance) bool { return !s.Hidden && !f.IsReserved(s) }}
	lasting := f.Narrow(rule, append(fit.Stages{isKnown}, f.stages.Lasting()...))
	if lasting.Failed != nil {
		return
	}
	var ends []*model.Holder
	for _, l := range f.Limits {
		for _, h := range l.Holdings {
			if !h.End.IsZero() {
				ends = append(ends, h.Holder)
			}
		}
	}
	slices.SortFunc(ends, model.ByEnd)
	first := sort.Search(len(ends), func(i int) bool {
		for _, l := range f.Limits {
			l.Left = l.FreeOnceEnded(ends[i])
		}
		usable, slots := f.Place(rule, lasting.Instances)
		return slots >= f.FewestSlots && f.KeepsRoomForMaster(rule, usable)
	})
	if first < len(ends) {
		f.promise("Enough should be free", ends[first])
	} else if f.a.Cause != fit.Reservation && slices.ContainsFunc(f.Limits, (*fit.Limit).IsHeldWithoutEnd) {
		f.a.notef("No time can be given: jobs that would have to end have no run time limit.")
	}
}

// addEnd tells when so many of the running tasks will have ended.
func (f *explainer) addEnd(tasks []*model.Holder, needed int) {
	tasks = list.Where(tasks, func(h *model.Holder) bool { return !h.End.IsZero() })
	if slices.SortFunc(tasks, model.ByEnd); needed >= 1 && needed <= len(tasks) {
		f.promise("That should be over", tasks[needed-1])
	}
}

func (f *explainer) promise(what string, last *model.Holder) {
	f.a.By, f.a.ByJob = last.End, last.Row.Number
	f.a.notef("%s by %s, when job %d reaches its run time limit.", what, clock(last.End, f.Now), last.Row.Number)
}

// countAhead counts the jobs whose turn comes first, and that ask for the same count in the same
// queues and of the same models, and for no more cards than those hosts have.
func (f *explainer) countAhead() (ahead int) {
	r, instances := f.outcome.Failed.Resource, f.outcome.Instances
	queues, models := namesOf(instances, queueOf), namesOf(instances, (*fit.Instance).Model)
	mostCards := slices.Max(list.Map(instances, func(s *fit.Instance) int { return s.Supply.Cards }))
	for _, row := range f.waiting {
		if inTurn(row, f.job.row) >= 0 {
			break
		}
		if amount, _ := site.Amount(row.Requested(r.Name)); r.Count.IsWhole() && amount > float64(mostCards) {
			continue
		}
		wanted := cmp.Or(row.Requested(attribute.Model.Name), "*")
		if row.Requests(r.Name) && slices.ContainsFunc(queues, row.MayRunIn) &&
			slices.ContainsFunc(models, func(model string) bool { return syntax.MatchFold(wanted, model) }) {
			ahead++
		}
	}
	return ahead
}
