package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// victim ends its first run with the command in its arguments, once it is told to. A later run succeeds.
const victim = `#!/bin/bash
	echo "run $RESTARTED on $(hostname) has $SGE_GPU"
	[ $RESTARTED = 0 ] && [ ! -e die.$JOB_ID ] || exit 0
	trap 'exit 1' USR1 USR2
	until [ -e die.$JOB_ID ]; do sleep 0.1; done
	"$@"
`

// breakerScript breaks its card in each run.
const breakerScript = `echo "4,$(($(wc -l </dev/kmsg) + 1)),1,-;NVRM: Xid (PCI:0000:1$SGE_GPU:00): 79, pid=1" >>/dev/kmsg; exit 1`

const (
	requeued    = "and is requeued to run again from its start"
	notRunAgain = "and is not run again: "
)

// cardOfVictim waits for the job to start.
func cardOfVictim(host *testcell.Host, job string) int {
	host.Await("grep -q ^run out." + job)
	card, _ := strconv.Atoi(host.Run("awk '/^run/ { print $NF }' out." + job))
	return card
}

func TestJobThatACardKilled(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 14, 8)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Write("victim", victim)
	epilog := c.Write("site-epilog", "#!/bin/sh\necho site epilog\n")
	c.Master.Run(`qconf -sq all.q |
		sed 's/^qname .*/qname rerun.q/; s/^rerun .*/rerun TRUE/; s|^epilog .*|epilog ` + epilog + `|' >queue
		qconf -Aq queue`)
	cases := []struct {
		options, ending string
		xid, runs       int
		says            string
	}{
		{"-q all.q -r y", "false", 79, 2, requeued},
		{"-q rerun.q -t 3", "kill -ABRT 0", 48, 2, requeued + "\nsite epilog"},
		{"-q all.q", "false", 79, 1, notRunAgain + "it is not rerunnable"},
		{"-q rerun.q -r n", "false", 79, 1, notRunAgain + "it is not rerunnable"},
		{"-q all.q -r y", "true", 79, 1, "hardware XID 79"},
		{"-q all.q -r y", "false", 31, 1, "usually comes from the program"},
		{"-q all.q -r y -notify", "eval 'qdel $JOB_ID; sleep 99'", 79, 1, "hardware XID 79"},
		{"-q all.q -r y -l s_rt=12", "sleep 99", 79, 1, "hardware XID 79"},
		{"-q all.q -r y -ac gpusensor_reruns_1=3", "false", 79, 1, notRunAgain + "it has been rerun 3 times"},
	}
	var jobs []string
	for _, kind := range cases {
		jobs = append(jobs, submit(alice, "-l gpu=1,h=node01 "+kind.options+" victim "+kind.ending))
	}
	for i, job := range jobs {
		logXID(node, cardOfVictim(alice, job), cases[i].xid)
		alice.Run("touch die." + job)
	}

	c.Write("breaker", breakerScript)
	c.Nodes[1].Run("chmod 666 /dev/kmsg")
	breaker := submit(alice, "-r y -q all.q -l gpu=1,h=node02 breaker")

	for i, job := range jobs {
		output := finish(alice, job)
		wantText(t, output, cases[i].says)
		runs := strings.Count(output, " on node01 has ")
		if runs != cases[i].runs || strings.Count(output, requeued) != runs-1 {
			t.Errorf("%v ran %d times:\n%s", cases[i], runs, output)
		}
	}
	wantText(t, node.Run("grep '\"job\":"+jobs[0]+",' /var/log/gpusensor/usage.jsonl"), "raised hardware XID 79")
	alice.Await("gpusensor job " + jobs[2] + " | grep -q 'XID 79' && gpusensor job " + jobs[5] + " | grep -q 'XID 31'")
	ofFailedCard := chargedSeconds(t, alice, "--job "+jobs[2])
	ofFailedProgram := chargedSeconds(t, alice, "--job "+jobs[5])
	if ofFailedCard != 0 || ofFailedProgram == 0 {
		t.Errorf("a job is charged %v s where its card has failed, and %v s where its program has",
			ofFailedCard, ofFailedProgram)
	}
	output := finish(alice, breaker)
	wantEqual(t, strings.Count(output, requeued), 3)
	wantText(t, output, notRunAgain+"it has been rerun 3 times")
	wantNothingLeft(t, c)
}

