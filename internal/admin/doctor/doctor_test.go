package doctor

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/testing/remedy"
	"gpusensor/qconf"
)

// summary returns a line for each finding.
func summary(report Report) (lines []string) {
	for _, f := range report.Findings {
		lines = append(lines, fmt.Sprint(f.Name, " ", f.Severity, " ", f.Hosts, " ", f.Remedy))
	}
	return lines
}

func wantFindings(t *testing.T, w *world, want ...string) {
	t.Helper()
	if difference := cmp.Diff(want, summary(w.report())); difference != "" {
		t.Errorf("-want +got:\n%s%s", difference, w.report().Text(false))
	}
}

func TestEveryProblemIsMendedInACell(t *testing.T) {
	unclaimed := maps.Clone(remedy.NeedHardware)
	for _, family := range families {
		for _, check := range family.checks {
			if check.severity != Problem {
				continue
			}
			isRun := slices.ContainsFunc(remedy.Listed(), func(run remedy.Run) bool { return run.Check == check.name })
			if isExcused := remedy.NeedHardware[check.name] != ""; isRun == isExcused {
				t.Errorf("%s needs either a case in e2e/remedies_test.go or a reason in remedy.NeedHardware", check.name)
			}
			delete(unclaimed, check.name)
		}
	}
	for name := range unclaimed {
		t.Errorf("no problem is called %s", name)
	}
}

// A check has a case in a cell or on values. Both demand that a cell runs each command that it prints.
func TestEveryCheckHasACase(t *testing.T) {
	var inCell []string
	for _, run := range remedy.Listed() {
		inCell = append(inCell, run.Check)
	}
	severities := map[string]Severity{}
	for _, family := range families {
		for _, check := range family.checks {
			hasCase := slices.ContainsFunc(cases[family.section], func(c checkCase) bool { return c.check == check.name })
			if !hasCase && !slices.Contains(inCell, check.name) {
				t.Errorf("%s of the section %q has no case", check.name, family.section)
			}
			other, isShared := severities[check.name]
			if isShared && (other != check.severity || !hasCase) {
				t.Errorf("the checks called %s need one severity, and each a case on values", check.name)
			}
			severities[check.name] = check.severity
		}
	}
	for _, name := range inCell {
		if severities[name] == "" {
			t.Errorf("no check is called %s", name)
		}
	}
}

func TestChecks(t *testing.T) {
	for section, ofSection := range cases {
		for _, c := range ofSection {
			t.Run(c.check, func(t *testing.T) {
				w := soundWorld(t)
				isIts := func(f Finding) bool { return f.Name == c.check && f.Section == section }
				c.damage(w)
				report := w.report()
				own := slices.DeleteFunc(slices.Clone(report.Findings), func(f Finding) bool { return !isIts(f) })
				shown := Report{Sections: []string{section}, Findings: own}.Text(false)
				if own == nil || !strings.Contains(shown, c.want) {
					t.Fatalf("want %q in:\n%s", c.want, report.Text(false))
				}
				for _, f := range report.Findings {
					if f.Remedy == "" && f.Severity == Problem || strings.Contains(f.Message, "%!") {
						t.Errorf("got %+v", f)
					}
					if f.Severity == Note && len(remedy.Kinds(f.Message)) > 0 {
						t.Errorf("the message has a command that belongs in the remedy: %+v", f)
					}
					if kinds := remedy.NotRun(f.Name, f.Message+"; "+f.Remedy); len(kinds) > 0 {
						t.Errorf("no test runs %q as %s prints it: add a case to e2e/remedies_test.go", kinds, f.Name)
					}
				}
				if c.mend == nil && own[0].Severity == Note {
					return
				}
				if c.mend(w); slices.ContainsFunc(w.report().Findings, isIts) {
					t.Errorf("after the remedy:\n%s", w.report().Text(false))
				}
			})
		}
	}
}

func TestNothingIsFoundAfterSetup(t *testing.T) {
	const open = "left-open note [node01] gpusensor setup"
	for name, c := range map[string]struct {
		cover plan.Cover
		want  []string
	}{
		"plain":         {},
		"--sensor-only": {plan.Cover{{Hooks: plan.NoHooks}}, []string{open}},
		"--queue":       {plan.Cover{{Queues: []string{"gpu.q"}}}, []string{open}},
		"--observe":     {plan.Cover{{Hooks: plan.Observe}}, []string{"observed note [] ", open}},
	} {
		t.Run(name, func(t *testing.T) {
			w := freshWorld(t)
			w.runSetup(plan.Intent{Cover: c.cover}, false)
			wantFindings(t, w, c.want...)
		})
	}
}

