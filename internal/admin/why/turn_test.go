package why

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// line is job 10 of alice's on a full host of four cards.
type line struct {
	gpus      string
	reserves  bool
	scheduler qstat.Scheduler
	// running has each job's request by its number. ahead is that of a waiting job with -R y, or "".
	// A request that ends in "queue" gives all.q a limit of two hours, and one that ends in "wide" has seven slots.
	running map[int]string
	ahead   string
}

func (l line) explainer(t *testing.T) *explainer {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	c := model.Cluster{Site: s, Now: noon, Qmaster: openQmaster{}, Scheduler: l.scheduler}
	c.Supplies = []qstat.Supply{testcluster.Host(s, "a", "@all.q gpu=0")}
	c.Supplies[0].Values[attribute.Urgency] = qstat.NewValue("1000000", qstat.OfCluster, qstat.Fixed)
	for number, request := range l.running {
		row := testcluster.Running(number, "all.q@a", request)
		row.Started = noon
		if strings.HasSuffix(request, "wide") {
			row.Slots = 7
		}
		c.Jobs = append(c.Jobs, row)
		if strings.HasSuffix(request, "queue") {
			c.Supplies[0].Instances[0].Values[qstat.RunTime] = qstat.NewValue("2:0:0", qstat.OfQueue, qstat.Fixed)
		}
	}
	wait := func(number int, gpus string, reserves bool) job {
		items := []qstat.Item{{Name: "gpu", Value: gpus, Per: site.PerJob, Type: qstat.Integer}}
		if l.scheduler.WaitingWeight > 0 && reserves {
			items = append(items, qstat.Item{Name: attribute.Urgency, Value: "63"})
		}
		row := qstat.Row{Number: number, Owner: "alice", State: "qw", Items: items, Slots: 1}
		request := qstat.Submission{Number: number, Owner: "alice", Items: items, FewestSlots: 1, Reserves: reserves}
		request.Submitted = noon
		c.Jobs, c.Examined = append(c.Jobs, row), append(c.Examined, request)
		return newJob(request, []qstat.Row{row})
	}
	if l.ahead != "" {
		wait(9, l.ahead, true)
	}
	j := wait(10, l.gpus, l.reserves)
	c = c.Indexed()
	e := &explainer{
		inquiry: newInquiry(t.Context(), &c, qstat.Client{}, Question{}),
		Fit:     fit.New(&c, j.Submission, nil),
		job:     j,
	}
	e.reply.Job, e.conditions, e.now.Fails = j.Number, e.Conditions(nil), true
	return e
}