// The hosts cannot see each other's spool, may not run qalter, and report so seldom that a job
// ends before its fault is known.
func TestJobThatACardKilledBetweenReports(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
	equip(c, "", []int{7, 1, 1})
	alice := c.Master.As("alice")
	c.Write("victim", victim)
	c.Write("tasks", `other=$(awk 'NR == 2 { print $1 }' $PE_HOSTFILE); echo "task on $other"
		qrsh -inherit -cwd $other $PWD/victim false`)
	c.Nodes[0].Run("for other in node02 node03; do mount -t tmpfs hidden $CELL/spool/$other; done")
	c.Master.Run("qconf -ds node01; " + editGlobal("load_report_time", "00:00:05"))

	c.Write("breaker", breakerScript)
	c.Nodes[0].Run("chmod 666 /dev/kmsg")
	breaker := submit(alice, "-r y -l gpu=1,h=node01 breaker")
	single := submit(alice, "-r y -l gpu=1,h=node01 -b y ./victim false")
	card := cardOfVictim(alice, single)
	parallel := submit(alice, "-r y -pe mpi 2 -masterq all.q@node01 -l gpu=1 tasks")
	alice.Await("grep -q ^run out." + parallel)
	bad, good := c.Nodes[1], c.Nodes[2]
	if strings.Contains(alice.Run("cat out."+parallel), "task on "+good.Name) {
		bad, good = good, bad
	}
	c.Nodes[0].GPUs.RaiseXID(int64(card), 48) // an event, which only the sensor gets
	logXID(bad, 0, 79)
	alice.Run(fmt.Sprintf("touch die.%s die.%s", single, parallel))

	wantText(t, finish(alice, single), "hardware XID 48", requeued, "run 1 on node01")
	wantText(t, finish(alice, breaker), requeued, notRunAgain+"it has been requeued before, and this host cannot count")
	output := finish(alice, parallel)
	wantText(t, output, "after a fault of its GPU on "+bad.Name+", "+requeued, "task on "+good.Name)
	wantEqual(t, strings.Count(output, "task on "), 2)
}

func TestJobThatACardKilledWhereTheMasterHasNone(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	alice := c.Master.As("alice")
	c.Master.Run(addQueue("gpu.q", "slots 1", "hostlist node02,node03") + "\nqconf -mattr queue slots 1 all.q")
	equip(c, "--count slots --queue gpu.q", []int{0, 1, 1})
	c.Master.Run("gpusensor setup; gpusensor setup --hosts node01 --queue all.q")
	c.Write("victim", victim)
	c.Write("tasks", `other=$(awk 'NR == 2 { print $1 }' $PE_HOSTFILE); echo "task on $other"
		qrsh -inherit -cwd $other $PWD/victim false`)
	request := "-masterq all.q@node01 -q gpu.q"
	if c.OCS {
		request = "-scope master -q all.q@node01 -scope slave -q gpu.q -scope global"
	}
	job := submit(alice, "-r y -pe mpi 2 "+request+" tasks")
	alice.Await("grep -q ^run out." + job)
	bad, good := c.Nodes[1], c.Nodes[2]
	if strings.Contains(alice.Run("cat out."+job), "task on "+good.Name) {
		bad, good = good, bad
	}
	logXID(bad, 0, 79)
	alice.Run("touch die." + job)
	wantText(t, finish(alice, job), "after a fault of its GPU on "+bad.Name+", "+requeued, "task on "+good.Name)
}
