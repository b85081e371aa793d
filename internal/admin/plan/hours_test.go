package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
)

func TestQuotasForBudgets(t *testing.T) {
	c := newCell(t, fourH100, withMIG)
	c.Projects = []string{"vision"}
	c.setup(Intent{}, allSteps)
	rulesFor := func(budgets ...tended.Budget) string {
		t.Helper()
		state := c.read()
		state.Site = state.Stored.WithComplexes(state.Complexes)
		p, err := ForBudgets(state, &tended.Standing{Budgets: budgets})
		c.must(err)
		for _, step := range p.Steps {
			change := step.Changes[0]
			if change.After == "" && budgets != nil && len(p.Steps) > 1 && p.Steps[1].Changes[0].Object == change.Object {
				t.Errorf("%s is gone for a moment", change.Object)
			}
		}
		c.take(p, allSteps)
		var rules []string
		for _, set := range c.Quotas {
			if site.IsBudgetSet(set.Name) {
				rules = append(rules, set.Rules...)
			}
		}
		return strings.Join(rules, "; ")
	}
	user := func(name string, left float64) tended.Budget {
		return tended.Budget{Kind: tended.OfUser, Name: name, Hours: 100, Used: 100 - left}
	}
	for _, step := range []struct {
		budgets []tended.Budget
		want    string
	}{
		{[]tended.Budget{user("", 100), user("a", 6)}, ""},
		{[]tended.Budget{user("a", -5), user("a", 50), user("b", 0), user("c", 2.5), user("x,y", 0), user("*", 0)},
			"users {a,b} to gpu=0,mig.1g.10gb=0; users {c} to gpu=3,mig.1g.10gb=21"},
		{[]tended.Budget{user("", 2), user("a", 2), user("b", 99)},
			"users {b} to gpu=1000000; users {*} to gpu=2,mig.1g.10gb=14"},
		{[]tended.Budget{
			{Kind: tended.OfProject, Name: "vision"},
			{Kind: tended.OfProject, Name: "gone"},
			{Kind: tended.OfUser, OnTrial: true},
		},
			"projects {vision} to gpu=0,mig.1g.10gb=0"},
		{nil, ""},
	} {
		if got := rulesFor(step.budgets...); got != step.want {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
}

func TestBudgetStopsNoJobWithoutGPUs(t *testing.T) {
	state := newCell(t, fourH100).read()
	state.Queues = append(state.Queues, cluster.ParseAssignments("qname=slots.q"))
	count := site.Count{Name: "gpu", Queues: []string{"all.q"}}.As(countDefinition("gpu", site.PerJob))
	count.Default = 1
	state.Site = site.Site{Counts: []site.Count{count}, SlotQueues: []string{"slots.q"}}
	got := state.budgetRules("users a", 0)
	if !slices.Equal(got, []string{"users a queues all.q to gpu=0", "users a queues slots.q to slots=0"}) {
		t.Errorf("got %q", got)
	}
}

func TestFairShareRaisesOnlyAWeightThatTheSiteDoesNotUse(t *testing.T) {
	const weight = "scheduler/global/weight_ticket"
	for own, want := range map[string]string{
		"weight_tickets_share=0": "0.400000", "weight_tickets_share=10000": "0.010000", "weight_ticket=1": "1",
	} {
		c := &tendedCell{cell: newCell(t, fourH100).set(weight+"=0.010000",
			"scheduler/global/weight_urgency=0.1", "scheduler/global/"+own)}
		before := c.lines()
		run := func(in Intent) string {
			c.setup(in, allSteps)
			c.change(new(c.read()).Remember(in, true))
			return c.valueOf(weight)
		}
		original := run(Intent{})
		on, again, off := run(Intent{FairShare: new(true)}), run(Intent{}), run(Intent{FairShare: new(false)})
		if on != want || again != want || off != original {
			t.Errorf("with %s: %s, %s and %s", own, on, again, off)
		}
		run(Intent{FairShare: new(true)})
		c.uninstall(Removal{All: true}, allSteps)
		c.wantLines(before)
	}
}

func TestQacctGetsItsPatternBesideTheSites(t *testing.T) {
	const params = "configuration/global/reporting_params"
	for own, want := range map[string]string{
		"accounting=true":                 "accounting=true usage_patterns=" + usagePattern,
		"usage_patterns=io:io* joblog=on": "usage_patterns=" + usagePattern + ";io:io* joblog=on",
	} {
		c := &tendedCell{cell: newCell(t, fourH100).set(params + "=" + own)}
		c.Flavour = "OCS"
		if c.setup(Intent{}, allSteps); c.valueOf(params) != want {
			t.Errorf("got %s, want %s", c.valueOf(params), want)
		}
		c.set(params + "=sharelog=0 " + want)
		if c.uninstall(Removal{}, allSteps); c.valueOf(params) != "sharelog=0 "+own {
			t.Errorf("after an edit, uninstall leaves %s", c.valueOf(params))
		}
	}
}

func TestBudgetBoundsABurstOfShares(t *testing.T) {
	c := newCell(t, fourH100)
	c.setup(Intent{Share: map[string][]int{"a": {3}}}, allSteps)
	state := c.read()
	state.Site = state.Stored.WithComplexes(state.Complexes)
	got, want := state.budgetRules("users a", 2), fmt.Sprint("users a to gpu=2,gpu_mem=", 2*81000<<20)
	if got[0] != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRSMAPGetsADefaultThatQuotasCanRead(t *testing.T) {
	c := &tendedCell{cell: newCell(t, fourH100).set("complex/gpu=gpu gpu RSMAP <= YES HOST NONE 0")}
	c.Flavour = "OCS"
	before := c.lines()
	c.setup(Intent{}, allSteps)
	if row, _ := c.Complexes.Find("gpu"); row.Default != "0" {
		t.Errorf("it is %v", row)
	}
	c.uninstall(Removal{All: true}, allSteps)
	c.wantLines(before)
}

func TestUninstallKeepsADefaultThatWasEditedSince(t *testing.T) {
	c := newCell(t, fourH100).set("complex/gpu=gpu gpu RSMAP <= YES HOST NONE 0")
	c.Flavour = "OCS"
	c.setup(Intent{}, allSteps)
	c.set("complex/gpu=gpu gpu RSMAP <= YES HOST 1 0").uninstall(Removal{All: true}, allSteps)
	if row, _ := c.Complexes.Find("gpu"); row.Default != "1" {
		t.Errorf("it is %v", row)
	}
}
