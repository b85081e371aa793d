package why

import (
	"slices"
	"sort"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/sys/list"
)

// addOutlook tells when there will be room, who else waits for it, and what room is out of reach.
func (e *explainer) addOutlook() {
	o := e.outcome
	if o.Failed.Admits == nil {
		best := e.Offers(o)[0]
		e.addTurn(best.Limit)
		fault := outOfServiceOn(best.Instance.Supply)
		if fault != "" && o.Failed.Cause == fit.CardsTaken && o.Failed.Resource.Count.IsWhole() {
			e.reply.notef("On %s, %s.", best.Instance.Host, fault)
		}
	}
	isOfState := func(c fit.Condition) bool { return c.Cause == fit.QueueClosed || c.IsLoadThreshold() }
	ifOpen := e.Narrow(o.Rule, e.conditions.Without(isOfState))
	if closed := slices.DeleteFunc(ifOpen.Instances, (*fit.Instance).IsOpen); ifOpen.Failed == nil && len(closed) > 0 {
		e.reply.notef("There would be room, but %s.", describeClosed(closed))
	}
}

// lastToEnd finds the first run time limit by which the job fits, if no other job starts; or nil. Where
// the allocation rule is not known, that has to hold on one host. isEndless says that it is for want of limits.
func (e *explainer) lastToEnd() (last *model.Holder, isEndless bool) {
	hasRoom := e.Forecast(e.conditions.Lasting())
	if hasRoom == nil || e.HasMoreOptions() {
		return nil, false
	}
	var ends []*model.Holder
	for _, l := range e.Limits {
		for _, h := range l.Holdings {
			if !h.End.IsZero() {
				ends = append(ends, h.Holder)
			}
		}
	}
	slices.SortFunc(ends, model.ByEnd)
	ends = slices.Compact(ends)
	first := sort.Search(len(ends), func(i int) bool { return hasRoom(ends[i].Outlasts) })
	if first < len(ends) {
		return ends[first], false
	}
	return nil, e.reply.Cause != fit.Reservation && slices.ContainsFunc(e.Limits, (*fit.Limit).IsHeldWithoutEnd)
}

// addEnd tells when so many of the running tasks will have ended.
func (e *explainer) addEnd(tasks []*model.Holder, needed int) {
	tasks = list.Where(tasks, func(h *model.Holder) bool { return !h.End.IsZero() })
	if slices.SortFunc(tasks, model.ByEnd); needed >= 1 && needed <= len(tasks) {
		e.promise("That should be over", tasks[needed-1])
	}
}

func (e *explainer) promise(what string, last *model.Holder) {
	e.reply.By, e.reply.ByJob = last.End, last.Row.Number
	e.reply.notef("%s by %s, when job %d reaches its run time limit.", what, clock(last.End, e.Now), last.Row.Number)
}
