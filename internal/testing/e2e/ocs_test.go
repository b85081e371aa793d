package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/testing/testcell"
)

// ocsCell is gpuCell with a consumable that only Open Cluster Scheduler can define.
func ocsCell(t *testing.T, consumable string, cards ...int) *testcell.Cell {
	const needs = "needs Open Cluster Scheduler in GRID_ENGINE_TREE"
	if os.Getenv("GRID_ENGINE_TREE") == "" {
		t.Skip(needs)
	}
	c := testcell.Start(t, program, len(cards))
	if !c.OCS {
		t.Skip(needs)
	}
	c.Master.Run(addComplexes(consumable))
	equip(c, "--queue all.q --parallel", cards)
	return c
}

func TestRSMAP(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu RSMAP <= YES YES NONE 0", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	setIDs := func(value string) { c.Master.Run("qconf -mattr exechost complex_values 'gpu=" + value + "' node01") }

	setIDs("4(0 0 1 1)")
	c.Master.Run("gpusensor doctor; qconf -dh node01")
	var jobs []string
	for _, want := range []string{"host=0 open=3ctl", "host=0 open=3ctl", "host=1 open=2ctl", "host=1 open=2ctl"} {
		job, given := hold(alice, "-l gpu=1")
		wantEqual(t, given, "visible=0 "+want)
		jobs = append(jobs, job)
	}
	wantText(t, node.Run("gpusensor status"), "GPU 0: shared with job "+jobs[1])
	for _, job := range jobs {
		finish(alice, job)
	}
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), "visible=0 host=0 open=3ctl")

	// A drained id is replaced, but not by the card that the site keeps back.
	setIDs("3(1-3)")
	wantText(t, c.Master.Run("gpusensor doctor; gpusensor setup --force"), "Nothing to change")
	node.Run("gpusensor drain 1")
	awaitLoad(c, "2")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=2 open=1ctl")
	node.Run("gpusensor resume 1")

	for damage, problem := range map[string]string{"4": "has no ids on node01", "4(0-3),cuda.cc=12": "does not match the hardware on node01"} {
		setIDs(damage)
		c.Master.Run(awaitFinding(t, c.Master, problem))
		c.Master.Await("gpusensor doctor")
		wantText(t, c.Master.Run("SGE_SINGLE_LINE=1 qconf -se node01"), "gpu=4(0-3)")
	}
	wantNothingLeft(t, c)
}

func TestScopedRequests(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu INT <= YES YES 0 0", 4, 4)
	alice := c.Master.As("alice")
	writePolicy(t, c, "version: 1\npolicy: {gpus_per: slot, queues: {all.q: {max_slots: 8}}}")
	c.Master.Run("gpusensor setup --policy")
	wantText(t, accepted(alice, "-pe mpi 2 -masterq all.q@node01"), "master_hard_queue_list: all.q@node01\n", "slave_hard_queue_list: all.q\n")
	wantText(t, accepted(alice, "-pe mpi 2 -scope slave -q all.q@node01"), "master_hard_queue_list: all.q\n", "slave_hard_queue_list: all.q@node01\n")

	c.Write("tasks", "qrsh -inherit -cwd node02 $PWD/probe; . ./holder")
	job := submit(alice, "-pe mpi 2 -scope master -q all.q@node01 -l gpu=1 -scope slave -l gpu=2 tasks")
	alice.Await("[ $(grep -c visible out." + job + ") = 2 ]")
	hopeless := submit(alice, "-h -pe mpi 2 -scope master -l gpu=9 probe")
	var cluster status.Cluster
	must(t, json.Unmarshal([]byte(alice.Run("gpusensor status --cluster --json")), &cluster))
	wantEqual(t, fmt.Sprint(cluster.Hosts[0].InUse, cluster.Hosts[1].InUse, cluster.WaitingJobs), "3 2 1")
	awaitFinding(t, c.Master, "that no host has: "+hopeless)
	wantEqual(t, finish(alice, job), "visible=0,1 host=0,1 open=23ctl\nvisible=0,1,2 host=0,1,2 open=123ctl")
}
