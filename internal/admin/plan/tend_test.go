package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/sys/list"
)

// tendedCell is a cell that has had setup, with tend's memory.
type tendedCell struct {
	*cell
	memory TendMemory
	// later is added to the time.
	later time.Duration
}

func newTended(t *testing.T, reports ...string) *tendedCell {
	withholding := list.Map(reports, func(report string) string { return report + withholdsNone })
	c := &tendedCell{cell: newCell(t, withholding...)}
	c.setup(Intent{}, allSteps)
	c.change(new(c.read()).Remember(Intent{}, false))
	c.must(os.WriteFile(TendPath(c.dir), nil, 0o600))
	c.tend(allSteps)
	return c
}

const (
	withholdsNone = ",cuda.withholds=0"
	withholds     = ",cuda.withholds=1"
)

// tend plans and takes steps until none is left or it has taken so many. It returns the first plan.
func (c *tendedCell) tend(most int) (first Tended, taken int) {
	c.t.Helper()
	for round := range 5 {
		state := c.read()
		if state.Now = time.Now().Add(c.later); state.ReviseRecord() {
			c.must(state.Record.Save(c.dir))
		}
		t, err := Tend([]Goal{goalOf(Intent{})}, state, c.memory)
		if c.must(err); round == 0 {
			first = t
		}
		c.memory = t.Memory
		if taken += c.take(t.Plan, most-taken); t.Steps == nil || taken == most {
			return first, taken
		}
	}
	c.t.Fatal("the plans do not come to an end")
	return first, taken
}

func (c *tendedCell) addHost(name, report string) {
	c.Hosts, c.reports[name] = append(c.Hosts, cluster.Host{Name: name}), report+withholdsNone
	c.Access.Admin = append(c.Access.Admin, name)
	c.Queues[0] = c.Queues[0].With("hostlist", strings.Join(cluster.HostNames(c.Hosts), " "))
}

func (c *tendedCell) valueOf(address string) string {
	for _, line := range c.lines() {
		if value, found := strings.CutPrefix(line, address+"="); found {
			return value
		}
	}
	return ""
}

// want runs tend, and takes lines as in "host/a/gpu=4".
func (c *tendedCell) want(lines ...string) Tended {
	c.t.Helper()
	first, _ := c.tend(allSteps)
	for _, line := range lines {
		if address, want, _ := strings.Cut(line, "="); c.valueOf(address) != want {
			c.t.Errorf("%s is %q, want %q", address, c.valueOf(address), want)
		}
	}
	return first
}

func TestNewHostGetsItsCapacityOnlyAfterItsWrapper(t *testing.T) {
	c := newTended(t, fourH100)
	c.addHost("b", reportOf(2, "16G"))
	c.want("configuration/b/shepherd_cmd="+program, "host/b/gpu=")
	if first := c.want("host/b/gpu="); !slices.Contains(first.Busy, "b") {
		t.Errorf("busy: %v", first.Busy)
	}
	c.later = time.Minute
	c.want("host/b/gpu=2", "host/b/cuda.model=M16G", "host/b/cuda.prefer.1=1")
	if first := c.want(); first.Steps != nil || first.Busy != nil || c.setup(Intent{}, allSteps) != 0 {
		t.Errorf("tend or setup has more to do: %v", first.Steps)
	}
}

func TestNewHostGetsNoCapacityWithALateNotice(t *testing.T) {
	c := newTended(t, fourH100)
	c.addHost("b", fourH100)
	for c.valueOf("configuration/b/shepherd_cmd") == "" {
		c.tend(1)
	}
	record := c.read().Record
	record.Wrapped["b"], record.Noticed = time.Now().Add(-time.Hour), time.Time{}
	c.must(record.Save(c.dir))
	c.want("host/b/gpu=")
	c.later = time.Minute
	c.want("host/b/gpu=4")
}

func TestTendThatIsKilledIsCompletedByTheNext(t *testing.T) {
	run := func(most int) (lines []string, taken int) {
		c := newTended(t, fourH100, fourH100, fourH100)
		c.addHost("d", mixed)
		c.reports["a"] = withMIG + withholds
		c.reports["b"] = reportOf(8, "141G") + withholdsNone
		c.reports["c"] = fourH100 + withholds
		c.later = time.Minute
		_, taken = c.tend(most)
		if first := c.want(); first.Edited != nil {
			t.Errorf("after %d steps, its own changes are taken for edits: %v", most, first.Edited)
		}
		return slices.DeleteFunc(c.lines(), func(line string) bool { return strings.Contains(line, c.dir) }), taken
	}
	whole, steps := run(allSteps)
	for most := range steps {
		if lines, _ := run(most); !slices.Equal(lines, whole) {
			t.Errorf("after %d steps it has %q, and lacks %q", most, without(lines, whole), without(whole, lines))
		}
	}
}

