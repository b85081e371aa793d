package plan

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
)

const (
	launcher   = "root@/usr/bin/gpusensor-hook"
	gpuCount   = "complex/gpu=gpu gpu INT <= YES JOB 0 0"
	rsmapCount = "complex/gpu=gpu gpu RSMAP <= YES HOST 0 0"
)

// sites are clusters with what is asked for there, and some values that they then have and lack.
var sites = map[string]struct {
	reports, values []string
	intent          Intent
	has, lacks      []string
}{
	"plain": {
		reports: []string{fourH100, noCards},
		has: []string{
			gpuCount, "host/a/gpu=4", "host/a/cuda.mem=80G", "configuration/global/load_sensor=" + program,
			"configuration/a/shepherd_cmd=" + program, "quota/gpusensor=name usable hosts {a} to gpu=$cuda.usable",
		},
		lacks: []string{"configuration/b", "host/b/gpu"},
	},
	"sensor only": {
		reports: []string{fourH100}, intent: Intent{Cover: coverOf("none")},
		has: []string{"host/a/gpu=4"}, lacks: []string{"configuration/a", "quota"},
	},
	"one host beside the site's sensors": {
		reports: []string{fourH100, fourH100}, values: []string{"configuration/global/load_sensor=/site"},
		intent: Intent{Cover: coverOf("hosts=b")},
		has:    []string{"configuration/global/load_sensor=/site", "configuration/b/load_sensor=" + program + ",/site"},
		lacks:  []string{"host/a/gpu"},
	},
	"own configuration and shepherd": {
		reports: []string{fourH100}, values: []string{"configuration/a/load_sensor=/own",
			"configuration/a/shepherd_cmd=/shepherd"},
		has: []string{"configuration/a/load_sensor=/own," + program, "configuration/a/shepherd_cmd=" + program},
	},
	"one queue with its own prolog": {
		reports: []string{fourH100}, values: []string{"queue/all.q/prolog=/site"},
		intent: Intent{Cover: coverOf("queues=all.q")},
		has: []string{
			"queue/all.q/prolog=" + launcher + " prolog --with /site", "queue/all.q/epilog=" + launcher + " epilog",
			"configuration/a/shepherd_cmd=" + program + "-shepherd",
		},
	},
	"observing": {
		reports: []string{fourH100, noCards}, intent: Intent{Cover: coverOf("observe")},
		has:   []string{"queue/all.q/prolog=NONE,[a=" + launcher + " prolog --observe]"},
		lacks: []string{"configuration/a", "quota"},
	},
	"own count": {
		reports: []string{fourH100, fourH100}, values: []string{"complex/ngpus=ngpus ngpus INT <= YES YES 0 0",
			"host/a/ngpus=3"},
		has: []string{"host/a/ngpus=3", "host/b/ngpus=4"}, lacks: []string{"complex/gpu="},
	},
	"by model": {
		reports: []string{mixed, fourH100}, values: []string{"queue/all.q/complex_values=tmp=1G"},
		intent: Intent{ByModel: &ByModel{On: true}},
		has: []string{
			"queue/all.q/complex_values=tmp=1G,[a=tmp=1G,gpu=2,cuda.model=H100,cuda.mem=80G,cuda.cc=9.0,cuda.prefer.2=1]",
			"queue/all.t4.q/hostlist=a",
			"queue/all.t4.q/complex_values=NONE,[a=tmp=1G,gpu=1,cuda.model=Tesla_T4,cuda.mem=16G,cuda.cc=7.5," +
				"cuda.prefer.1=1,cuda.prefer.2=1]",
			"host/a/slots=16",
		},
		lacks: []string{"host/a/cuda.model", "host/b/slots"},
	},
	"shares": {
		reports: []string{fourH100},
		values:  []string{gpuCount, "host/a/gpu=4"},
		intent:  Intent{Share: map[string][]int{"a": {3}}},
		has:     []string{"host/a/gpu=3", "queue/all.share3.q/complex_values=NONE,[a=gpu=0,gpu_mem=81000M]"},
	},
	"by model, with MIG on one": {
		reports: []string{"cuda.count=3,cuda.healthy=3,cuda.mig=1,cuda.model=mixed,cuda.mem=16G,cuda.cc=7.5,cuda.profiles=v1/1g.10gb:n7," +
			"cuda.cards=v1/H100:n1:s81920:a81000:c90/H100:n1:s81920:a81000:c90:m1/Tesla_T4:n1:s16384:a15000:c75" + sound},
		intent: Intent{ByModel: &ByModel{On: true}},
		has: []string{
			"host/a/mig.1g.10gb=7", "queue/all.q/complex_values=NONE,[a=gpu=1,cuda.model=H100,cuda.mem=80G,cuda.cc=9.0]",
			"queue/all.t4.q/complex_values=NONE,[a=gpu=1,cuda.model=Tesla_T4,cuda.mem=16G,cuda.cc=7.5,mig.1g.10gb=0,cuda.prefer.1=1]",
		},
	},
	"MIG": {reports: []string{withMIG}, has: []string{"host/a/gpu=1", "host/a/mig.1g.10gb=7"}},
}

