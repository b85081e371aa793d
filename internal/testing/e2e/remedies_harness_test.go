package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/testing/remedy"
	"gpusensor/internal/testing/testcell"
)

// remedyCase breaks a cell so that one of doctor's checks finds something, and the remedy that
// doctor prints is then carried out. The cases of one cell build on each other.
type remedyCase struct {
	check string
	// saying is a part of the message, where the check has other findings that stay.
	saying string
	// damage is a script. Without it or fit, the case goes on from what the last remedy has left.
	damage string
	// fit changes the cards.
	fit func(nodes []*testcell.Host)
	// run has the commands that stand among words. Without it, the command is what follows the last colon.
	run []string
	// fill has pairs of a word in capitals and what the administrator puts in its place.
	fill []string
	// edit is a sed script that stands for the administrator, where the command opens an editor.
	edit string
	// before and after are scripts that do what the words around the command say.
	before, after string
	// words are those of a remedy that has no command. The scripts and mend do what they say.
	words string
	mend  func(nodes []*testcell.Host)
	// onMaster has it all run on the head node, in place of the first node.
	onMaster bool
	// staying are the names of the other problems that the cell has after the remedy.
	staying []string
}

// commandIn returns the case's commands as a finding prints them.
func (c remedyCase) commandIn(t *testing.T, printed string) string {
	t.Helper()
	if c.words != "" {
		wantText(t, printed, c.words)
		return ""
	}
	if c.run == nil {
		return printed[strings.LastIndex(": "+printed, ": "):]
	}
	for _, command := range c.run {
		// No further flag may follow.
		if !regexp.MustCompile(regexp.QuoteMeta(command) + `($|[,;:]| [^-])`).MatchString(printed) {
			t.Fatalf("%q is not a whole command in %q", command, printed)
		}
	}
	return strings.Join(c.run, "; ")
}

// checksWithoutDamage returns those of the first cases, as far as they go on from what is left to them.
func checksWithoutDamage(cases []remedyCase) (checks []string) {
	for _, c := range cases {
		if c.damage != "" || c.fit != nil {
			break
		}
		checks = append(checks, c.check)
	}
	return checks
}

// runRemedies also sees that a remedy leaves no other problem, unless its case names that or the next
// are for it, and that the test runs just what package remedy lists for it.
func runRemedies(t *testing.T, c *testcell.Cell, cases ...remedyCase) {
	t.Helper()
	var ran, listed []string
	for i, one := range cases {
		node := c.Nodes[0]
		if one.onMaster {
			node = c.Master
		}
		node.Run(one.damage)
		if one.fit != nil {
			one.fit(c.Nodes)
		}
		isIt := func(f doctor.Finding) bool { return f.Name == one.check && strings.Contains(f.Message, one.saying) }
		found := awaitDoctor(t, node, one.check, isIt)
		printed := strings.TrimSuffix(found.Message+": "+found.Remedy, ": ")
		if kinds := remedy.NotRun(one.check, printed); len(kinds) > 0 {
			t.Errorf("no test is listed to run %q of %s: %s", kinds, one.check, printed)
		}
		command := one.commandIn(t, printed)
		t.Logf("%s: %s: %s", one.check, found.Message, cmp.Or(command, one.words))
		kinds := remedy.Kinds(command)
		if one.words != "" {
			kinds = []string{remedy.ByHand}
		}
		for _, kind := range kinds {
			ran = append(ran, fmt.Sprintln(t.Name(), one.check, kind))
		}
		// qconf takes a file for unchanged unless its time differs.
		editor := c.Write("editor", "#!/bin/sh\nsed -i '"+one.edit+"' \"$1\"; touch -d tomorrow \"$1\"\n")
		filled := strings.NewReplacer(one.fill...).Replace(command)
		script := []string{"export EDITOR=" + editor, one.before, filled, one.after}
		// Son of Grid Engine's qmod -cj exits with 1 when it has worked.
		if output, status := node.Try(strings.Join(script, "\n")); status != 0 {
			wantText(t, output, "cleared error state of job")
		}
		if one.mend != nil {
			one.mend(c.Nodes)
		}
		mayStay := slices.Concat(one.staying, checksWithoutDamage(cases[i+1:]))
		awaitMended(t, node, one.staying, func(f doctor.Finding) bool {
			return isIt(f) || f.Severity == doctor.Problem && !slices.Contains(mayStay, f.Name)
		})
	}
	for _, run := range remedy.Listed() {
		if run.Test == t.Name() && slices.ContainsFunc(cases, func(c remedyCase) bool { return c.check == run.Check }) {
			listed = append(listed, fmt.Sprintln(run.Test, run.Check, run.Kind))
		}
	}
	if ran = slices.Compact(slices.Sorted(slices.Values(ran))); !slices.Equal(ran, listed) {
		t.Errorf("remedy/run.txt should have, for these checks:\n%s", strings.Join(ran, ""))
	}
}

func TestEachTestThatIsListedForARemedyExists(t *testing.T) {
	files, _ := filepath.Glob("*_test.go")
	var source []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		source = append(source, content...)
	}
	for _, run := range remedy.Listed() {
		_, rest, _ := strings.Cut(string(source), "\nfunc "+run.Test+"(")
		if body, _, _ := strings.Cut(rest, "\n}\n"); !strings.Contains(body, "runRemedies(") {
			t.Errorf("%s runs no remedy", run.Test)
		} else if !strings.Contains(string(source), `check: "`+run.Check+`"`) {
			t.Errorf("%s has no case", run.Check)
		}
	}
}

// awaitMended waits until doctor has no finding that must go, and one with each name that stays.
func awaitMended(t *testing.T, host *testcell.Host, staying []string, mustGo func(doctor.Finding) bool) {
	t.Helper()
	var left []doctor.Finding
	var lacking []string
	defer func() {
		if len(left)+len(lacking) > 0 {
			t.Logf("not gone: %+v; not staying: %q", left, lacking)
		}
	}()
	testcell.Eventually(t, "the remedy has worked", func() bool {
		findings := findingsOn(t, host)
		names := list.Map(findings, func(f doctor.Finding) string { return f.Name })
		left = list.Where(findings, mustGo)
		lacking = list.Where(staying, func(name string) bool { return !slices.Contains(names, name) })
		return len(left)+len(lacking) == 0
	})
}
