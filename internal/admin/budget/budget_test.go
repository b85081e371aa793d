package budget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
)

var november = time.Date(2026, 11, 20, 12, 0, 0, 0, time.UTC)

// standingAfter takes the hours of alice in the project vision, in this month and in this quarter.
func standingAfter(mode policy.Mode, month, quarter float64) *tended.Standing {
	rules := &policy.Policy{Mode: mode, Budgets: []policy.Budget{
		{User: "other", Hours: new(policy.Number(10)), Per: policy.Month},
		{User: "carol", Hours: new(policy.Number(2)), Per: policy.Month},
		{
			User: "dave", Hours: new(policy.Number(0)),
			From: policy.Date{Time: november.AddDate(-1, 0, 0)},
			To:   policy.Date{Time: november.AddDate(0, 0, -1)},
		},
		{Project: "vision", Hours: new(policy.Number(100)), Per: policy.Quarter},
	}}
	alice := accounting.Account{User: "alice", Project: "vision"}
	charges := []accounting.Charge{{Account: alice, InPeriods: []float64{month * 3600, quarter * 3600}}}
	accounts := []accounting.Account{{User: "bob", Project: "vision"}}
	return &tended.Standing{Budgets: Standings(rules, november, charges, accounts)}
}

func TestWhichBudgetStopsAJob(t *testing.T) {
	for _, c := range []struct {
		month, quarter float64
		user, project  string
		cards          int
		want           string
	}{
		{9.9, 50, "alice", "vision", 1, ""},
		{10, 50, "alice", "", 0, "alice has used 10 of 10 GPU hours for 2026-11-01 to 2026-11-30; it can start on 2026-12-01"},
		{7.5, 50, "alice", "", 4, "which leaves room for 3 GPUs at once"},
		{10, 50, "bob", "vision", 8, ""},
		{10, 100, "alice", "vision", 1, "project vision has used 100 of 100 GPU hours for 2026-10-01 to 2026-12-31; it can start on 2027-01-01"},
		{0, 100, "bob", "genomics", 1, ""},
		{0, 0, "carol", "", 3, "carol has used 0 of 2"},
		{0, 0, "dave", "", 10, ""}, // whose own budget is over
		{0, 0, "newcomer", "", 11, "room for 10 GPUs at once; it can start only when the budget is raised"},
	} {
		got := ""
		if b := standingAfter(policy.Enforce, c.month, c.quarter).Stopping(c.user, c.project, c.cards); b != nil {
			got = b.Wait(c.cards)
		}
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if b := standingAfter(policy.Warn, 99, 999).Stopping("alice", "vision", 1); b != nil {
		t.Errorf("a policy on trial stops a job: %s", b.Wait(1))
	}
}

func TestEachUserIsToldOnceOfEachMark(t *testing.T) {
	var told Told
	for _, step := range []struct {
		quarter float64
		want    string
	}{
		{79, ""}, {80, "80 80alice 80bob"}, {99, ""}, {100, "100 100alice 100bob"}, {150, ""},
		{90, ""}, {100, "100 100alice 100bob"}, // as when it is raised a little
	} {
		var due []Notice
		due, told = told.Due(standingAfter(policy.Enforce, 0, step.quarter).Budgets, nil)
		got := strings.Join(list.Map(due, func(n Notice) string { return fmt.Sprint(n.Percent, n.To) }), " ")
		if got != step.want {
			t.Errorf("at %v: got %q, want %q", step.quarter, got, step.want)
		}
		for _, n := range due {
			told[n.Key()] = n.Percent
		}
	}
}

func TestOwnerOfAJobThatIsTooLargeIsToldOnce(t *testing.T) {
	left := tended.Budget{Kind: tended.OfUser, Name: "alice", Hours: 20, Used: 13}
	tooLarge := []Notice{{Budget: left, To: "alice", Job: 7, Cards: 8}, {Budget: left, To: "alice", Job: 9, Cards: 8}}
	due, told := Told{}.Due(nil, tooLarge)
	if len(due) != 1 || !strings.Contains(due[0].Text(nil), "Your job 7 waits for a budget: alice has used 13 of 20") {
		t.Fatalf("got %+v", due)
	}
	told[due[0].Key()] = due[0].Percent
	if due, kept := told.Due(nil, tooLarge[1:]); due != nil || len(kept) != 1 {
		t.Errorf("told again: %+v, keeping %v", due, kept)
	}
}
