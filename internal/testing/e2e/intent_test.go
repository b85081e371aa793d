package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// outcomeOf runs setup or uninstall with --json.
func outcomeOf(t *testing.T, host *testcell.Host, command string, wantStatus int) (outcome setup.Outcome) {
	t.Helper()
	output, status := host.Try(command + " --json 2>said")
	if status != wantStatus {
		t.Fatalf("%s exits with %d:\n%s", command, status, host.Run("cat said"))
	}
	must(t, json.Unmarshal([]byte(output), &outcome))
	return outcome
}

func TestExportSetsUpTheSameCluster(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 3, addQueue("gpu.q"))
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	wantFailure(t, c.Master, "gpusensor setup --export", 1, "this cluster is not set up")
	wantEqual(t, outcomeOf(t, c.Master, "gpusensor setup --check", 2).Changed, true)
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	c.Master.Run(`gpusensor setup --sensor-only --quota=false; gpusensor setup --queue gpu.q --hosts node01 --by-model
		gpusensor setup --queue gpu.q --hosts node02 --share node02:3; gpusensor setup --export >setup.yaml`)
	wantEqual(t, c.Master.Run("cat setup.yaml"), "version: 1\npath: "+c.Dir+`/bin/gpusensor
cover:
  - hooks: none
  - hosts: [node01, node02]
    queues: [gpu.q]
count: [gpu]
by_model: [node01]
share: {node02: [3]}
copy_queues: [gpu.q]
quota: false`)
	complete := c.Master.Run(wholeConfiguration)
	wantEqual(t, outcomeOf(t, c.Master, "gpusensor setup --from setup.yaml --check", 0).Changed, false)
	wantEqual(t, outcomeOf(t, c.Master, "gpusensor uninstall --all", 0).Changed, true)
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
	wantEqual(t, outcomeOf(t, c.Master, "cat setup.yaml | gpusensor setup --from /dev/stdin", 0).Changed, true)
	wantEqual(t, c.Master.Run(wholeConfiguration), complete)
	c.Master.Run("gpusensor setup --export | cmp - setup.yaml")

	// This changes only what later runs do.
	const withDevices = "gpusensor setup --queue gpu.q --hosts node01 --devices 8"
	wantEqual(t, outcomeOf(t, c.Master, withDevices+" --check", 2).Steps[0].Changes[0].Address,
		"intent"+c.Master.Run("echo $SGE_ROOT/default/common/gpusensor.intent"))
	wantEqual(t, outcomeOf(t, c.Master, withDevices, 0).Changed, true)
	wantEqual(t, outcomeOf(t, c.Master, withDevices+" --check", 0).Changed, false)
	wantText(t, c.Master.Run("gpusensor setup --export"), "devices: 8")

	c.Master.Run("qconf -dattr exechost complex_values gpu node03")
	steps := outcomeOf(t, c.Master, "gpusensor setup --from setup.yaml --check", 2).Steps
	wantEqual(t, fmt.Sprint(steps[0].Changes), "[{host/node03/gpu  4}]")
	// The remedy does not switch on hooks that the site has left out.
	c.Master.Run(awaitFinding(t, c.Master, "none on node03"))
	wantEqual(t, c.Master.Run(wholeConfiguration), complete)
}

func TestExportOfARolloutInStages(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 3, "true")
	for _, node := range c.Nodes[:2] {
		fit(node, testdriver.H100, testdriver.T4)
	}
	c.Master.Run(`gpusensor setup --observe
		gpusensor setup --hosts node01,node02
		gpusensor setup --hosts node01 --by-model
		gpusensor setup --export >setup.yaml`)
	wantText(t, c.Master.Run("cat setup.yaml"), "- hooks: observe", "by_model: [node01]")
	wantEqual(t, fmt.Sprint(outcomeOf(t, c.Master, "gpusensor setup --from setup.yaml --check", 0).Steps), "[]")
	wantFailure(t, c.Master, "gpusensor setup --from setup.yaml --hosts node03", 2, "setup.yaml has a cover")

	// Its queue's own hooks only observe.
	c.Master.Run("qconf -dconf node02")
	c.Master.Run(awaitFinding(t, c.Master, "the task wrapper is missing or changed on node02"))
	wantText(t, c.Master.Run("qconf -sconf node02; gpusensor setup --from setup.yaml --check"), "shepherd_cmd")

	c.Master.Run("echo damaged >$SGE_ROOT/default/common/gpusensor.intent")
	wantText(t, awaitFinding(t, c.Master, "gpusensor.intent"), "remove it")
	wantText(t, c.Master.Run("gpusensor uninstall"), "gpusensor.intent")
}

func TestSetupRemembersThePathThatItWasGiven(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "cp -a $CELL/bin hosts")
	c.Master.Run("gpusensor setup --path $PWD/hosts/gpusensor --devices 9")
	wantText(t, c.Master.Run("gpusensor setup"), "Nothing to change")
	wantText(t, c.Master.Run("gpusensor setup --export"), "path: "+c.Dir+"/work/hosts/gpusensor", "devices: 9")

	c.Master.Run("rm $SGE_ROOT/default/common/gpusensor.intent") // which earlier releases did not store
	for range 2 {
		wantText(t, c.Master.Run("gpusensor setup"), "Nothing to change")
	}
}

func TestChangeWhileSetupAsks(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--sensor-only", 2)
	answerAfter := func(edit string) string {
		return `qconf -mattr exechost complex_values gpu=5 node01; : >asked
			(until grep -q 'Go ahead' asked; do sleep 0.1; done; ` + edit + ` >/dev/null 2>&1; echo y) |
			script -qefc 'gpusensor setup --sensor-only --force' asked`
	}
	// The plan's words are the same for what somebody has just set.
	wantFailure(t, c.Master, answerAfter("qconf -mattr exechost complex_values gpu=1 node01"), 1,
		"the cluster changed while waiting")
	wantText(t, c.Master.Run("qconf -se node01"), "gpu=1")
	wantText(t, c.Master.Run(answerAfter("qconf -mattr exechost complex_values slots=3 node01")), "done: set gpu=2")
}

// A running execd does not notice its first configuration of its own.
func TestSetupThatStopsBeforeExecdIsTold(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--sensor-only", 2)
	wantFailure(t, c.Master, failingQconf(`[ $1 = -Mconf ]`)+"gpusensor setup --policy=false", 1,
		"done: set shepherd_cmd")
	wantText(t, c.Master.Run("gpusensor setup"), "what an interrupted run has set")
	wantEqual(t, runJob(c.Master.As("alice"), "probe"), noGPUs)
	wantSettled(t, c)
}