func TestAfterAnUpgrade(t *testing.T) {
	w := freshWorld(t)
	w.runSetup(plan.Intent{Cover: plan.Cover{{Hooks: plan.NoHooks}}}, false)
	isNew := func(row qconf.Complex) bool { return row.Name == "cuda.slow" }
	w.Complexes.Rows = slices.DeleteFunc(w.Complexes.Rows, isNew)
	w.setQueue("prolog", "root@"+program+" prolog")
	w.setQueue("epilog", "root@"+program+" epilog")
	const asBefore = " gpusensor setup --queue gpu.q"
	wantFindings(t, w, "complexes-missing problem []"+asBefore, "quota-wrong problem []"+asBefore,
		"wrapper-missing problem [node01]"+asBefore, "hooks-changed problem [node01]"+asBefore,
		"left-open note [node01] gpusensor setup")
	w.runSetup(plan.Intent{}, false)
	wantFindings(t, w)
}

func TestRemedyIsWhatSetupWouldDo(t *testing.T) {
	const split = "cuda.mig=4 cuda.cards=v1/Tesla_T4:n4:s16384:a15110:c75:m1 cuda.profiles=v1/1g.10gb:n7"
	const force = "gpusensor setup --force --hosts node01"
	for _, c := range []struct{ load, values, want string }{
		{split, "", "mig-changed problem [node01] gpusensor setup"},
		{split, "gpu=7", "mig-changed problem [node01] " + force},
		{"", "gpu=", "capacity-missing problem [node01] gpusensor setup"},
		{"", "gpu=5", "capacity-wrong problem [node01] " + force},
		{"", "gpu=5(0-4)", "own-capacity-wrong problem [node01] qconf -me node01"},
		{"", "cuda.cc=12", "stored-model-wrong problem [node01] gpusensor setup"},
	} {
		w := soundWorld(t)
		w.reports(c.load)
		w.setValues(c.values)
		if got := summary(w.report()); !slices.Contains(got, c.want) {
			t.Errorf("want %q, got %q", c.want, got)
		}
	}
}

func TestNothingElseIsConcludedFromAHostThatIsDown(t *testing.T) {
	w := soundWorld(t)
	w.Hosts[0].Load = nil
	wantFindings(t, w, "execd-down problem [node01] start sge_execd there")
}

func TestOneCauseIsToldOnce(t *testing.T) {
	w := soundWorld(t)
	w.Access = cluster.Access{}
	wantFindings(t, w, "qstat-denied problem [node01] qconf -as node01")
}

func TestOnlyNotesAreSilenced(t *testing.T) {
	w := soundWorld(t)
	w.card().Slow, w.Supplies[0].Instances[0].State = "power brake", "d"
	slow, closed := summary(w.report())[0], "queue-closed note [node01] "
	wantFindings(t, w, slow, closed)
	w.configure("doctor: {silence: [queue-closed]}")
	wantFindings(t, w, slow)
	w.configure("doctor: {silence: [cards-slow]}")
	const refused = "configuration-broken problem [] gpusensor doctor --json shows the names; a problem cannot be silenced"
	wantFindings(t, w, refused, slow, closed)
}

func TestJSON(t *testing.T) {
	w := soundWorld(t)
	w.Quotas, w.Supplies[0].Instances[0].State = nil, "d"
	report := w.report()
	report.Sections, report.Findings[0].Message = report.Sections[:1], "…"
	got, err := json.Marshal(report)
	w.must(err)
	const want = `{"version":1,"sections":["configuration"],"findings":[` +
		`{"name":"quota-wrong","severity":"problem","section":"capacities","hosts":[],` +
		`"message":"…","remedy":"gpusensor setup"},` +
		`{"name":"queue-closed","severity":"note","section":"queues and jobs","hosts":["node01"],` +
		`"message":"disabled or suspended: gpu.q@node01","remedy":""}]}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestAWrongCountInAModelsQueueIsToldOnce(t *testing.T) {
	for _, capacity := range []string{"gpu=1", "gpu=7"} {
		w := freshWorld(t)
		w.define("gpu gpu INT <= YES JOB 0 0")
		w.setQueue("complex_values", "gpu=4")
		w.reports(twoModels)
		w.runSetup(plan.Intent{ByModel: &plan.ByModel{On: true}}, false)
		w.setQueue("complex_values", capacity)
		got := strings.Join(summary(w.report()), "\n")
		if !strings.Contains(got, "queue-values-wrong") || strings.Contains(got, "own-capacity-wrong") ||
			strings.Contains(got, "cards-kept-back") {
			t.Errorf("%s: got\n%s", capacity, got)
		}
	}
}
