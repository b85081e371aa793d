package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/testing/testcell"
)

// hasTree says that the cells may be Open Cluster Scheduler's, which only a running one can tell.
var hasTree = os.Getenv("GRID_ENGINE_TREE") != ""

func needOCS(t *testing.T, has bool) {
	if !has {
		t.Skip("needs Open Cluster Scheduler in GRID_ENGINE_TREE")
	}
}

// ocsCell is gpuCell with a consumable that only Open Cluster Scheduler can define.
func ocsCell(t *testing.T, consumable string, cards ...int) *testcell.Cell {
	needOCS(t, hasTree)
	c := testcell.Start(t, program, len(cards))
	needOCS(t, c.OCS)
	c.Master.Run(addComplexes(consumable))
	equip(c, "", cards)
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

	// A drained id is replaced by the last one, and not by the card that the site keeps back.
	setIDs("3(1-3)")
	wantText(t, c.Master.Run("gpusensor doctor; gpusensor setup --force"), "Nothing to change")
	node.Run("gpusensor drain 1")
	awaitUsable(c, 2)
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=3 open=0ctl")
	node.Run("gpusensor resume 1")

	c.Master.Run("qconf -ah node01")
	runRemedies(t, c,
		remedyCase{check: "rsmap-without-ids", damage: setValues("node01", "gpu=4")},
		remedyCase{check: "stored-model-wrong", damage: setValues("node01", "cuda.cc=12")},
		remedyCase{check: "own-capacity-wrong", damage: setValues("node01", "gpu=5(0-4)"),
			edit: "s/gpu=5(0-4)/gpu=4(0-3)/"})
	wantText(t, c.Master.Run("SGE_SINGLE_LINE=1 qconf -se node01"), "gpu=4(0-3)")
	wantNothingLeft(t, c)
}

// node01 has H100s as cards 0 and 1, and T4s as 2 and 3.
func TestRSMAPForEachModel(t *testing.T) {
	t.Parallel()
	needOCS(t, hasTree)
	for name, habit := range map[string]struct{ big, small, values, flags string }{
		"the host's indices":    {"gpu_h100", "gpu_t4", "gpu_h100=2(0 1),gpu_t4=2(2 3)", ""},
		"each model's own":      {"gpu_h100", "gpu_t4", "gpu_h100=2(0 1),gpu_t4=2(0 1)", "--count gpu_h100,gpu_t4"},
		"names that say little": {"big", "small", "big=2(a b),small=2(c d)", "--count big=h100,small=t4"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			define := func(name string) string { return name + " " + name + " RSMAP <= YES HOST NONE 0" }
			c, _ := mixedSiteCell(t, 1, "")
			needOCS(t, c.OCS)
			c.Master.Run(addComplexes(define(habit.big), define(habit.small)) + setValues("node01", habit.values))
			before := c.Master.Run(wholeConfiguration)
			alice := c.Master.As("alice")
			c.Master.Run("gpusensor setup " + habit.flags + "; gpusensor doctor")

			first, given := hold(alice, "-l "+habit.small+"=1")
			wantText(t, given, "visible=0 host=2 ")
			wantEqual(t, cardsOf(alice, "-l "+habit.small+"=1"), "3")
			wantEqual(t, cardsOf(alice, "-pe smp 4 -l "+habit.big+"=2"), "0,1")
			output := runJob(alice, "-l "+habit.big+"=1,"+habit.small+"=1 probe")
			wantText(t, output, "gets GPUs of different models", "visible=0,1 host=0,3 ")
			finish(alice, first)

			// A drained card is replaced only by one of its model.
			c.Nodes[0].Run("gpusensor drain 2")
			wantEqual(t, cardsOf(alice, "-l "+habit.small+"=1"), "3")
			wantNothingLeft(t, c)
			c.Master.Run("gpusensor uninstall --all")
			wantEqual(t, c.Master.Run(wholeConfiguration), before)
		})
	}
}

func TestScopedRequests(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu INT <= YES YES 0 0", 4, 4)
	alice := c.Master.As("alice")
	writePolicy(t, c, "version: 1\npolicy: {gpus_per: slot, queues: {all.q: {max_slots: 8}}}")
	c.Master.Run("gpusensor setup --policy")
	wantText(t, accepted(alice, "-pe mpi 2 -masterq all.q@node01"),
		"master_hard_queue_list: all.q@node01\n", "slave_hard_queue_list: all.q\n")
	wantText(t, accepted(alice, "-pe mpi 2 -scope slave -q all.q@node01"),
		"master_hard_queue_list: all.q\n", "slave_hard_queue_list: all.q@node01\n")

	c.Write("tasks", "qrsh -inherit -cwd node02 $PWD/probe; . ./holder")
	job := submit(alice, "-pe mpi 2 -scope master -q all.q@node01 -l gpu=1 -scope slave -l gpu=2 tasks")
	alice.Await("[ $(grep -c visible out." + job + ") = 2 ]")
	c.Master.Run("gpusensor setup --policy=false")
	hopeless := submit(alice, "-h -pe mpi 2 -scope master -l gpu=9 probe")
	var cluster status.Cluster
	must(t, json.Unmarshal([]byte(alice.Run("gpusensor status --cluster --json")), &cluster))
	wantEqual(t, fmt.Sprint(cluster.Hosts[0].InUse, cluster.Hosts[1].InUse, cluster.WaitingJobs), "3 2 1")
	awaitFinding(t, c.Master, "that no host has: "+hopeless)
	wantEqual(t, finish(alice, job), "visible=0,1 host=0,1 open=23ctl\nvisible=0,1,2 host=0,1,2 open=123ctl")
}

func TestPolicyCountsTheCardsOfEveryHost(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu INT <= YES HOST 0 0", 4, 4)
	writePolicy(t, c, "version: 1\npolicy: {queues: {all.q: {max_gpus: 4}}}")
	c.Master.Run("gpusensor setup --policy")
	wantFailure(t, c.Master.As("alice"), "qsub -pe mpi 16 -l gpu=4 probe", 1, "at most 4 GPUs")
	wantText(t, accepted(c.Master.As("alice"), "-pe smp 16 -l gpu=4"), "gpu=4")
}

func TestQuotaSeesOnlyOneHostsCardsOfAJobThatIsToStart(t *testing.T) {
	t.Parallel()
	c := newWhyCell(t, ocsCell(t, "gpu gpu INT <= YES HOST 0 0", 4, 4))
	c.Master.Run(addEnvironment("each", "1") + quotaOfOneRule("cards", "users alice to gpu=3") +
		"qconf -aattr queue pe_list each all.q")
	c.occupy(c.alice, "-l gpu=1")
	c.wantWhy("-pe each 2 -l gpu=4", "can never start", "asks for 4 GPUs on each host", "allows 3")
	c.occupy(c.alice, "-pe each 2 -l gpu=2")
	wantText(t, c.Master.Run("qquota -u alice"), "gpu=5/3")
}
