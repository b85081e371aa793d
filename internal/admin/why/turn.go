package why

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/submit/placement"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// addTurn tells who is ahead of the job and who overtakes it, and gives a time if neither can move that.
// limit is the one that the job is nearest to fitting.
func (e *explainer) addTurn(limit *fit.Limit) {
	usable := e.Narrow(e.outcome.Rule, e.conditions.Lasting()).Instances
	holdings, ahead := e.rivalHoldings(limit, usable), e.countAhead(limit, usable)
	last, isEndless := e.lastToEnd()
	later := list.Where(holdings, func(h model.Holding) bool {
		return h.Row.Number > e.Number && !h.Row.Started.Before(e.Submitted) && !h.Row.Started.Before(e.After)
	})
	gathers := e.mustGather(holdings, last)
	opening := "" // what lets later jobs take its room
	if gathers || len(later) > 0 {
		opening = e.whyNoRoomIsKept(holdings, last)
	}
	passers, mayBePassed := e.putAhead(later, usable)
	isPassed := opening == "" && len(passers) > 0
	if isPassed {
		later, opening = passers, "later jobs for several or for large cards go first"
	}
	if opening != "" && len(later) > 0 {
		e.reply.OvertakenBy = text.Distinct(list.Map(later, func(h model.Holding) int { return h.Row.Number }))
		e.reply.notef("It is being overtaken: %s came later, and %s where it could.",
			jobList(e.reply.OvertakenBy), text.Plural(len(e.reply.OvertakenBy), "runs", "run"))
	}
	if opening != "" && !gathers && !isPassed {
		opening = "the scheduler has put later jobs first"
	}
	switch {
	case isEndless:
		e.reply.notef("No time can be given: jobs that would have to end have no run time limit.")
	case last == nil:
	case opening == "" && ahead == 0:
		if e.promise("Enough should be free", last); mayBePassed {
			e.reply.notef("A new job for several or for large cards could still go first.")
		}
	default:
		e.reply.ByJob = last.Row.Number
		e.reply.notef("It would fit when job %d has ended, but no time can be given: %s.",
			e.reply.ByJob, cmp.Or(opening, "it is not first in line"))
	}
	if ahead > 0 {
		what := e.outcome.Failed.Resource.Name
		if e.outcome.Failed.Resource.IsGPUs() {
			what = "such GPUs"
		}
		e.reply.notef("%s ahead of it %s %s too, and may be served first.",
			text.Count(ahead, "job"), text.Plural(ahead, "wants", "want"), what)
	}
	if gathers && opening != "" && !isPassed {
		e.adviseReserving()
	}
}

// putAhead reports whether the JSV could still put a new job ahead of this one. If so, it returns those of the
// later jobs that it has put ahead.
func (e *explainer) putAhead(later []model.Holding, usable []*fit.Instance) (_ []model.Holding, mayBePassed bool) {
	line := placement.StandardLine(e.Scheduler.WaitingWeight)
	urgencyOf := func(row qstat.Row, waited time.Duration) float64 {
		amount, _ := qstat.Amount(row.Requested(attribute.Urgency))
		return line.Urgency(amount, row.Slots, waited)
	}
	_, isDefined := usable[0].Value(attribute.Urgency)
	isInUse := isDefined && (e.Scheduler.JSV == "" || cluster.Command(e.Scheduler.JSV).Ours())
	isForCards := e.outcome.Failed.Resource.IsGPUs() && e.outcome.Failed.Resource.Count.IsWhole()
	if !isInUse || !isForCards || urgencyOf(e.job.row, e.Now.Sub(e.Submitted)) >= line.Most() {
		return nil, false
	}
	return list.Where(later, func(h model.Holding) bool {
		urgency := urgencyOf(h.Row, 0)
		hasGrown := h.Row.Slots > 1 && urgency > line.Most()+1 // it runs with more slots than it has waited with
		return h.Row.Requests(attribute.Urgency) && !hasGrown && urgency > urgencyOf(e.job.row, time.Minute)
	}), true
}