func TestTendFollowsCardsButNotFailures(t *testing.T) {
	for name, c := range map[string]struct{ report, capacity, model string }{
		"more cards":     {reportOf(8, "80G"), "8", "M80G"},
		"other cards":    {reportOf(2, "141G"), "2", "M141G"},
		"a card is gone": {reportOf(3, "80G"), "4", "M80G"},
		"no driver":      {"cuda.count=0,cuda.healthy=0,cuda.error=9,cuda.confinement=ok", "4", "M80G"},
		"a card is lost": {"cuda.count=4,cuda.healthy=3,cuda.error=15,cuda.model=M1G,cuda.confinement=ok", "4", "M80G"},
		"no report":      {"", "4", "M80G"},
	} {
		t.Run(name, func(t *testing.T) {
			cell := newTended(t, reportOf(4, "80G"))
			cell.reports["a"] = c.report
			cell.want("host/a/gpu="+c.capacity, "host/a/cuda.model="+c.model, "configuration/a/shepherd_cmd="+program)
		})
	}
}

func TestTendUndoesNoEdit(t *testing.T) {
	for _, edit := range []string{
		"host/a/gpu=",
		"host/a/gpu=3",
		"host/a/cuda.model=mine",
		"configuration/a/shepherd_cmd=/own",
		"configuration/a/load_sensor=/own",
		"configuration/global/jsv_url=none",
		"scheduler/global/max_reservation=0",
		"host/global/cuda.urgency=",
	} {
		c := newTended(t, reportOf(4, "80G"), reportOf(4, "80G"))
		c.set(edit)
		c.reports["a"], c.reports["b"], c.later = reportOf(8, "141G"), reportOf(8, "80G"), time.Minute
		c.want(edit, "host/b/gpu=8")
		c.want(edit)
	}
}

func TestTendKeepsAnEarlierValueThatIsPutBack(t *testing.T) {
	c := newTended(t, reportOf(4, "80G"))
	c.reports["a"] = reportOf(8, "80G")
	c.want("host/a/gpu=8")
	c.set("host/a/gpu=4")
	c.want("host/a/gpu=4")
}

func TestTendEndsReservationsForANewCalendar(t *testing.T) {
	c := newTended(t, fourH100)
	c.set("queue/all.q/calendar=night")
	c.want("scheduler/global/max_reservation=0", "scheduler/global/default_duration=INFINITY")
	if c.want().Memory.ForCalendar == nil {
		t.Error("there is nothing to tell the administrator by")
	}
	c.set("queue/all.q/calendar=NONE")
	c.want("scheduler/global/max_reservation=32", "scheduler/global/default_duration=8760:00:00")
	c.set("scheduler/global/max_reservation=0")
	c.want("scheduler/global/max_reservation=0")
}

func TestHostThatWasRemovedIsNewWhenItComesBack(t *testing.T) {
	c := newTended(t, fourH100, fourH100)
	c.Hosts, c.later = c.Hosts[:1], time.Minute
	delete(c.Local, "b")
	c.want()
	c.addHost("b", fourH100)
	c.want("host/b/gpu=4", "configuration/b/shepherd_cmd="+program)
}

func TestTendStopsShortOfShrinkingManyHosts(t *testing.T) {
	c := newTended(t, slices.Repeat([]string{reportOf(4, "80G")}, 4)...)
	c.reports["a"] = withMIG
	c.reports["b"] = withMIG
	c.reports["c"] = reportOf(2, "16G")
	c.reports["d"] = reportOf(8, "80G")
	first := c.want("host/a/gpu=4", "host/a/mig.1g.10gb=", "host/c/gpu=4", "host/d/gpu=8")
	if !slices.Equal(first.Shrinking, []string{"a", "b", "c"}) || c.read().Stored.Layouts != nil {
		t.Errorf("shrinking: %v", first.Shrinking)
	}
	c.reports["c"] = reportOf(4, "80G")
	c.want("host/a/gpu=1", "host/b/mig.1g.10gb=7")
}

