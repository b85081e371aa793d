package tend

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/budget"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/fairshare"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// folderTimeout is how long the file server of the usage records may be silent.
const folderTimeout = 10 * time.Second

// shareHours keeps the budgets and fair share, and takes back what is left of them once they are gone. While the
// records cannot be read, the quotas and tickets stay as they are.
func (r *round) shareHours() error {
	waitsForGPUs := func(row qstat.Row) bool { return row.Waits() && row.AsksForGPUs(r.state.Site) }
	waiting := list.Where(r.state.Jobs, waitsForGPUs)
	standing, err := r.readStanding(waiting)
	if err != nil {
		return err
	}
	stored := r.dir.Standing()
	switch {
	case r.DryRun:
	case standing.At.IsZero():
		err = errors.Join(stored.Remove(), r.ledgerFile().Remove())
	default:
		err = stored.Save(standing)
	}
	r.standing = standing
	return errors.Join(err, r.keepBudgets(waiting), r.giveTickets(waiting))
}

func (r *round) ledgerFile() tended.File[accounting.Ledger] {
	return tended.File[accounting.Ledger]{Dir: r.dir, Name: "ledger"}
}

// readStanding returns the zero Standing where there is nothing to keep.
func (r *round) readStanding(waiting []qstat.Row) (standing tended.Standing, err error) {
	terms := accounting.Terms{Weights: r.rules.Weights, Periods: budget.Periods(r.rules.Budgets, r.now)}
	if r.state.HasFairShare() {
		terms.HalfLife = r.rules.FairShare.HalfLifeOrDefault()
	} else if terms.Periods == nil {
		return standing, nil
	}
	if r.state.Stored.UsageDir == "" {
		return standing, hint.Errorf("gpusensor setup --usage-dir DIR",
			"budgets and fair share need a shared folder for usage records")
	}
	ledger, _ := r.ledgerFile().Load() // without it, all records are read
	statement, err := ledger.Update(usage.Folder(r.state.Stored.UsageDir), terms, r.now, folderTimeout)
	if err != nil {
		return standing, fmt.Errorf("budgets and fair share stay as they were: %w", err)
	} else if !r.DryRun {
		r.failed("cannot keep the sums of the usage records", r.ledgerFile().Save(ledger))
	}
	gaps := accounting.Gaps(statement.Arrivals, r.state.Site.Offers(r.state.Hosts), r.state.Stored.Digest, time.Time{})
	gaps = accounting.WithUnrecorded(gaps, statement.Arrivals, qstat.Bookings(r.state.Jobs, r.state.Site))
	for _, sentence := range statement.Lacking { // doctor has checks for the gaps
		r.problem("records-lacking", "budgets and fair share count too little: "+sentence, "")
	}
	accounts := list.Map(waiting, func(row qstat.Row) accounting.Account {
		return accounting.Account{User: row.Owner, Project: row.Project}
	})
	standing = tended.Standing{
		At: r.now, Budgets: budget.Standings(r.rules, r.now, statement.Charges, accounts),
		Lacking: append(accounting.Sentences(gaps), statement.Lacking...),
	}
	if r.state.HasFairShare() {
		standing.FairShare = fairshare.Ranks(r.rules.FairShare, statement.Charges, accounts)
	}
	return standing, nil
}

// keepBudgets has its steps in the history only in a dry run, since there is one for each hour that a budget falls.
func (r *round) keepBudgets(waiting []qstat.Row) error {
	p, err := plan.ForBudgets(r.state, &r.standing)
	if err != nil {
		return err
	}
	runner := r.runner
	runner.Outcome = setup.NewOutcome()
	if err = runner.Take(r.ctx, p); r.DryRun {
		r.journal.Add(actions(runner.Outcome)...)
	}
	stored := tended.File[budget.Told]{Dir: r.dir, Name: "told"}
	before, _ := stored.Load() // without it, some are told twice
	due, told := before.Due(r.standing.Budgets, r.tooLarge(waiting, before))
	for _, n := range due {
		switch {
		case n.To == "":
			r.note(events.Event{Kind: events.Budget, Message: fmt.Sprintf("at %d%%: %s", n.Percent, n.Figures())})
		case r.mail(n.To+text.Prefixed("@", r.rules.Defaults.MailDomain),
			n.Subject(), n.Text(r.standing.Lacking)) != nil:
			continue // the next run tries again
		}
		told[n.Key()] = n.Percent
	}
	if r.mailError != nil {
		r.problem("owners-not-mailed", "users are not told of their budgets: "+r.mailError.Error(), "mend the mailer")
	}
	if r.DryRun || maps.Equal(told, before) {
		return err
	}
	return errors.Join(err, stored.Save(told))
}

// tooLarge returns a notice for each job that waits for a budget which is not used up.
func (r *round) tooLarge(waiting []qstat.Row, told budget.Told) (notices []budget.Notice) {
	if len(r.standing.Budgets) == 0 {
		return nil
	}
	for _, row := range waiting {
		cards := row.CardsForBudget(r.state.Site)
		if b := r.standing.Stopping(row.Owner, row.Project, cards); b != nil && b.Cards() > 0 {
			notices = append(notices, budget.Notice{Budget: *b, To: row.Owner, Job: row.Number, Cards: cards})
		}
	}
	return r.outsideReservations(notices, told)
}

// outsideReservations leaves out the new notices of jobs that pass every quota. It reads a few jobs of each owner.
func (r *round) outsideReservations(notices []budget.Notice, told budget.Told) []budget.Notice {
	const mostOfOne = 8
	isNew := func(n budget.Notice) bool { _, isTold := told[n.Key()]; return !isTold }
	var jobs []int
	ofKey := map[string]int{}
	for _, n := range list.Where(notices, isNew) {
		if ofKey[n.Key()]++; ofKey[n.Key()] <= mostOfOne {
			jobs = append(jobs, n.Job)
		}
	}
	submissions, err := r.reader().Qstat().Submissions(r.ctx, jobs)
	r.failed("cannot tell which jobs wait for a budget", err)
	return list.Where(notices, func(n budget.Notice) bool {
		s, isRead := submissions[n.Job]
		return !isNew(n) || isRead && s.Reservation == 0
	})
}

func (r *round) giveTickets(waiting []qstat.Row) error {
	stored := r.dir.Tickets()
	if !r.state.HasFairShare() && !stored.Exists() {
		return nil
	}
	given, err := stored.Load()
	if err != nil {
		return err
	}
	var wanted map[int]int
	if r.state.HasFairShare() {
		wanted = fairshare.Wanted(r.rules.FairShare, r.standing.FairShare, waiting, r.state.MostTickets())
	}
	changes, next := fairshare.Changes(wanted, r.state.Jobs, given)
	switch {
	case r.DryRun:
		if jobs := slices.Concat(slices.Collect(maps.Values(changes))...); len(jobs) > 0 {
			message := "change the tickets of " + text.Count(len(jobs), "job") + ", for fair share"
			r.note(events.Event{Kind: events.Action, Message: message})
		}
		return nil
	case len(next) == 0:
		err = stored.Remove()
	case !maps.EqualFunc(next, given, slices.Equal):
		err = stored.Save(next)
	}
	for _, tickets := range slices.Backward(slices.Sorted(maps.Keys(changes))) {
		if err == nil {
			err = r.reader().Qstat().SetTickets(r.ctx, tickets, changes[tickets])
		}
	}
	if err != nil {
		return hint.Errorf("qalter needs the head node to be a submit host: qconf -as",
			"cannot give jobs their fair share: %w", err)
	}
	return nil
}