// rivalHoldings returns what running jobs have of the resource that the job lacks, where it could use that.
func (e *explainer) rivalHoldings(limit *fit.Limit, usable []*fit.Instance) (holdings []model.Holding) {
	if limit.Global {
		return limit.Holdings
	}
	r := limit.Resource
	stock := e.Stock(model.Consumable{Name: r.Name, Per: r.Per})
	for i, s := range usable {
		if r.Count.Share || r.Count.IsWhole() && r.IsGPUs() && s.Supply.Layout.Models != nil {
			holdings = append(holdings, stock.Holdings(s.Host, s.Queue)...) // other queues have other cards
		} else if i == 0 || usable[i-1].Host != s.Host {
			holdings = append(holdings, stock.Holdings(s.Host, "")...)
		}
	}
	return holdings
}

// mustGather reports whether the job needs more than the last task to end gives back, so that a smaller job can
// take a part of its room meanwhile. Where that task is not known, it may be any.
func (e *explainer) mustGather(holdings []model.Holding, last *model.Holder) bool {
	type task struct {
		number int
		tasks  string
	}
	held := map[task]float64{}
	for _, h := range holdings {
		held[task{h.Row.Number, h.Row.Tasks}] += h.Amount
	}
	needed, _ := e.outcome.Failed.Resource.Demand().Total(e.FewestSlots, e.PE.Rule)
	const roundedTo = 0.999 // a card that is divided among slots
	if last != nil {
		return held[task{last.Row.Number, last.Row.Tasks}] < needed*roundedTo
	}
	for _, amount := range held {
		if amount < needed*roundedTo {
			return true
		}
	}
	return false
}

// whyNoRoomIsKept returns "" if the job's own reservation lets in only jobs that end before last does,
// which may be nil.
func (e *explainer) whyNoRoomIsKept(holdings []model.Holding, last *model.Holder) string {
	s := e.Scheduler
	// The scheduler plans by a job's own h_rt, and not by its queue's.
	isMisjudged := func(h model.Holding) bool {
		return !h.End.IsZero() && model.ByEnd(h.Holder, last) <= 0 && h.Row.Requested(qstat.RunTime) == ""
	}
	isAhead := func(other job) bool { return inTurn(other.row, e.job.row) < 0 }
	switch {
	case !e.Reserves || s.NeverReserves():
		return "nothing is reserved for it, so later jobs can take what comes free"
	case !s.IsRead:
		return "this host may not read whether the scheduler honours its -R y"
	case len(list.Where(e.reserving(), isAhead)) >= s.MostReservations:
		return "the scheduler makes " + text.Count(s.MostReservations, "reservation") + ", and jobs ahead of it have those"
	case last == nil || slices.ContainsFunc(holdings, isMisjudged):
		return "jobs without their own h_rt leave its reservation open to later ones"
	case s.DefaultDuration < last.End.Sub(e.Now).Seconds():
		return "a later job without h_rt is taken to be short (default_duration), and may outlast its reservation's start"
	}
	return ""
}

// countAhead counts the jobs whose turn comes first, and that ask for the same resource under the same
// quota, or in the same queues and of the same models, and for no more cards than those hosts have.
func (e *explainer) countAhead(limit *fit.Limit, usable []*fit.Instance) int {
	r, ahead := limit.Resource, map[int]bool{}
	queues, models := namesOf(usable, queueOf), namesOf(usable, (*fit.Instance).Model)
	mostCards := slices.Max(list.Map(usable, func(s *fit.Instance) int { return s.Supply.Cards }))
	isOwnQuota := limit.Quota != nil && slices.Equal(limit.Quota.Users, []string{e.Owner})
	for _, row := range e.waiting {
		if inTurn(row, e.job.row) >= 0 {
			break
		}
		amount, _ := site.Amount(row.Requested(r.Name))
		isTooLarge := r.IsGPUs() && r.Count.IsWhole() && amount > float64(mostCards) ||
			limit.Quota != nil && amount > limit.Size
		if isTooLarge || !r.IsSlots() && !row.Requests(r.Name) || isOwnQuota && row.Owner != e.Owner {
			continue
		}
		wanted := cmp.Or(row.Requested(attribute.Model.Name), "*")
		isWanted := func(model string) bool { return syntax.MatchFold(wanted, model) }
		if limit.Global || slices.ContainsFunc(queues, row.MayRunIn) && slices.ContainsFunc(models, isWanted) {
			ahead[row.Number] = true
		}
	}
	return len(ahead)
}
