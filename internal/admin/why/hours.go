package why

import (
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// explainBudget answers for a job that one keeps waiting, and reports whether it is such a job.
// Reservations pass every quota.
func (e *explainer) explainBudget() bool {
	if e.Reservation != 0 || !e.job.row.AsksForGPUs(e.Site) {
		return false
	}
	cards := e.job.row.CardsForBudget(e.Site)
	budget := e.Standing.Stopping(e.Owner, e.Project, cards)
	if budget == nil {
		return false
	}
	e.reply.say(NotNow, fit.Budget, "waits for a budget: %s", budget.Wait(cards))
	e.reply.Advice = "It then starts by itself."
	return true
}

// addHours tells what budgets and fair share have to do with an answer that has another cause.
func (e *explainer) addHours() {
	if e.reply.Figures != nil && site.IsBudgetSet(e.reply.Figures.Rule) {
		e.reply.notef("That quota allows a GPU at once for each hour that is left of a budget; gpusensor limits shows it.")
	}
	rank, own := e.Standing.RankOf(e.Owner, e.Project), e.job.row
	if e.reply.Verdict == Never || rank.Rank == 0 || !own.AsksForGPUs(e.Site) {
		return
	}
	ahead := list.Where(e.waiting, func(r qstat.Row) bool {
		return r.Number > own.Number && r.OverrideTickets > own.OverrideTickets && inTurn(r, own) < 0 &&
			e.Tickets.Gave(r.Number, r.OverrideTickets)
	})
	if ahead != nil {
		e.reply.AheadByFairShare = text.Distinct(list.Map(ahead, func(r qstat.Row) int { return r.Number }))
		e.reply.notef("Fair share puts the later %s ahead of it: "+
			"%s has rank %d of %d, with %.0f%% of the recent use for a share of %.0f%%.",
			jobList(e.reply.AheadByFairShare), e.Owner+text.Prefixed(" in ", rank.Project),
			rank.Rank, len(e.Standing.FairShare), 100*rank.Use, 100*rank.Share)
	}
}
