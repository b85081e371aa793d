package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
)

func reportOf(cards int, memory string) string {
	return fmt.Sprintf("cuda.count=%d,cuda.healthy=%[1]d,cuda.model=M%[2]s,cuda.mem=%[2]s,cuda.cc=8.0", cards, memory) + sound
}

// preferenceCounts returns how many each host has, as digits.
func (c *cell) preferenceCounts() (counts string) {
	for _, host := range c.Hosts {
		counts += strconv.Itoa(strings.Count(host.Values.Assignments(), "cuda.prefer."))
	}
	return counts
}

func TestSmallCardsAndSmallHostsArePreferred(t *testing.T) {
	t4, a100, h100 := reportOf(2, "16G"), reportOf(4, "40G"), reportOf(4, "80G")
	for want, reports := range map[string][]string{
		"0":                  {h100},
		"010":                {h100, t4, noCards},
		"0231":               {h100, a100, t4, reportOf(2, "80G")},
		"543210":             {t4, reportOf(2, "24G"), a100, reportOf(4, "48G"), h100, h100},
		"887766554433221100": slices.Repeat([]string{h100}, 18),
		"33221100776655440": slices.Concat(
			slices.Repeat([]string{h100}, 8), slices.Repeat([]string{t4}, 8), []string{noCards},
		),
	} {
		c := newCell(t, reports...)
		c.setup(Intent{}, allSteps)
		if got := c.preferenceCounts(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPreferencesFollowTheCardsButNotAFailure(t *testing.T) {
	c := newCell(t, reportOf(4, "80G"), reportOf(4, "16G"), reportOf(4, "40G"))
	c.setup(Intent{}, allSteps)
	c.reports["b"] = "cuda.count=0,cuda.healthy=0,cuda.error=9,cuda.confinement=ok"
	if c.setup(Intent{}, allSteps); c.preferenceCounts() != "021" {
		t.Errorf("without a driver: %s", c.preferenceCounts())
	}
	c.reports["b"] = reportOf(4, "141G")
	if c.setup(Intent{}, allSteps); c.preferenceCounts() != "102" {
		t.Errorf("with new cards: %s", c.preferenceCounts())
	}
}

func TestSitesOwnSchedulerSettingsStay(t *testing.T) {
	c := newCell(t, fourH100).set("scheduler/global/max_reservation=5")
	c.setup(Intent{}, allSteps)
	c.change(new(c.read()).Remember(Intent{}, false))
	if got := c.SchedulerConfiguration.Assignments(); got != "max_reservation=5,default_duration=8760:00:00" {
		t.Errorf("got %s", got)
	}
	p, err := c.set("scheduler/global/default_duration=INFINITY").plan(goalOf(Intent{}))
	if p.Changes != nil || len(p.Notes) != 1 || err != nil {
		t.Errorf("a value that was put back gives %v, %q, %v", p.Changes, p.Notes, err)
	}
}

// withInstallersWeights gives the scheduler those of a fresh Grid Engine.
func (c *cell) withInstallersWeights() *cell {
	return c.set("scheduler/global/weight_priority=1.000000", "scheduler/global/weight_ticket=0.010000",
		"scheduler/global/weight_urgency=0.100000", "scheduler/global/weight_waiting_time=0.000000",
		"scheduler/global/weight_deadline=3600000.000000")
}

// weightsAfter returns those of waiting, urgency and tickets after a whole run of setup.
func (c *cell) weightsAfter(in Intent) string {
	c.setup(in, allSteps)
	c.change(new(c.read()).Remember(in, true))
	s := c.read()
	return fmt.Sprint(s.weight(waitingWeight.Entry), s.weight(urgencyWeight.Entry), s.weight(ticketWeight.Entry))
}

func TestWaitingCountsUnlessTheSiteOrdersItsJobs(t *testing.T) {
	const raised, asInstalled = "0.278 1e-06 0.01", "0 0.1 0.01"
	for own, want := range map[string]string{
		"complex/exclusive=exclusive excl BOOL EXCL YES YES 0 1000": raised,
		"complex/urgent=urgent urgent BOOL == YES NO 0 1000":        asInstalled,
		"complex/slots=slots s INT <= YES YES 1 0":                  asInstalled,
		"scheduler/global/weight_deadline=100.000000":               asInstalled,
		"complex/spare=spare spare BOOL == YES NO 0 -1":             asInstalled,
		"complex/slots=slots s INT <= YES YES 1 100":                asInstalled,
		"complex/slots=slots s INT <= YES YES 1 1000":               raised,
		"scheduler/global/weight_tickets_share=10000":               asInstalled,
		"scheduler/global/weight_priority=0.500000":                 asInstalled,
		"scheduler/global/weight_ticket=1.000000":                   "0 0.1 1",
		"scheduler/global/weight_urgency=0.500000":                  "0 0.5 0.01",
	} {
		c := newCell(t, fourH100).withInstallersWeights().set(own)
		before := c.SchedulerConfiguration.Assignments()
		if got := c.weightsAfter(Intent{}); got != want {
			t.Errorf("with %s: %s", own, got)
		}
		if c.uninstall(Removal{}, allSteps); c.SchedulerConfiguration.Assignments() != before {
			t.Errorf("with %s, uninstall leaves %s", own, c.SchedulerConfiguration.Assignments())
		}
		c = newCell(t, fourH100).withInstallersWeights()
		if first, then := c.weightsAfter(Intent{}), c.set(own).weightsAfter(Intent{}); first != raised || then != want {
			t.Errorf("before and after %s: %s and %s", own, first, then)
		}
	}
	for putBack, want := range map[string]string{
		"weight_waiting_time=0.000000": asInstalled, "weight_urgency=0.100000": "0.278 0.1 0.01",
		"weight_waiting_time=0.010000": "0.01 1e-06 0.01",
	} {
		c := newCell(t, fourH100).withInstallersWeights()
		c.weightsAfter(Intent{})
		c.set("scheduler/global/" + putBack)
		if got, again := c.weightsAfter(Intent{}), c.weightsAfter(Intent{}); got != want || again != want {
			t.Errorf("after %s: %s, and then %s", putBack, got, again)
		}
	}
	c := newCell(t, fourH100).withInstallersWeights().set("scheduler/global/weight_waiting_time=0.010000")
	if got := c.weightsAfter(Intent{}); got != "0.01 0.1 0.01" {
		t.Errorf("where waiting counts already: %s", got)
	}
	c = newCell(t, fourH100).withInstallersWeights()
	if c.weightsAfter(Intent{}); c.weightsAfter(Intent{Policy: new(false)}) != asInstalled {
		t.Errorf("without the JSV: %s", c.SchedulerConfiguration.Assignments())
	}
}

func TestOnlyTheSiteCanPutADefaultBack(t *testing.T) {
	observe := Intent{Cover: coverOf("observe")}
	whole := newCell(t, fourH100).withInstallersWeights()
	whole.weightsAfter(observe)
	steps := whole.setup(Intent{}, allSteps)
	wantAsWhole := func(c *cell, after string) {
		if c.setup(Intent{}, allSteps); !slices.Equal(c.SchedulerConfiguration, whole.SchedulerConfiguration) {
			t.Errorf("after %s: %s", after, c.SchedulerConfiguration.Assignments())
		}
	}
	for taken := range steps {
		c := newCell(t, fourH100).withInstallersWeights()
		c.weightsAfter(observe)
		c.setup(Intent{}, taken)
		wantAsWhole(c, fmt.Sprint(taken, " steps"))
	}
	c := newCell(t, fourH100).withInstallersWeights()
	c.weightsAfter(Intent{})
	c.uninstall(Removal{}, allSteps)
	c.weightsAfter(observe)
	wantAsWhole(c, "uninstall")
}

func TestFairShareRaisesItsWeightOnlyWhileUrgencyHasAny(t *testing.T) {
	c := newCell(t, fourH100).withInstallersWeights()
	for _, run := range [][2]string{{"0", "0.278 1e-06 0.01"}, {"50", "0 0.1 0.4"}, {"0", "0.278 1e-06 0.01"}} {
		c.set("complex/urgent=urgent urgent BOOL == YES NO 0 " + run[0])
		if got := c.weightsAfter(Intent{FairShare: new(true)}); got != run[1] {
			t.Errorf("with an urgency of %s: %s", run[0], got)
		}
	}
}

func TestUninstallStrandsNoJobByWhatTheJSVHasAdded(t *testing.T) {
	for name, own := range map[string][]string{
		"the site's count": {"complex/gpu=gpu gpu INT <= YES JOB 0 0"},
		"setup's":          nil,
	} {
		c := newCell(t, fourH100).set(own...)
		c.setup(Intent{}, allSteps)
		c.jobs = []qstat.Row{
			{Number: 7, State: "qw", Items: []qstat.Item{{Name: "gpu", Value: "4"}, {Name: attribute.Urgency, Value: "63"}}},
		}
		if _, err := WantRemoved(Removal{}, c.read()); err != nil {
			t.Errorf("with %s: %v", name, err)
		}
		// A job that requests setup's own count is only warned of.
		if _, err := WantRemoved(Removal{All: true}, c.read()); (err != nil) != (own != nil) {
			t.Errorf("with %s and --all: %v", name, err)
		}
	}
}

func TestUrgencyGivesWayToTheSitesOwnOrder(t *testing.T) {
	urgency := func(c *cell) string {
		c.setup(Intent{}, allSteps)
		row, _ := c.Complexes.Find(attribute.Urgency)
		return row.Urgency + "/" + c.GlobalHost.Values.Get(attribute.Urgency)
	}
	for _, own := range []string{
		"scheduler/global/weight_tickets_share=10000", "scheduler/global/weight_tickets_functional=1",
		"complex/gpu=gpu gpu INT <= YES JOB 0 500",
	} {
		if got := urgency(newCell(t, fourH100).set(own)); got != "/" {
			t.Errorf("with %s: %s", own, got)
		}
		c := newCell(t, fourH100).set("scheduler/global/weight_tickets_share=0")
		if got := urgency(c) + " " + urgency(c.set(own)); got != "1000/1024 0/1024" {
			t.Errorf("before and after %s: %s", own, got)
		}
		c.uninstall(Removal{All: true}, allSteps)
		if _, stays := c.Complexes.Find(attribute.Urgency); stays || len(c.GlobalHost.Values) > 0 {
			t.Errorf("after %s, uninstall leaves it", own)
		}
	}
}

func TestNothingIsReservedWhileAQueueHasACalendar(t *testing.T) {
	const standard = "max_reservation=0,default_duration=INFINITY"
	const reserving = "max_reservation=32,default_duration=8760:00:00"
	c := newCell(t, fourH100, fourH100)
	for _, step := range []struct {
		edit, want string
		intent     Intent
		isNoted    bool
	}{
		{"queue/all.q/calendar=NONE,[b=night]", standard, Intent{}, true},
		{"queue/all.q/calendar=NONE", reserving, Intent{}, false},
		{"queue/all.q/calendar=night", standard, Intent{}, true},
		{"queue/all.q/calendar=NONE", reserving, Intent{}, false},
		{"queue/all.q/calendar=night", standard, Intent{Cover: Cover{{Hosts: []string{"a"}}}}, false},
		{"scheduler/global/max_reservation=32", "max_reservation=32,default_duration=INFINITY", Intent{}, false},
	} {
		c.set(step.edit).setup(step.intent, allSteps)
		c.change(new(c.read()).Remember(Intent{}, false))
		p, err := c.plan(goalOf(step.intent))
		isNoted := strings.Contains(strings.Join(p.Notes, " "), "calendar of all.q")
		if got := c.SchedulerConfiguration.Assignments(); got != step.want || isNoted != step.isNoted || err != nil {
			t.Errorf("after %s: %s, %q, %v", step.edit, got, p.Notes, err)
		}
	}
}

func TestUninstallNamesTheJobsThatWaitForAModel(t *testing.T) {
	c := newCell(t, fourH100, fourH100)
	c.setup(Intent{}, allSteps)
	c.jobs = []qstat.Row{{Number: 7}, {Number: 8}, {Number: 9, Host: "a"}}
	c.jobs[0].Items = []qstat.Item{{Name: "cuda.model", Value: "H100"}}
	c.jobs[1].Items, c.jobs[2].Items = []qstat.Item{{Name: "h_rt", Value: "60"}}, c.jobs[0].Items
	for removal, want := range map[Removal]string{
		{}:          "request cuda.model, and will never start: 7; afterwards",
		{All: true}: "one of them, and will never start: 7",
	} {
		wanted, err := WantRemoved(removal, c.read())
		c.must(err)
		var cautions []string
		for _, step := range Diff(c.read(), wanted).Steps {
			cautions = append(cautions, step.Cautions...)
		}
		if got := strings.Join(cautions, "\n"); !strings.Contains(got, want) || strings.Count(got, "never start") != 1 {
			t.Errorf("%+v: got %q", removal, got)
		}
	}
}