func TestSetupGivesWhatIsAskedAndUninstallTakesItBack(t *testing.T) {
	for name, s := range sites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCell(t, s.reports...).set(s.values...)
			before := c.lines()
			c.setup(s.intent, allSteps)
			if missing := without(s.has, c.lines()); missing != nil {
				t.Errorf("lacks %q, and has %q", missing, without(c.lines(), before))
			}
			for _, start := range s.lacks {
				found := list.Where(c.lines(), func(line string) bool { return strings.HasPrefix(line, start) })
				if found != nil {
					t.Errorf("has %q", found)
				}
			}
			if again := c.setup(s.intent, allSteps); again != 0 {
				t.Errorf("a second run takes %d steps", again)
			}
			c.uninstall(Removal{All: true}, allSteps)
			c.wantLines(before)
		})
	}
}

func TestRunsThatAreKilledAfterAnyStep(t *testing.T) {
	for name, s := range sites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCell(t, s.reports...).set(s.values...)
			before := c.lines()
			steps := c.setup(s.intent, allSteps)
			complete := c.lines()
			for killedAfter := 1; killedAfter < steps; killedAfter++ {
				c.uninstall(Removal{All: true}, killedAfter)
				c.uninstall(Removal{All: true}, allSteps)
				c.wantLines(before)

				c.setup(s.intent, killedAfter)
				c.uninstall(Removal{All: true}, allSteps)
				c.wantLines(before)

				c.setup(s.intent, killedAfter)
				c.setup(s.intent, allSteps)
				c.wantLines(complete)
			}
		})
	}
}

func TestSetupAfterAnUninstallThatKeepsTheCounts(t *testing.T) {
	for name, s := range sites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCell(t, s.reports...).set(s.values...)
			c.setup(s.intent, allSteps)
			complete := c.lines()
			c.uninstall(Removal{}, allSteps)
			left := list.Where(c.lines(), func(line string) bool { return strings.Contains(line, program) })
			if left != nil {
				t.Errorf("uninstall leaves %q", left)
			}
			c.setup(s.intent, allSteps)
			c.wantLines(complete)
		})
	}
}

func TestUninstallKeepsWhatWasEditedSince(t *testing.T) {
	c := newCell(t, fourH100).set(gpuCount)
	c.setup(Intent{Cover: coverOf("queues=all.q")}, allSteps)
	c.set("configuration/global/load_sensor=/new,"+program, "queue/all.q/prolog="+launcher+" prolog --with /new")
	c.set("configuration/a/xterm=/x", "host/a/gpu=2")
	c.uninstall(Removal{All: true}, allSteps)
	edited := newCell(t, fourH100).set(gpuCount, "configuration/global/load_sensor=/new", "queue/all.q/prolog=/new")
	c.wantLines(edited.set("configuration/a/xterm=/x", "host/a/gpu=2").lines())
}

func TestOrderOfAPlan(t *testing.T) {
	kindsOf := func(p Plan) string {
		var kinds []string
		for _, step := range p.Steps {
			kinds = append(kinds, string(step.Changes[0].Kind))
		}
		return strings.Join(slices.Compact(kinds), " ")
	}
	c := newCell(t, mixed, fourH100).set("configuration/global/load_sensor=" + program)
	p, err := c.plan(goalOf(Intent{ByModel: &ByModel{On: true}}))
	const setupOrder = "site complex host script configuration host configuration notice host pe queue host queue quota scheduler"
	if got := kindsOf(p); got != setupOrder || err != nil {
		t.Errorf("setup: %s, %v", got, err)
	}
	c.take(p, allSteps)
	wanted, err := WantRemoved(Removal{All: true, Force: true}, c.read())
	const uninstallOrder = "scheduler quota queue pe host configuration notice host script host complex site"
	if got := kindsOf(Diff(c.read(), wanted)); got != uninstallOrder || err != nil {
		t.Errorf("uninstall: %s, %v", got, err)
	}
}

func TestGoalsThatCannotBeMet(t *testing.T) {
	shares := func(card int) Intent { return Intent{Share: map[string][]int{"a": {card}}} }
	for want, s := range map[string]struct {
		report string
		intent Intent
		values []string
	}{
		`there is no queue "gpu.q"`:        {fourH100, Intent{Cover: coverOf("queues=gpu.q")}, nil},
		"kept to their cards on a: broken": {strings.Replace(fourH100, "=ok", "=broken", 1), Intent{}, nil},
		"gpusensor-hook is missing on a": {strings.Replace(fourH100, "hook=1", "hook=0", 1),
			Intent{Cover: coverOf("observe")}, nil},
		"a has no GPU 4 to share":     {fourH100, shares(4), nil},
		"since it has MIG on":         {withMIG, shares(1), nil},
		"needs the complex gpu_mem":   {fourH100, shares(0), []string{"complex/gpu_mem=gpu_mem gm MEMORY <= YES NO 0 0"}},
		"needs the name all.share0.q": {fourH100, shares(0), []string{"queue/all.share0.q/slots=1"}},
		"needs the name gpusensor":    {fourH100, Intent{}, []string{"quota/gpusensor={\nname gpusensor\n}"}},
		"--by-model needs the cards":  {mixed, Intent{ByModel: &ByModel{On: true}}, []string{rsmapCount}},
	} {
		c := newCell(t, s.report).set("configuration/global/load_sensor=" + program).set(s.values...)
		_, err := c.plan(goalOf(s.intent))
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("got %v, want %s with a remedy", err, want)
		}
	}
}

