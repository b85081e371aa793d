// Package budget holds what users and projects have been charged against the policy's budgets. It runs no program.
package budget

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// Periods returns the different ones of the budgets that are in force.
func Periods(budgets []policy.Budget, now time.Time) (periods []accounting.Period) {
	for _, b := range budgets {
		if period, isInForce := accounting.PeriodOf(b, now); isInForce && !slices.ContainsFunc(periods, period.Equal) {
			periods = append(periods, period)
		}
	}
	return periods
}

type holder struct {
	kind tended.Kind
	name string
}

// Standings takes charges for the Periods, and the accounts that have a GPU job waiting.
func Standings(
	rules *policy.Policy, now time.Time, charges []accounting.Charge, waiting []accounting.Account,
) []tended.Budget {
	periods, byHolder := Periods(rules.Budgets, now), map[holder][]tended.Budget{}
	for _, b := range rules.Budgets {
		period, isInForce := accounting.PeriodOf(b, now)
		of := holder{tended.OfUser, b.Name()}
		if b.Project != "" {
			of.kind = tended.OfProject
		}
		if b.IsForEachOther() {
			of.name = ""
		}
		if isInForce {
			byHolder[of] = append(byHolder[of], tended.Budget{
				Kind: of.kind, Name: of.name, Hours: float64(*b.Hours), Since: period.Since, Until: period.Until,
				Once: b.Per == "", OnTrial: rules.Mode == policy.Warn,
			})
		}
	}
	// each edits the budgets of the account's user and project.
	each := func(a accounting.Account, edit func(*tended.Budget)) {
		for _, of := range []holder{{tended.OfUser, a.User}, {tended.OfProject, a.Project}} {
			if of.name == "" {
				continue
			} else if byHolder[of] == nil {
				byHolder[of] = slices.Clone(byHolder[holder{of.kind, ""}])
			}
			for i := range byHolder[of] {
				byHolder[of][i].Name = of.name
				edit(&byHolder[of][i])
			}
		}
	}
	for _, charge := range charges {
		each(charge.Account, func(b *tended.Budget) {
			ofBudget := accounting.Period{Since: b.Since, Until: b.Until}
			seconds := charge.InPeriods[slices.IndexFunc(periods, ofBudget.Equal)]
			if seconds > 0 {
				b.Used, b.Users = b.Used+seconds/3600, append(b.Users, charge.User)
			}
		})
	}
	for _, account := range waiting {
		each(account, func(b *tended.Budget) { b.Users = append(b.Users, account.User) })
	}
	all := slices.Concat(slices.Collect(maps.Values(byHolder))...)
	for i := range all {
		all[i].Users = text.Distinct(all[i].Users)
	}
	slices.SortStableFunc(all, tended.ByName)
	return all
}

// Told has the last percentage that each user has been told of for each budget, by Notice.Key.
type Told map[string]int

// Notice is that a budget has reached 80 or 100 percent, or that what is left is too little for a job.
type Notice struct {
	tended.Budget
	Percent int
	// To is a user, or "" for the history of events.
	To string
	// Job is 0, or the one that waits for so many Cards.
	Job, Cards int
}

// Key is the same for a budget that is raised.
func (n Notice) Key() string {
	since := n.Since.Format(time.DateOnly)
	return fmt.Sprint(n.Kind, "/", n.Name, "/", since, "/", n.LastDay(), "/", n.To, "/", n.Job != 0)
}

// Due returns the notices that are still to be given, and what is worth keeping of those that have been. After a
// budget is raised, its users are told again when they reach a mark again. Of the jobs that are too large, each
// owner is told of the first.
func (t Told) Due(budgets []tended.Budget, tooLarge []Notice) (due []Notice, kept Told) {
	kept = Told{}
	isDue := map[string]bool{}
	for _, n := range tooLarge {
		if told, isTold := t[n.Key()]; isTold {
			kept[n.Key()] = told
		} else if !isDue[n.Key()] {
			due, isDue[n.Key()] = append(due, n), true
		}
	}
	for _, b := range budgets {
		percent := 100
		if b.Used < 0.8*b.Hours || b.Users == nil {
			continue
		} else if b.Used < b.Hours {
			percent = 80
		}
		recipients := []string{""}
		if !b.OnTrial {
			recipients = append(recipients, b.Users...)
		}
		for _, user := range recipients {
			n := Notice{Budget: b, Percent: percent, To: user}
			if told := t[n.Key()]; told > 0 {
				kept[n.Key()] = min(told, percent)
			}
			if t[n.Key()] < percent {
				due = append(due, n)
			}
		}
	}
	return due, kept
}

// Subject returns that of its mail.
func (n Notice) Subject() string {
	if n.Job != 0 {
		return fmt.Sprintf("gpusensor: job %d waits for a GPU budget", n.Job)
	}
	return text.Line(fmt.Sprintf("gpusensor: %s has used %d%% of the GPU budget", n.Whose(), n.Percent))
}

// Text returns that of its mail, given what the figures may lack.
func (n Notice) Text(lacking []string) string {
	if n.Job != 0 {
		return fmt.Sprintf("Your job %d waits for a budget: %s.\n", n.Job, text.Line(n.Wait(n.Cards)))
	}
	outlook := "Once all are used, further GPU jobs wait"
	if n.Percent == 100 {
		outlook = "Further GPU jobs wait"
	}
	// Each line starts with our own text, since some mailers obey one that starts with a tilde.
	body := fmt.Sprintf("So far, %s.\n%s until %s, or until the budget is raised, and then start by themselves.\n"+
		"Running jobs go on, and count. gpusensor limits shows what is left.\n",
		text.Line(n.Figures()), outlook, n.Until.Format(time.DateOnly))
	for _, sentence := range lacking {
		body += "It may be more: " + text.Line(sentence) + ".\n"
	}
	return body
}
