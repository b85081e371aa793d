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
func (f *explainer) explainBudget() bool {
	if f.Reservation != 0 || !f.job.row.AsksForGPUs(f.Site) {
		return false
	}
	cards := f.job.row.CardsForBudget(f.Site)
	budget := f.Standing.Stopping(f.Owner, f.Project, cards)
	if budget == nil {
		return false
	}
	f.reply.say(NotNow, fit.Budget, "waits for a budget: %s", budget.Wait(cards))
	f.reply.Advice = "It then starts by itself."
	return true
}

// addHours tells what budgets and fair share have to do with an answer that has another cause.
func (f *explainer) addHours() {
	if f.reply.Figures != nil && site.IsBudgetSet(f.reply.Figures.Rule) {
		f.reply.notef("That quota allows a GPU at once for each hour that is left of a budget; gpusensor limits shows it.")
	}
	rank, own := f.Standing.RankOf(f.Owner, f.Project), f.job.row
	if f.reply.Verdict == Never || rank.Rank == 0 || !own.AsksForGPUs(f.Site) {
		return
	}
	ahead := list.Where(f.waiting, func(r qstat.Row) bool {
		return r.Number > own.Number && r.OverrideTickets > own.OverrideTickets && inTurn(r, own) < 0 &&
			f.Tickets.Gave(r.Number, r.OverrideTickets)
	})
	if f.reply.AheadByFairShare = text.Distinct(list.Map(ahead, func(r qstat.Row) int { return r.Number })); ahead != nil {
		f.reply.notef("Fair share puts the later %s ahead of it: "+
			"%s has rank %d of %d, with %.0f%% of the recent use for a share of %.0f%%.",
			jobList(f.reply.AheadByFairShare), f.Owner+text.Prefixed(" in ", rank.Project), rank.Rank, len(f.Standing.FairShare),
			100*rank.Use, 100*rank.Share)
	}
}
