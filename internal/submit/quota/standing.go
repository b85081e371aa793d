package quota

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// StandingOf keeps the budgets that concern a user: their own, and those of the projects that they have used or wait
// in, or else of all.
func StandingOf(s tended.Standing, user string) tended.Standing {
	ofProjects := list.Where(s.Budgets, func(b tended.Budget) bool { return b.Kind == tended.OfProject })
	hasUser := func(b tended.Budget) bool { return slices.Contains(b.Users, user) }
	if used := list.Where(ofProjects, hasUser); used != nil {
		ofProjects = used
	}
	s.Budgets = append(s.BudgetsOf(tended.OfUser, user), ofProjects...)
	return s
}

// StandingText returns a table of the budgets and one of the fair shares, each if there are any.
func StandingText(s tended.Standing, user string) (page string) {
	budgets := text.NewTable("BUDGET OF", "FROM", "TO", "GPU HOURS", "USED", "LEFT", "NOTE")
	for _, b := range s.Budgets {
		b.Name = cmp.Or(b.Name, "(each other)")
		note := ""
		switch {
		case b.OnTrial:
			note = "on trial"
		case b.Cards() == 0:
			note = "GPU jobs wait"
		case b.Cards() < 100:
			note = "up to " + text.Count(b.Cards(), "GPU") + " at once"
		}
		budgets.Add(b.Whose(), b.Since.Format(time.DateOnly), b.LastDay(), tended.Hours(b.Hours), tended.Hours(b.Used),
			tended.Hours(b.Left()), note)
	}
	if s.Budgets != nil {
		page += "\n" + budgets.String()
	}
	ranks := text.NewTable("RANK", "USER", "FAIR SHARE", "USE", "RECENT GPU HOURS", "")
	for _, r := range s.FairShare {
		percent := func(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }
		ranks.Add(fmt.Sprint(r.Rank), r.User+text.Prefixed(" in ", r.Project), percent(r.Share), percent(r.Use),
			tended.Hours(r.Hours), map[bool]string{true: "<"}[r.User == user])
	}
	if s.FairShare != nil {
		page += "\n" + ranks.String()
	}
	if page == "" {
		return ""
	}
	page += "As of " + s.At.Local().Format("2006-01-02 15:04") + ", with the running jobs.\n"
	for _, sentence := range s.Lacking {
		page += "More may have been used: " + text.Line(sentence) + ".\n"
	}
	return page
}