func TestHostThatCannotBeCoveredHoldsUpNoOther(t *testing.T) {
	c := newTended(t, fourH100)
	c.addHost("b", strings.Replace(fourH100, "confinement=ok", "confinement=no_cgroups", 1))
	c.addHost("c", fourH100)
	c.later = time.Minute
	first := c.want("host/b/gpu=", "configuration/b/shepherd_cmd=", "host/c/gpu=4")
	if len(first.Refused) != 1 || first.Refused["b"] == nil {
		t.Errorf("refused: %v", first.Refused)
	}
}

func TestQuotaIsKeptToTheHostsThatNeedIt(t *testing.T) {
	rule := func(hosts string) string {
		return "quota/gpusensor=name usable hosts {" + hosts + "} to gpu=$cuda.usable"
	}
	c := newTended(t, fourH100, fourH100, fourH100)
	c.want("quota/gpusensor=")
	c.reports["a"], c.reports["c"] = fourH100+withholds, fourH100 // which is too old to do without
	if taken := c.setup(Intent{}, allSteps); taken != 0 {
		t.Errorf("setup, and so doctor, differs from tend in %d steps", taken)
	}
	c.want(rule("a,c"))
	c.reports["a"], c.reports["b"], c.reports["c"] = "", "", fourH100+withholdsNone
	c.want(rule("a"))

	c.Quotas = nil
	if first := c.want("quota/gpusensor="); first.Edited != nil {
		t.Errorf("for a host that is down: %v", first.Edited)
	}
	c.reports["a"] = fourH100 + withholds
	c.want(rule("a"))
	c.Quotas = nil
	if first := c.want("quota/gpusensor="); len(first.Edited) != 1 {
		t.Errorf("a quota that somebody has removed: %v", first.Edited)
	}

	c.must(os.Chtimes(TendPath(c.dir), time.Time{}, time.Now().Add(-TendSilence)))
	c.reports["b"] = fourH100 + withholdsNone
	if c.setup(Intent{}, allSteps); "quota/gpusensor="+c.valueOf("quota/gpusensor") != rule("a,b,c") {
		t.Errorf("once tend has stopped, setup gives %s", c.valueOf("quota/gpusensor"))
	}
}

func TestTimerOrItsLineForCron(t *testing.T) {
	env := []string{"SGE_ROOT=/opt/100% sge", "SGE_CELL=default"}
	ours := Timer{Env: env}.service(program)
	for name, c := range map[string]struct {
		timer                 Timer
		isTended              bool
		installs, tellsOfCron bool
	}{
		"with systemd":           {timer: Timer{Units: "/u"}, installs: true},
		"installed":              {timer: Timer{Units: "/u", Service: ours}},
		"for another path":       {timer: Timer{Units: "/u", Service: Timer{Env: env}.service("/old")}, isTended: true, installs: true},
		"masked":                 {timer: Timer{Units: "/u", IsMasked: true}},
		"run from elsewhere":     {timer: Timer{Units: "/u"}, isTended: true},
		"another cell's":         {timer: Timer{Units: "/u", Service: Timer{Env: []string{"SGE_ROOT=/b"}}.service(program)}, tellsOfCron: true},
		"without systemd":        {tellsOfCron: true},
		"without it, and tended": {isTended: true},
	} {
		c.timer.Env = env
		v := view{goal: goalOf(Intent{}), notes: &notes{}}
		v.Timer, v.IsTended = &c.timer, c.isTended
		p := Diff(v.State, Wanted{Settings: v.timerSettings()})
		const line = `* * * * * root env 'SGE_ROOT=/opt/100\% sge' SGE_CELL=default /usr/bin/gpusensor tend >/dev/null 2>&1`
		if (p.Steps != nil) != c.installs || strings.HasSuffix(strings.Join(v.notes.all(), ""), line) != c.tellsOfCron {
			t.Errorf("%s: %v, %q", name, p.Steps, v.notes.all())
		}
	}
}

