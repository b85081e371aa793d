package why

import (
	"cmp"
	"slices"
	"sort"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// addOutlook tells when there will be room, who else waits for it, and what room is out of reach.
func (f explainer) addOutlook(j job, o outcome, stages []stage, a *Answer) {
	if o.failed.term != untilFree {
		return
	}
	var fullest *seat
	if o.failed.admits == nil {
		fullest = f.offers(o)[0].seat
		f.addTime(stages, a)
	}
	if ahead := f.countAhead(j, o); ahead > 0 && o.failed.cause == cardsTaken {
		a.notef("%s ahead of it %s such GPUs too, and may get them first.", text.Count(ahead, "job"), plural(ahead, "wants", "want"))
	}
	if fullest != nil && o.failed.cause == cardsTaken && o.failed.demand.count.IsWhole() && outOfServiceOn(fullest.host) != "" {
		a.notef("On %s, %s.", fullest.host.Host, outOfServiceOn(fullest.host))
	}
	ifOpen := f.narrow(o.rule, slices.DeleteFunc(slices.Clone(stages), func(s stage) bool {
		return s.cause == queueClosed || s.cause == underLoad && s.demand == nil
	}))
	closed := slices.DeleteFunc(ifOpen.seats, (*seat).isOpen)
	if ifOpen.failed == nil && len(closed) > 0 {
		a.notef("There would be room, but %s.", closedSeats(closed))
	}
}

// addTime finds the first run time limit by which the job fits, if no other job starts. Where the
// allocation rule is not known, that has to hold on one host.
func (f explainer) addTime(stages []stage, a *Answer) {
	if f.Special || len(f.MasterQueues) > 0 || qstat.IsExpression(f.Environment) {
		return
	}
	rules := f.rules()
	rule := rules[len(rules)-1]
	stages = append([]stage{{admits: func(s *seat) bool { return !s.Hidden && !f.isReserved(s) }}}, stages...)
	lasting := f.narrow(rule, lastingOnly(stages))
	if lasting.failed != nil {
		return
	}
	var ends []*holder
	for _, l := range f.limits {
		for _, h := range l.holdings {
			if !h.end.IsZero() {
				ends = append(ends, h.holder)
			}
		}
	}
	slices.SortFunc(ends, func(a, b *holder) int { return cmp.Or(a.end.Compare(b.end), cmp.Compare(a.Row.Number, b.Row.Number)) })
	first := sort.Search(len(ends), func(i int) bool {
		for _, l := range f.limits {
			l.left = l.freeOnceEnded(ends[i])
		}
		_, slots := f.place(rule, lasting.seats)
		return slots >= f.FewestSlots
	})
	if first == len(ends) {
		if a.Cause != reservation && slices.ContainsFunc(f.limits, (*limit).isHeldWithoutEnd) {
			a.notef("No time can be given: jobs that would have to end have no run time limit.")
		}
		return
	}
	a.By, a.ByJob = ends[first].end, ends[first].Row.Number
	a.notef("Enough should be free by %s, when job %d reaches its run time limit.", clock(a.By, f.now), a.ByJob)
}

// countAhead counts the jobs whose turn comes first, and that ask for the same count in the same
// queues and of the same models, and for no more cards than those hosts have.
func (f explainer) countAhead(j job, o outcome) (ahead int) {
	if o.failed.demand == nil {
		return 0
	}
	queues := namesOf(o.seats, func(s *seat) string { return s.Queue })
	models := namesOf(o.seats, (*seat).model)
	mostCards := 0
	for _, s := range o.seats {
		mostCards = max(mostCards, s.host.Cards)
	}
	for _, row := range f.waiting {
		if inTurn(row, j.row) >= 0 {
			break
		}
		if amount, _ := site.Amount(row.Requested(o.failed.demand.Name)); o.failed.demand.count.IsWhole() && amount > float64(mostCards) {
			continue
		}
		wanted := cmp.Or(row.Requested(attribute.Model.Name), "*")
		if row.Requests(o.failed.demand.Name) && slices.ContainsFunc(queues, row.MayRunIn) &&
			slices.ContainsFunc(models, func(model string) bool { return syntax.MatchFold(wanted, model) }) {
			ahead++
		}
	}
	return ahead
}

// addEnd tells when so many of the running tasks will have ended.
func (p *inquiry) addEnd(tasks []holder, needed int, a *Answer) {
	tasks = slices.DeleteFunc(tasks, func(h holder) bool { return h.end.IsZero() })
	if needed < 1 || len(tasks) < needed {
		return
	}
	slices.SortFunc(tasks, func(a, b holder) int { return cmp.Or(a.end.Compare(b.end), cmp.Compare(a.Row.Number, b.Row.Number)) })
	a.By, a.ByJob = tasks[needed-1].end, tasks[needed-1].Row.Number
	a.notef("That should be over by %s, when job %d reaches its run time limit.", clock(a.By, p.now), a.ByJob)
}