func TestATimeIsGivenOnlyWhereItHolds(t *testing.T) {
	const hour, half, endless = "gpu=2,h_rt=3600", "gpu=2,h_rt=1800", "gpu=2"
	reserving := qstat.Scheduler{IsRead: true, MostReservations: 8, DefaultDuration: math.Inf(1), JSV: "none"}
	never, single, short, policy := reserving, reserving, reserving, reserving
	never.MostReservations, single.MostReservations, short.DefaultDuration = 0, 1, 600
	policy.JSV, policy.Alterable = "/usr/bin/gpusensor-jsv", []string{"h", "w"}
	earlier, later := map[int]string{1: half, 2: hour}, map[int]string{1: half, 11: hour}
	for name, c := range map[string]struct {
		line
		// want has the time, the job that must end and the overtakers.
		want, says string
	}{
		"the first end is enough":   {line{"2", false, never, earlier, ""}, "12:30 1 []", "free by 12:30"},
		"one job has all":           {line{"4", false, never, map[int]string{1: "gpu=4,h_rt=3600"}, ""}, "13:00 1 []", ""},
		"it reserves":               {line{"4", true, reserving, earlier, ""}, "13:00 2 []", "free by 13:00"},
		"a later job fills the gap": {line{"4", true, reserving, later, ""}, "13:00 11 []", ""},
		"it does not reserve":       {line{"4", false, reserving, earlier, ""}, "- 2 []", "qalter -R y 10"},
		"it is overtaken":           {line{"4", false, reserving, later, ""}, "- 11 [11]", "being overtaken: job 11 came later"},
		"qalter is refused":         {line{"4", false, policy, later, ""}, "- 11 [11]", "(qdel 10) and submit it again with -R y"},
		"-R y has no effect":        {line{"4", true, never, later, ""}, "- 11 [11]", "max_reservation"},
		"nothing can be read":       {line{"4", true, qstat.Scheduler{}, earlier, ""}, "- 2 []", "may not read"},
		"default_duration is short": {line{"4", true, short, earlier, ""}, "- 2 []", "default_duration"},
		"only the queue has limits": {line{"4", true, reserving, map[int]string{1: half, 2: "gpu=2,by=queue"}, ""}, "- 2 []", "own h_rt"},
		"no limit":                  {line{"4", true, reserving, map[int]string{1: endless, 11: hour}, ""}, "- 0 [11]", "no run time limit"},
		"a job is ahead":            {line{"4", true, reserving, earlier, "4"}, "- 2 []", "1 job ahead of it wants such GPUs too"},
		"the one ahead is hopeless": {line{"4", true, reserving, earlier, "9"}, "13:00 2 []", ""},
		"no reservation is left":    {line{"4", true, single, earlier, "4"}, "- 2 []", "makes 1 reservation,"},
		"later jobs rank higher":    {line{"2", false, reserving, later, ""}, "- 1 [11]", "has put later jobs first"},
	} {
		e := c.explainer(t)
		e.decide()
		e.explain()
		e.addOutlook()
		by := "-"
		if !e.reply.By.IsZero() {
			by = clock(e.reply.By, noon)
		}
		page := e.reply.paragraph()
		got := fmt.Sprint(by, " ", e.reply.ByJob, " ", e.reply.OvertakenBy)
		if got != c.want || !strings.Contains(page, c.says) ||
			strings.Contains(page, "free by") == (by == "-") {
			t.Errorf("%s: got %q, want %q and %q in:\n%s", name, got, c.want, c.says, page)
		}
	}
}

func TestAJobIsToldOfThoseThatTheJSVPutsAhead(t *testing.T) {
	const caveat = "could still go first"
	placing := qstat.Scheduler{IsRead: true, MostReservations: 8, DefaultDuration: math.Inf(1), WaitingWeight: 0.278}
	withoutJSV := placing
	withoutJSV.JSV = "none"
	with := func(number int, urgency string) map[int]string {
		return map[int]string{1: "gpu=3,h_rt=1800", number: "gpu=1,h_rt=3600" + urgency}
	}
	for name, c := range map[string]struct {
		line
		waited time.Duration
		// want says whether there is a time and a caveat, and has the overtakers.
		want string
	}{
		"it is young":             {line{"4", true, placing, with(2, ""), ""}, time.Hour, "true true []"},
		"it has waited":           {line{"4", true, placing, with(2, ""), ""}, 3 * time.Hour, "true false []"},
		"it takes any card":       {line{"1", false, placing, with(2, ""), ""}, 3 * time.Hour, "true true []"},
		"a short job fills a gap": {line{"4", true, placing, with(11, ""), ""}, time.Hour, "true true []"},
		"its like fills a gap":    {line{"4", true, placing, with(11, ",cuda.urgency=63"), ""}, time.Hour, "true true []"},
		"a large card goes first": {line{"4", true, placing, with(11, ",cuda.urgency=65"), ""}, time.Hour, "false false [11]"},
		"it got more slots":       {line{"4", true, placing, with(11, ",cuda.urgency=63,wide"), ""}, time.Hour, "true true []"},
		"raised with qalter":      {line{"4", true, placing, with(11, ",cuda.urgency=511"), ""}, time.Hour, "false false [11]"},
		"the JSV is gone":         {line{"4", true, withoutJSV, with(2, ""), ""}, time.Hour, "true false []"},
		"but no longer":           {line{"4", true, placing, with(11, ",cuda.urgency=65"), ""}, 3 * time.Hour, "true false []"},
	} {
		e := c.explainer(t)
		e.Submitted = noon.Add(-c.waited)
		e.decide()
		e.explain()
		e.addOutlook()
		page := e.reply.paragraph()
		if got := fmt.Sprint(!e.reply.By.IsZero(), strings.Contains(page, caveat), e.reply.OvertakenBy); got != c.want {
			t.Errorf("%s: got %s in:\n%s", name, got, page)
		}
	}
}