func TestNewHostGetsTheModelsAndSharesThatWereAskedFor(t *testing.T) {
	on, off := Intent{ByModel: &ByModel{On: true}}, Intent{ByModel: &ByModel{}}
	ofGroup := func(group string) Intent { return Intent{ByModel: &ByModel{true, []string{group}}} }
	share := func(group string, cards ...int) Intent { return Intent{Share: map[string][]int{group: cards}} }
	for name, c := range map[string]struct {
		runs           []Intent
		copies, export string
	}{
		"nothing":                 {nil, "", ""},
		"all hosts":               {[]Intent{on, {}}, "all.t4.q", "by_model: true"},
		"taken back":              {[]Intent{on, off}, "", ""},
		"one host":                {[]Intent{{ByModel: on.ByModel, Cover: coverOf("hosts=a")}}, "", ""},
		"its group":               {[]Intent{ofGroup("@new")}, "all.t4.q", "by_model: ['@new']"},
		"another group":           {[]Intent{ofGroup("@gone")}, "", ""},
		"shares of its group":     {[]Intent{share("@new", 2)}, "all.share2.q", "share: {'@new': [2]}"},
		"shares that were ended":  {[]Intent{share("@new", 2), share("@new")}, "", ""},
		"a card that it lacks":    {[]Intent{share("@new", 2, 7)}, "all.share2.q", "share: {'@new': [2, 7], b: [2]}"},
		"an exception":            {[]Intent{share("@new", 2), share("b")}, "", "share: {'@new': [2], b: []}"},
		"shares of another group": {[]Intent{share("@gone", 2)}, "", ""},
	} {
		cell := newTended(t, fourH100)
		for _, run := range c.runs {
			cell.change(new(cell.read()).Remember(run, true))
		}
		cell.addHost("b", mixed+",cuda.2.uuid=GPU-2")
		cell.members = map[string][]string{"@new": {"b"}}
		cell.want("host/b/gpu=")
		cell.later = time.Minute
		cell.want()
		state := cell.read()
		if got := strings.Join(without(state.Stored.Layouts["b"].Queues(), []string{"all.q"}), " "); got != c.copies {
			t.Errorf("%s: the copies are %q, want %q", name, got, c.copies)
		}
		if in, _ := state.Intent(); in.HandsOutParts() != (c.export != "") || !strings.Contains(in.YAML(), c.export) {
			t.Errorf("%s: exported as\n%s", name, in.YAML())
		}
		if cell.valueOf("host/b/gpu") == "" || cell.setup(Intent{}, allSteps) != 0 {
			t.Errorf("%s: the host is not set up", name)
		}
	}
}

func TestHostThatJoinsAGroupLaterGetsItsShares(t *testing.T) {
	c := newTended(t, fourH100, fourH100)
	c.change(new(c.read()).Remember(Intent{Share: map[string][]int{"@shared": {3}}}, true))
	c.want("host/b/gpu=4")
	c.members = map[string][]string{"@shared": {"b"}}
	c.want("host/a/gpu=4", "host/b/gpu=3", "queue/all.share3.q/hostlist=b")
}

func TestNewMixedHostInTwoQueuesIsSetUp(t *testing.T) {
	for first, copies := range map[string]int{mixed: 2, fourH100: 0} {
		c := newTended(t, first)
		byModel := Intent{ByModel: &ByModel{On: true}}
		c.setup(byModel, allSteps)
		c.change(new(c.read()).Remember(byModel, true))
		c.memory = TendMemory{}
		c.addHost("b", mixed)
		c.Queues, c.later = append(c.Queues, c.Queues[0].With("qname", "a.q").With("hostlist", "b")), time.Minute
		refused := c.want("host/b/gpu=3").Refused
		if len(refused) > 0 || len(c.read().Stored.Layouts["b"].Models) != copies {
			t.Errorf("refused %v; the layout is %v", refused, c.read().Stored.Layouts["b"])
		}
		if exported, _ := new(c.read()).Intent(); c.setup(exported, allSteps) != 0 {
			t.Errorf("its export changes the cluster:\n%s", exported.YAML())
		}
	}
}

func TestByModelOfAnEarlierReleaseHoldsForNewHosts(t *testing.T) {
	c := newCell(t, mixed)
	c.setup(Intent{ByModel: &ByModel{On: true}}, allSteps)
	c.change(new(c.read()).Remember(Intent{}, true))
	if !new(c.read()).remembersByModel("new") {
		t.Error("it is forgotten")
	}
}

func TestLastWordOnAHostsSharesHolds(t *testing.T) {
	c := newTended(t, fourH100)
	c.members = map[string][]string{"@shared": {"a", "b"}}
	say := func(cards ...int) {
		c.setup(Intent{Share: map[string][]int{"a": cards}}, allSteps)
		c.change(new(c.read()).Remember(Intent{Share: map[string][]int{"@shared": {3}, "a": cards}}, true))
		c.memory = TendMemory{}
	}
	say(3)
	say()
	c.want("host/a/gpu=4")
	say(3)
	c.addHost("b", fourH100)
	state := c.read()
	in, _ := state.Intent()
	if !strings.Contains(in.YAML(), "share: {'@shared': [3]}\n") || state.partsForNewHosts().Unshared != nil {
		t.Errorf("with a member that is still to be set up:\n%s", in.YAML())
	}
}
