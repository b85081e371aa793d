package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// installersWeights gives the scheduler those of a fresh Grid Engine; a test cell has the built-in ones.
var installersWeights = editScheduler("weight_priority", "1") + editScheduler("weight_ticket", "0.01") +
	editScheduler("weight_urgency", "0.1") + editScheduler("weight_waiting_time", "0")

// placingCell has four H100s in each of node01 and node02, and two T4s in node03.
func placingCell(t *testing.T) *testcell.Cell {
	c := testcell.Start(t, program, 3)
	c.Nodes[2].GPUs.Fill(2, testdriver.T4)
	// With Grid Engine's own adjustment, each job that starts makes its host look busier than the others.
	c.Master.Run(`qconf -ssconf | sed 's/^job_load_adjustments.*/job_load_adjustments np_load_avg=50/' >s
		qconf -Msconf s`)
	c.Master.Run(installersWeights)
	equip(c, "", []int{4, 4})
	return c
}

func TestJobsFillSmallCardsFirstAndLargeJobsDoNotStarve(t *testing.T) {
	t.Parallel()
	c := placingCell(t)
	alice := c.Master.As("alice")
	c.Write("task", "until [ -e stop.$JOB_ID -o -e stop.$JOB_ID.$SGE_TASK_ID ]; do sleep 0.2; done\n")
	awaitHosts := func(job, want string) {
		t.Helper()
		hosts := `qstat -s r | awk '$1 == ` + job + ` { sub(/.*@/, "", $8); print $8 }' | sort | xargs`
		alice.Await(fmt.Sprintf("[ $(%s | wc -w) = %d ]", hosts, len(strings.Fields(want))))
		wantEqual(t, alice.Run(hosts), want)
	}
	burst := submit(alice, "-t 1-5 -l gpu=1 task")
	awaitHosts(burst, "node01 node01 node01 node03 node03")
	whole := submit(alice, "-l gpu=4 task")
	awaitHosts(whole, "node02")

	// Only node01 is of use to the next large job, which has no h_rt. A short job may fill its free card.
	large := submit(alice, "-l gpu=4,h=node01 probe")
	alice.Run("sleep 2")                              // a job that starts in the same second as the running ones is taken to end with them
	later := submit(alice, "-pe smp 4 -l gpu=1 task") // which Grid Engine would put first, for its slots
	wantText(t, runJob(alice, "-l gpu=1,h_rt=600 probe"), "visible=0")
	wantEqual(t, jobState(c, later), "qw")
	alice.Run("touch stop." + burst)
	wantText(t, finish(alice, large), "visible=0,1,2,3")
	awaitHosts(later, "node03")

	// A job that needs a large card is served before an earlier one that would take any.
	filler := submit(alice, "-t 1-5 -l gpu=1 task")
	awaitHosts(filler, "node01 node01 node01 node01 node03")
	anyCard, only80G := submit(alice, "-l gpu=1 task"), submit(alice, "-l gpu=1,cuda.mem=80G task")
	wantNoText(t, alice.Run("gpusensor why "+only80G), "urgency")
	wantNoText(t, alice.Run("qstat -j "+anyCard), "cuda.urgency")
	alice.Await("gpusensor why " + anyCard + " | grep -q '1 job ahead of it'")
	alice.Run("touch stop." + filler + ".5")
	awaitHosts(only80G, "node01")
	wantEqual(t, jobState(c, anyCard), "qw")

	// A job keeps its place when its owner does as why says.
	alice.Run("qdel " + anyCard + " " + whole)
	forT4s := submit(alice, "-l gpu=2,cuda.model='*t4*' task")
	alice.Await("gpusensor why " + forT4s + " | grep -q 'qalter -l .*cuda.urgency=63'")
}

