package why

import (
	"cmp"
	"slices"
	"sort"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// addOutlook tells when there will be room, who else waits for it, and what room is out of reach.
func (f explainer) addOutlook(j job, o fit.Outcome, stages []fit.Stage, a *Answer) {
	if o.Failed.Term != fit.UntilFree {
		return
	}
	var fullest *fit.Instance
	if o.Failed.Admits == nil {
		fullest = f.Offers(o)[0].Instance
		f.addTime(stages, a)
	}
	if ahead := f.countAhead(j, o); ahead > 0 && o.Failed.Cause == fit.CardsTaken {
		a.notef("%s ahead of it %s such GPUs too, and may get them first.", text.Count(ahead, "job"), plural(ahead, "wants", "want"))
	}
	if fullest != nil && o.Failed.Cause == fit.CardsTaken && o.Failed.Resource.Count.IsWhole() && outOfServiceOn(fullest.Supply) != "" {
		a.notef("On %s, %s.", fullest.Supply.Host, outOfServiceOn(fullest.Supply))
	}
	ifOpen := f.Narrow(o.Rule, slices.DeleteFunc(slices.Clone(stages), func(s fit.Stage) bool {
		return s.Cause == fit.QueueClosed || s.Cause == fit.UnderLoad && s.Resource == nil
	}))
	closed := slices.DeleteFunc(ifOpen.Instances, (*fit.Instance).IsOpen)
	if ifOpen.Failed == nil && len(closed) > 0 {
		a.notef("There would be room, but %s.", describeClosed(closed))
	}
}

// addTime finds the first run time limit by which the job fits, if no other job starts. Where the
// allocation rule is not known, that has to hold on one host.
func (f explainer) addTime(stages []fit.Stage, a *Answer) {
	if f.Special || len(f.MasterQueues) > 0 || qstat.IsExpression(f.Environment) {
		return
	}
	rules := f.Rules()
	rule := rules[len(rules)-1]
	stages = append([]fit.Stage{{Admits: func(s *fit.Instance) bool { return !s.Hidden && !f.IsReserved(s) }}}, stages...)
	lasting := f.Narrow(rule, fit.LastingOnly(stages))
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
		_, slots := f.Place(rule, lasting.Instances)
		return slots >= f.FewestSlots
	})
	if first == len(ends) {
		if a.Cause != fit.Reservation && slices.ContainsFunc(f.Limits, (*fit.Limit).IsHeldWithoutEnd) {
			a.notef("No time can be given: jobs that would have to end have no run time limit.")
		}
		return
	}
	a.By, a.ByJob = ends[first].End, ends[first].Row.Number
	a.notef("Enough should be free by %s, when job %d reaches its run time limit.", clock(a.By, f.Now), a.ByJob)
}

// countAhead counts the jobs whose turn comes first, and that ask for the same count in the same
// queues and of the same models, and for no more cards than those hosts have.
func (f explainer) countAhead(j job, o fit.Outcome) (ahead int) {
	if o.Failed.Resource == nil {
		return 0
	}
	queues := namesOf(o.Instances, func(s *fit.Instance) string { return s.Queue })
	models := namesOf(o.Instances, (*fit.Instance).Model)
	mostCards := 0
	for _, s := range o.Instances {
		mostCards = max(mostCards, s.Supply.Cards)
	}
	for _, row := range f.waiting {
		if inTurn(row, j.row) >= 0 {
			break
		}
		if amount, _ := site.Amount(row.Requested(o.Failed.Resource.Name)); o.Failed.Resource.Count.IsWhole() && amount > float64(mostCards) {
			continue
		}
		wanted := cmp.Or(row.Requested(attribute.Model.Name), "*")
		if row.Requests(o.Failed.Resource.Name) && slices.ContainsFunc(queues, row.MayRunIn) &&
			slices.ContainsFunc(models, func(model string) bool { return syntax.MatchFold(wanted, model) }) {
			ahead++
		}
	}
	return ahead
}

// addEnd tells when so many of the running tasks will have ended.
func (p *inquiry) addEnd(tasks []*model.Holder, needed int, a *Answer) {
	tasks = slices.DeleteFunc(tasks, func(h *model.Holder) bool { return h.End.IsZero() })
	if needed < 1 || len(tasks) < needed {
		return
	}
	slices.SortFunc(tasks, model.ByEnd)
	a.By, a.ByJob = tasks[needed-1].End, tasks[needed-1].Row.Number
	a.notef("That should be over by %s, when job %d reaches its run time limit.", clock(a.By, p.Now), a.ByJob)
}
