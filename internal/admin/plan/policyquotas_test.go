package plan

import (
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/config"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/yamlfile"
)

// setupWithPolicy runs setup with a policy in flow style, which is that of the server JSV.
func (c *cell) setupWithPolicy(section string) error {
	file, err := yamlfile.Parse("c.yaml", []byte("version: 1\npolicy: {"+section+"}"))
	c.must(err)
	goal := goalOf(Intent{})
	goal.Rules, err = policy.Read(config.Config{Consumable: "gpu", File: file})
	c.must(err)
	goal.Policy = goal.Rules
	for range 4 {
		p, err := c.plan(goal)
		if err != nil || p.Changes == nil {
			return err
		}
		c.take(p, allSteps)
		goal.Progress = goal.After(p.Wanted)
	}
	c.t.Fatal("the plans do not come to an end")
	return nil
}

func (c *cell) wantLinesWith(part string, want ...string) {
	c.t.Helper()
	got := slices.DeleteFunc(c.lines(), func(line string) bool { return !strings.Contains(line, part) })
	if !slices.Equal(got, want) {
		c.t.Errorf("has %q\nwant %q", got, want)
	}
}

func TestQuotasFollowThePolicy(t *testing.T) {
	c := newCell(t, fourH100).set("complex/h_rss=h_rss h_rss MEMORY <= YES NO 0 0")
	c.Projects = []string{"vision"}
	before := c.lines()
	c.must(c.setupWithPolicy("tiers: [{name: long}], " +
		"gpus_at_once: {users: {other: 2, alice: 4}, projects: {vision: 3}, tiers: {long: 1}}"))
	all := []string{
		"quota/gpusensor_projects=projects vision to gpus_held=3,gpu=3",
		"quota/gpusensor_tiers=to gpus_held.long=1",
		"quota/gpusensor_users=users alice to gpus_held=4,gpu=4; users {*} to gpus_held=2,gpu=2",
	}
	c.wantLinesWith("quota/gpusensor_", all...)
	c.wantLinesWith("host/global/gpus", "host/global/gpus_held.long=1000000", "host/global/gpus_held=1000000")

	if taken := c.setup(Intent{}, allSteps); taken != 0 {
		t.Errorf("a run that does not know the policy took %d steps", taken)
	}
	c.wantLinesWith("quota/gpusensor_", all...)

	err := c.setupWithPolicy("gpus_at_once: {projects: {speech: 3}}")
	if err == nil || !strings.Contains(err.Error(), "speech") {
		t.Errorf("for a project that does not exist: %v", err)
	}
	c.must(c.setupWithPolicy("mode: warn, gpus_at_once: {users: {other: 2}}"))
	c.wantLinesWith("quota/gpusensor_")
	c.must(c.setupWithPolicy("gpus_at_once: {users: {other: 1}}"))
	c.wantLinesWith("quota/gpusensor_", "quota/gpusensor_users=users {*} to gpus_held=1,gpu=1")

	c.uninstall(Removal{}, allSteps)
	c.wantLinesWith("quota/")
	c.uninstall(Removal{All: true}, allSteps)
	c.wantLines(before)
	if taken := c.uninstall(Removal{All: true}, allSteps); taken != 0 {
		t.Errorf("a second uninstall took %d steps", taken)
	}
}

func TestASitesQuotaWithThePolicysNameStays(t *testing.T) {
	c := newCell(t, fourH100).set("complex/h_rss=h_rss h_rss MEMORY <= YES NO 0 0",
		"quota/gpusensor_users={\nname gpusensor_users\nenabled TRUE\nlimit to slots=1\n}\n")
	if err := c.setupWithPolicy("gpus_at_once: {users: {other: 2}}"); err == nil {
		t.Error("setup took the name")
	}
	c.must(c.setupWithPolicy(""))
	c.uninstall(Removal{All: true}, allSteps)
	c.wantLinesWith("quota/", "quota/gpusensor_users=to slots=1")
}

func TestStoredCUDAVersionFollowsTheDriver(t *testing.T) {
	const withDriver = fourH100 + ",cuda.version=12040"
	c := newCell(t, withDriver, withDriver, withDriver, noCards).set("host/b/cuda.version=12000")
	const stored, sitesOwn = "/cuda.version=1", "host/b/cuda.version=12000"
	c.setup(Intent{}, allSteps)
	c.wantLinesWith(stored, "host/a/cuda.version=12040", sitesOwn, "host/c/cuda.version=12040")
	c.reports["a"], c.reports["c"] = fourH100+",cuda.version=13000", noCards
	c.setup(Intent{}, allSteps)
	c.wantLinesWith(stored, "host/a/cuda.version=13000", sitesOwn)
	c.reports["a"] = fourH100 + ",cuda.version=11080"
	c.setup(Intent{}, allSteps)
	c.wantLinesWith(stored, "host/a/cuda.version=11080", sitesOwn)
	c.uninstall(Removal{}, allSteps)
	c.wantLinesWith(stored, sitesOwn)
}