func TestAnOrderThatWasAskedForOutweighsWaitingAndCards(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Master.Run(installersWeights)
	equip(c, "", []int{4})
	c.Master.Run("qmod -d all.q")
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	awaitOrder := func(jobs ...string) {
		t.Helper()
		c.Master.Await(`[ "$(qstat -u '*' -s p | awk 'NR > 2 { print $1 }' | xargs)" = '` + strings.Join(jobs, " ") + "' ]")
	}
	lowered := submit(alice, "-p -1 -l gpu=4 probe")
	oldest := submit(alice, "probe")
	c.Master.Run("sleep 2")
	small, large, ofBob := submit(alice, "-l gpu=1 probe"), submit(alice, "-l gpu=4 probe"), submit(bob, "probe")
	awaitOrder(large, oldest, small, ofBob, lowered)
	c.Master.Run("qconf -suser bob | sed 's/^oticket.*/oticket 10/' >user; qconf -Muser user")
	awaitOrder(ofBob, large, oldest, small, lowered)
	c.Master.Run("qalter -ot 5000 " + small)
	awaitOrder(small, ofBob, large, oldest, lowered)

	// A 0 that is put back stays, even if setup was killed just after it had raised that.
	c.Master.Run(`record=$SGE_ROOT/default/common/gpusensor.record
		jq '.state.pending = [{kind: "scheduler", object: "global", entry: "weight_waiting_time"}]' $record >killed
		cat killed >$record; gpusensor setup` + "\n" + editScheduler("weight_waiting_time", "0") + "gpusensor setup")
	wantText(t, c.Master.Run("qconf -ssconf | tr -s ' '"), "weight_waiting_time 0.000000")
}

func TestWhyTellsOfTheJobsThatGoFirst(t *testing.T) {
	t.Parallel()
	c := placingCell(t)
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	c.Master.Run("qmod -d all.q@node02")
	hold(bob, "-l gpu=1,cuda.mem=80G,h_rt=3600")
	four := submit(alice, "-l gpu=4,h_rt=600 probe")
	alice.Await("gpusensor why " + four + " | grep -q 'Enough should be free'")
	wantText(t, alice.Run("gpusensor why "+four), "A new job for several or for large cards could still go first")
	later, _ := hold(bob, "-l gpu=1,cuda.mem=80G,h_rt=7200")
	said := alice.Run("gpusensor why " + four)
	wantText(t, said, "overtaken: job "+later,
		"no time can be given: later jobs for several or for large cards go first")
	wantNoText(t, said, "-R y")
}

func TestJobForCardsOnAnyHostsGetsOneModel(t *testing.T) {
	t.Parallel()
	c := placingCell(t)
	c.Write("hosts", `cut -d" " -f1 $PE_HOSTFILE | sort | xargs`)
	alice := c.Master.As("alice")
	holder, _ := hold(alice, "-l gpu=4,h=node02")
	alike := submit(alice, "-pe gpus 4 -l gpu=2 hosts")
	alice.Run("qalter -R n " + alike)
	wantEqual(t, runJob(alice, "-pe gpus 4 -l gpu=2,cuda.model='*' hosts"), "node01 node03")
	finish(alice, holder)
	wantEqual(t, finish(alice, alike), "node01 node02")

	writePolicy(t, c, "version: 1\npolicy: {queues: {all.q: {models: [Tesla_T4]}}}")
	c.Master.Run("gpusensor setup --policy")
	wantFailure(t, alice, "qsub -pe gpus 4 -l cuda.model='*h100*' -b y true", 1, "all.q", "Tesla_T4")
}

func TestJobOnSeveralHostsWaitsForOneModel(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	c.Nodes[2].GPUs.Fill(1, testdriver.T4)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0") + addEnvironment("each", "1") +
		"qconf -aattr queue pe_list each all.q")
	equip(c, "", []int{1, 1})
	alice := c.Master.As("alice")
	holder := submit(alice, "-l gpu=1,h=node02 holder")
	alice.Await("grep -q visible out." + holder)
	c.Write("hosts", `cut -d" " -f1 $PE_HOSTFILE | sort | xargs`)
	alike := submit(alice, "-pe each 2 -l gpu=1 hosts")
	alice.Run("qalter -R n " + alike)
	wantEqual(t, runJob(alice, "-pe each 2 -l gpu=1,cuda.model='*' hosts"), "node01 node03")
	finish(alice, holder)
	wantEqual(t, finish(alice, alike), "node01 node02")

	// A change in the common directory has the JSV read the cluster again.
	c.Master.Run("qmod -d all.q@node02; touch $SGE_ROOT/default/common/changed")
	wantEqual(t, runJob(alice, "-pe each 2 -l gpu=1 hosts"), "node01 node03")
}