func TestCopyInUseStays(t *testing.T) {
	c := newCell(t, fourH100)
	c.setup(Intent{Share: map[string][]int{"a": {3}}}, allSteps)
	c.jobs = []qstat.Row{{Number: 7, Queue: "all.share3.q", Host: "a"}}
	_, setupError := c.plan(goalOf(Intent{Share: map[string][]int{"a": {}}}))
	_, uninstallError := WantRemoved(Removal{}, c.read())
	for _, err := range []error{setupError, uninstallError} {
		if err == nil || !strings.Contains(err.Error(), "while job 7 runs in it") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRSMAPIdsAreNeverRewritten(t *testing.T) {
	goal := goalOf(Intent{})
	goal.Force = true
	for capacity, want := range map[string]string{
		"": "4(0 1 2 3)", "4": "4(0 1 2 3)", "4(0-3)": "", "3(1-3)": "", "4(0 0 1 1)": "", "5(0-4)": "",
	} {
		p, err := newCell(t, fourH100).set("configuration/global/load_sensor="+program,
			rsmapCount, "host/a/gpu="+capacity).plan(goal)
		got := p.Settings.valueOr(Address{HostKind, "a", "gpu"}, "")
		if got != want || (p.Notes != nil) != (capacity == "5(0-4)") || err != nil {
			t.Errorf("%q becomes %q, with the notes %q, %v", capacity, got, p.Notes, err)
		}
	}
}

func TestCostOfTheQuotaIsToldForManyHosts(t *testing.T) {
	for hosts, cautions := range map[int]int{49: 0, 50: 1} {
		s := site.New("gpu")
		for i := range hosts {
			s.QuotaHosts = append(s.QuotaHosts, fmt.Sprint("node", i))
		}
		settings, err := new(State).quotaSettings(s)
		p := Diff(State{}, Wanted{Settings: settings})
		if err != nil || len(p.Steps) != 1 || len(p.Steps[0].Cautions) != cautions {
			t.Errorf("%d hosts: %+v, %v", hosts, p.Steps, err)
		}
	}
}

func TestPlansThatReadAlikeCanDiffer(t *testing.T) {
	stepFor := func(lastHost string) Step {
		var settings Settings
		for host := range strings.FieldsSeq("a b c d e f g h i " + lastHost) {
			settings.set(Address{HostKind, host, "gpu"}, "4")
		}
		return Diff(State{}, Wanted{Settings: settings}).Steps[0]
	}
	shown, fresh := stepFor("y"), stepFor("z")
	if shown.Summary != fresh.Summary || shown.Equal(fresh) || !shown.Equal(stepFor("y")) {
		t.Errorf("%+v\n%+v", shown, fresh)
	}
}

func TestUninstallKeepsAnEditedModel(t *testing.T) {
	c := newCell(t, fourH100)
	c.setup(Intent{}, allSteps)
	c.set("host/a/cuda.model=mine").uninstall(Removal{}, allSteps)
	if values := c.Hosts[0].Values; values.Get("cuda.model") != "mine" || values.Get("cuda.mem") != "" {
		t.Errorf("got %v", values)
	}
}

func TestSitesShepherdOutlastsTheSiteFile(t *testing.T) {
	for _, own := range []string{"/site/shepherd", "none"} {
		c := newCell(t, fourH100).set("configuration/a/shepherd_cmd=" + own)
		c.setup(Intent{}, allSteps)
		want := c.read().Stored.Shepherds["a"]
		c.must(os.Remove(site.Path(c.dir)))
		c.setup(Intent{}, allSteps)
		if got := c.read().Stored.Shepherds["a"]; got != want || (got == "") != (own == "none") {
			t.Errorf("got %q after %q, for %s", got, want, own)
		}
	}
}

func TestQuotaIsReplacedInOneStep(t *testing.T) {
	s, state := site.New("gpu"), State{}
	s.QuotaHosts = []string{"a"}
	state.Quotas, s.QuotaHosts = QuotaSets(s)[:1], []string{"a", "b"}
	settings, err := state.quotaSettings(s)
	steps := Diff(state, Wanted{Settings: settings}).Steps
	if err != nil || len(steps) != 1 || steps[0].Changes[0].Before == "" || steps[0].Changes[0].After == "" {
		t.Errorf("got %+v, %v", steps, err)
	}
}
