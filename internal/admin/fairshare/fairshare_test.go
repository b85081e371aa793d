package fairshare

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
)

func TestRanks(t *testing.T) {
	used := func(user, project string, hours float64) accounting.Charge {
		return accounting.Charge{Account: accounting.Account{User: user, Project: project}, Recent: hours * 3600}
	}
	charges := []accounting.Charge{
		used("alice", "vision", 40),
		used("alice", "", 10),
		used("bob", "vision", 20),
		used("carol", "bio", 30),
	}
	waiting := []accounting.Account{{User: "dave", Project: "vision"}, {User: "erin", Project: "vision"}}
	for want, rules := range map[string]policy.FairShare{
		"1 dave 20 0; 1 erin 20 0; 3 bob 20 20; 4 carol 20 30; 5 alice 20 50": {},
		"1 davevision 20 0; 1 erinvision 20 0; 3 bobvision 20 20; 4 alicevision 20 40; 5 alice 10 10; 6 carolbio 10 30": {
			Projects: map[string]policy.Number{"vision": 8},
		},
	} {
		spell := func(r tended.Rank) string {
			return fmt.Sprintf("%d %s%s %.0f %.0f", r.Rank, r.User, r.Project, 100*r.Share, 100*r.Use)
		}
		if got := strings.Join(list.Map(Ranks(rules, charges, waiting), spell), "; "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOnlyThoseWhoWaitAreSpreadOverTheTickets(t *testing.T) {
	var ranks []tended.Rank
	for i, user := range []string{"a", "absent", "b", "held", "c"} {
		ranks = append(ranks, tended.Rank{User: user, Rank: i + 1})
	}
	rows := []qstat.Row{
		{Number: 1, Owner: "c"},
		{Number: 2, Owner: "b"},
		{Number: 3, Owner: "a"},
		{Number: 4, Owner: "held", State: "hqw"},
	}
	if got, want := Wanted(policy.FairShare{}, ranks, rows, 1000), map[int]int{2: 493, 3: 993}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := Wanted(policy.FairShare{}, ranks, rows[2:3], 1000); len(got) > 0 {
		t.Errorf("one who waits alone needs none: %v", got)
	}
}

func TestOnlyTendsOwnTicketsAreChanged(t *testing.T) {
	rows := []qstat.Row{
		{Number: 1},
		{Number: 2, OverrideTickets: 500},
		{Number: 3, OverrideTickets: 500},
		{Number: 4, OverrideTickets: 20},
		{Number: 5, OverrideTickets: 40, Host: "running"},
		{Number: 6, OverrideTickets: 1000},
	}
	given := tended.Tickets{2: {20, 500}, 3: {20}, 4: {20}, 5: {40}, 6: {1000}, 7: {20}}
	changes, next := Changes(map[int]int{1: 1000, 2: 1000, 3: 1000, 6: 1000}, rows, given)
	if want := (map[int][]int{1000: {1, 2}, 0: {4}}); !reflect.DeepEqual(changes, want) {
		t.Errorf("got %v, want %v", changes, want)
	}
	// A run may be killed before or after its calls of qalter.
	if want := (tended.Tickets{1: {1000}, 2: {500, 1000}, 4: {20, 0}, 5: {40}, 6: {1000}}); !reflect.DeepEqual(next, want) {
		t.Errorf("got %v, want %v", next, want)
	}
}

func TestNobodysManyJobsKeepAnothersFromTheirTickets(t *testing.T) {
	var rows []qstat.Row
	wanted := map[int]int{}
	for job := 1; job <= 2*mostChanges; job++ {
		rows, wanted[job] = append(rows, qstat.Row{Number: job, Owner: fmt.Sprint(job / (2 * mostChanges))}), 20
	}
	changes, _ := Changes(wanted, rows, nil)
	if len(changes[20]) != mostChanges || !slices.Contains(changes[20], 2*mostChanges) {
		t.Errorf("%d are changed", len(changes[20]))
	}
}

func TestTicketsThatACopyInheritsAreTends(t *testing.T) {
	rows := []qstat.Row{
		{Number: 2, OverrideTickets: 993},
		{Number: 3, OverrideTickets: 1000},
		{Number: 4, OverrideTickets: 13},
	}
	if changes, _ := Changes(nil, rows, tended.Tickets{1: {993}}); !reflect.DeepEqual(changes, map[int][]int{0: {2}}) {
		t.Errorf("got %v", changes)
	}
}