func TestAdviceIsWhatQmasterAccepts(t *testing.T) {
	const again = "delete the job (qdel 10) and submit it again."
	for _, c := range []struct{ jsv, alterable, change, release string }{
		{"none", "", "To change it: qalter -l gpu=2 10", "To release it: qrls 10"},
		{"/jsv", "h l_hard", "To change it: qalter -l gpu=2 10", "To release it: qrls 10"},
		{"/jsv", "h w", "does not let qalter change that, so " + again, "To release it: qrls 10"},
		{"/jsv", "", "does not let qalter change that, so " + again, "refuses qrls. To release it, " + again},
		{"", "", "To change it, " + again, "To release it: qrls 10"},
	} {
		scheduler := qstat.Scheduler{JSV: c.jsv, Alterable: strings.Fields(c.alterable)}
		e := line{gpus: "4", scheduler: scheduler}.explainer(t)
		e.addSuggestion(e.withValue(e.GPUs(), "2"))
		e.adviseAltering("release it", "-h", "qrls")
		if page := e.reply.paragraph(); !strings.Contains(page, c.change) || !strings.Contains(page, c.release) {
			t.Errorf("with %q allowing %q:\n%s", c.jsv, c.alterable, page)
		}
	}
	e := line{gpus: "4", scheduler: qstat.Scheduler{JSV: "none"}}.explainer(t)
	e.job.rows = append(e.job.rows, qstat.Row{Host: "a"})
	if e.addSuggestion(e.withValue(e.GPUs(), "2")); !strings.Contains(e.reply.Resubmit, "qdel 10 -t") {
		t.Errorf("an array's running tasks are put at risk: %+v", e.reply)
	}
	from := qstat.Submission{
		Items: testcluster.Items("gpu=1"), Queues: []string{"a.q"}, Environment: "smp", FewestSlots: 8,
	}
	to := qstat.Submission{Items: from.Items, Environment: "smp", FewestSlots: 4}
	if got := spellOptions(changesOf(from, to)); got != "-q '*' -pe smp 4" {
		t.Error(got)
	}
}

func TestOwnersTakeTurnsToBeLookedInto(t *testing.T) {
	var groups [][]job
	for owner := range 40 {
		for range 30 {
			submission := qstat.Submission{Number: len(groups), Owner: fmt.Sprint(owner)}
			groups = append(groups, []job{{Submission: submission}})
		}
	}
	chosen, rest := chooseGroups(groups)
	ofLast := slices.IndexFunc(chosen, func(g []job) bool { return g[0].Owner == "39" })
	if len(chosen) != mostRequests || len(chosen)+len(rest) != len(groups) || len(chosen)-ofLast != mostRequests/40 {
		t.Errorf("%d are chosen and %d left; the last owner's begin at %d", len(chosen), len(rest), ofLast)
	}
}

func TestASurveyIsGroupedByCause(t *testing.T) {
	report := Report{Answers: []Answer{
		{Job: 1, Owner: "bob", Verdict: NotNow, Cause: fit.OnHold, Reason: "Held.", Advice: "Release it."},
		{Job: 2, Owner: "bob", Verdict: NotNow, Cause: fit.CardsTaken, Reason: "Taken.", Alike: []int{5}},
		{Job: 3, Owner: "alice", Verdict: NotNow, Cause: fit.CardsTaken, Reason: "Taken too."},
		{Job: 4, Owner: "alice", Verdict: Never, Cause: fit.TooLarge, Reason: "Large."},
	}}
	report.groupByCause()
	const want = `Can never start (too large): 1 job of alice
  alice: Large.

Waiting (cards taken): 3 jobs of alice, bob
  bob: Taken.
    The same goes for job 5.
  alice: Taken too.

Waiting (hold): 1 job of bob
  bob: Held.
    Release it.
`
	if got := report.String(); got != want || report.Answers[0].Job != 4 || len(report.Answers) != 4 {
		t.Errorf("got:\n%s", got)
	}
}
