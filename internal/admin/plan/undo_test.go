package plan

import (
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
)

// undoFirstPlan takes a run's first steps, lets an administrator make the edits, and takes the steps back.
func (c *cell) undoFirstPlan(in Intent, edits ...string) Plan {
	c.t.Helper()
	before := c.read()
	first, err := c.plan(goalOf(in))
	c.must(err)
	first.Steps = slices.DeleteFunc(first.Steps, func(step Step) bool { return step.Stage == AfterSiteFile })
	c.take(first, allSteps)
	after := c.set(edits...).read()
	undo := Diff(after, WantUndone(first.Steps, before, after))
	c.take(undo, allSteps)
	after = c.read()
	for _, left := range Diff(after, WantUndone(first.Steps, before, after)).Steps {
		c.t.Errorf("still to do: %s", left.Summary)
	}
	return undo
}

func TestFirstStepsAreUndone(t *testing.T) {
	c := newCell(t, fourH100, fourH100).set("configuration/a/load_sensor=/own")
	lines := c.lines()
	c.undoFirstPlan(Intent{Cover: coverOf("hosts=a,b")})
	c.wantLines(lines)
}

func TestUndoingKeepsWhatWasEditedDuringTheWait(t *testing.T) {
	c := newCell(t, fourH100)
	c.undoFirstPlan(Intent{}, "configuration/global/load_sensor="+program+",/new")
	c.wantLines(newCell(t, fourH100).set("configuration/global/load_sensor=/new").lines())

	c = newCell(t, fourH100)
	c.undoFirstPlan(Intent{Cover: coverOf("hosts=a")}, "configuration/a/xterm=/x")
	c.wantLines(newCell(t, fourH100).set("configuration/a/xterm=/x").lines())

	c = newCell(t, fourH100).set("configuration/global/load_sensor="+program, gpuCount)
	c.undoFirstPlan(Intent{Path: "/opt/gpusensor"},
		"configuration/global/load_sensor=/new,/opt/gpusensor", "host/a/gpu=3")
	kept := []string{"configuration/global/load_sensor=/new," + program, "host/a/gpu=3"}
	if missing := without(kept, c.lines()); missing != nil {
		t.Errorf("lacks %q", missing)
	}
}

func TestUndoingNamesTheComplexesThatStay(t *testing.T) {
	undo := newCell(t, fourH100).set("configuration/global/load_sensor=" + program).undoFirstPlan(Intent{})
	if len(undo.Notes) != 1 || !strings.Contains(undo.Notes[0], "gpu") {
		t.Errorf("the notes are %q", undo.Notes)
	}
}

// Load values outlast their sensor by an interval or two, as after an uninstall.
func TestLeftOverReportsDoNotVouchForThePath(t *testing.T) {
	for cover, want := range map[string][]string{"hosts=a": {"a"}, "observe": {"a"}, "none": nil} {
		state := newCell(t, fourH100).read()
		state.Hosts[0].Load = cluster.ParseAssignments("load_avg=0," + fourH100)
		wanted, err := Want(goalOf(Intent{Path: "/not/there/gpusensor", Cover: coverOf(cover)}), state)
		if got, moved := wanted.FormerReports(); !slices.Equal(got, want) || moved != nil || err != nil {
			t.Errorf("%s: waits for %q, %v", cover, got, err)
		}
	}
}

func TestExportKeepsEachHostsCopiesWithTheirQueue(t *testing.T) {
	c := newCell(t, fourH100, fourH100)
	c.Queues = append(c.Queues, c.Queues[0].With("qname", "gpu.q").With("hostlist", "a"))
	c.setup(Intent{}, allSteps)
	c.setup(Intent{Share: map[string][]int{"a": {3}}, CopyQueues: []string{"gpu.q"}}, allSteps)
	c.setup(Intent{Share: map[string][]int{"b": {3}}}, allSteps)
	state := c.read()
	exported, _ := state.Intent()
	p, err := c.plan(goalOf(exported))
	c.must(err)
	for _, step := range p.Steps {
		t.Errorf("its own export would %s", step.Summary)
	}
}

func TestTakingAPlanLeavesItsStateAlone(t *testing.T) {
	c := newCell(t, fourH100)
	state := c.read()
	wanted, err := Want(goalOf(Intent{}), state)
	c.must(err)
	c.take(Diff(state, wanted), allSteps)
	if state.Record.added(Address{Kind: ComplexKind, Object: "gpu"}) {
		t.Error("the state's record has changed")
	}
}

func TestTheProgramStaysWhereItHasWorked(t *testing.T) {
	const there, own = "/shared/gpusensor", "/home/gpusensor"
	for _, c := range []struct{ name, load, values, stored, given, want string }{
		{name: "it reports", load: "load_avg=0," + fourH100, want: there},
		{name: "its host is down", values: "gpu=4", want: there},
		{name: "it is silent", load: "load_avg=0", values: "gpu=4", want: own},
		{name: "another is stored", load: "load_avg=0," + fourH100, stored: program, want: program},
		{name: "another is given", load: "load_avg=0," + fourH100, stored: there, given: program, want: program},
	} {
		state := newCell(t, fourH100).set("configuration/global/load_sensor=" + there).read()
		state.Hosts[0].Load = cluster.ParseAssignments(c.load)
		state.Hosts[0].Values = cluster.ParseAssignments(c.values)
		state.asked = &storedIntent{Path: c.stored}
		if got := state.Recalled(Options{Path: c.given, OwnPath: own}).Path; got != c.want {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}
