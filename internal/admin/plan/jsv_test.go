package plan

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/submit/policy"
)

// setUpWith is a whole run, which is remembered.
func (c *cell) setUpWith(in Intent) {
	c.t.Helper()
	goal := goalOf(in)
	if in.AsksForPolicy() {
		goal.Policy = &policy.Policy{MemoryComplex: "h_vmem"}
	}
	for range 3 {
		p, err := c.plan(goal)
		c.must(err)
		c.take(p, allSteps)
		goal.Progress = goal.After(p.Wanted)
	}
	state := c.read()
	c.change(state.Remember(in, true))
}

// wantJSV takes "url switches scripts...", with the common directory left out.
func (c *cell) wantJSV(want string) {
	c.t.Helper()
	scripts, _ := filepath.Glob(c.dir + "/*.jsv")
	command := string(cluster.Command(c.Global.Get("jsv_url")))
	got := strings.Join(append([]string{command, c.Global.Get("jsv_allowed_mod")}, scripts...), " ")
	if got = strings.NewReplacer(c.dir+"/", "", everySwitch, "every").Replace(got); got != want {
		c.t.Errorf("got %q, want %q", got, want)
	}
}

func jsvCell(t *testing.T, values ...string) *cell {
	return newCell(t, fourH100).set("complex/h_vmem=h_vmem h_vmem MEMORY <= YES NO 0 0").set(values...)
}

var withPolicy, withNoJSV = Intent{Policy: new(true)}, Intent{Policy: new(false)}

func TestTheJSVThroughAClustersLife(t *testing.T) {
	for url, want := range map[string][3]string{
		"none": {" h", "gpusensor.jsv every gpusensor.jsv", program + "-jsv h"},
		"script:bob@/site": {
			"script:bob@/site h",
			"script:bob@gpusensor.jsv h gpusensor.jsv",
			"script:bob@gpusensor.policy.jsv h gpusensor.policy.jsv",
		},
	} {
		c := jsvCell(t, "configuration/global/jsv_url="+url)
		before, sitesOwn, checks, enforcing := c.lines(), want[0], want[1], want[2]
		for _, run := range []struct {
			intent Intent
			want   string
		}{
			{Intent{Cover: coverOf("none")}, sitesOwn}, {Intent{Cover: coverOf("hosts=a")}, sitesOwn},
			{Intent{}, checks}, {Intent{Cover: coverOf("hosts=a")}, checks},
			{withPolicy, enforcing}, {Intent{}, enforcing},
			{withNoJSV, sitesOwn}, {Intent{}, sitesOwn}, {withPolicy, enforcing},
		} {
			c.setUpWith(run.intent)
			c.wantJSV(run.want)
		}
		c.uninstall(Removal{}, allSteps)
		c.wantJSV(sitesOwn)
		c.setUpWith(Intent{})
		c.wantJSV(checks)
		c.uninstall(Removal{All: true}, allSteps)
		c.wantLines(before)
	}
}

func TestWhatTheSiteChangesAboutTheJSVStays(t *testing.T) {
	c := jsvCell(t)
	c.setUpWith(Intent{})
	c.set("configuration/global/jsv_url=/site").setUpWith(Intent{})
	c.wantJSV("gpusensor.jsv h gpusensor.jsv")
	c.must(os.Remove(RecordPath(c.dir)))
	c.uninstall(Removal{}, allSteps)
	c.wantJSV("/site h")

	c = jsvCell(t)
	c.setUpWith(Intent{})
	c.set("configuration/global/jsv_allowed_mod=N").setUpWith(Intent{})
	c.wantJSV("gpusensor.jsv N gpusensor.jsv")
	c.uninstall(Removal{}, allSteps)
	c.wantJSV(" N")
}

func TestJSVURLNeverNamesAMissingScript(t *testing.T) {
	c := jsvCell(t, "configuration/global/jsv_url=/site")
	takeEachStep := func(p Plan, err error) {
		c.must(err)
		p.Record.Expect(p.Steps)
		c.must(p.Record.Save(c.dir))
		for _, step := range p.Steps {
			c.change(step.Changes)
			if url := cluster.Command(c.Global.Get("jsv_url")); url.Ours() && !url.ChainsJSV() {
				t.Errorf("%s is missing after: %s", url, step.Summary)
			}
		}
	}
	enforcing := goalOf(withPolicy)
	enforcing.Policy = &policy.Policy{MemoryComplex: "h_vmem"}
	for _, goal := range []Goal{goalOf(Intent{}), enforcing, goalOf(withNoJSV), goalOf(Intent{})} {
		takeEachStep(c.plan(goal))
	}
	wanted, err := WantRemoved(Removal{}, c.read())
	takeEachStep(Diff(c.read(), wanted), err)
	c.wantJSV("/site h")
}

func TestNoJSVWhereQmasterCouldNotRunTheScript(t *testing.T) {
	for _, node := range []HeadNode{
		{MayWrite: true}, {CommonMount: CommonMount{SharesWithQmaster: true}},
		{MayWrite: true, CommonMount: CommonMount{SharesWithQmaster: true, RunsNoScripts: true}},
	} {
		state := jsvCell(t).read()
		state.HeadNode = node
		wanted, err := Want(goalOf(Intent{}), state)
		if wanted.Settings.valueOr(jsvURL, "") != "" ||
			!strings.Contains(strings.Join(wanted.Notes, ""), "not checked") {
			t.Errorf("%+v: %q, %v", node, wanted.Notes, err)
		}
	}
}

func TestTheScriptDoesWithoutTheProgram(t *testing.T) {
	const job = "START\nPARAM CMDARG0 x\nBEGIN\nSTART\nQUIT\nPARAM N x\nBEGIN\n"
	const accepted = "STARTED\nRESULT STATE ACCEPT\n"
	for name, content := range map[string]string{
		"missing":  "",
		"empty":    "#!/bin/sh",
		"crashing": "#!/bin/sh\necho panic >&2; kill -9 $$",
		"hanging":  "#!/bin/sh\nsleep 600",
	} {
		dir := t.TempDir()
		write := func(name, content string) string {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
				t.Fatal(err)
			}
			return filepath.Join(dir, name)
		}
		if write("logger", "#!/bin/sh"); content != "" {
			write("gpusensor", content)
		}
		own := cluster.Command(write("site", "#!/bin/sh\ngrep -c ."))
		for own, want := range map[cluster.Command]string{"": accepted + accepted, own: "15\n"} {
			script := exec.Command("/bin/sh", "-c", checksScript(dir+"/gpusensor", own))
			script.Stdin, script.Env = strings.NewReader(job+job+"QUIT\n"), []string{"PATH=" + dir + ":/usr/bin:/bin"}
			if got, _ := script.CombinedOutput(); string(got) != want {
				t.Errorf("%s, with %q: %q", name, own, got)
			}
		}
	}
}
