package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// Son of Grid Engine gives the last two slots of node03 to other tasks, and then finds none for the
// master. Open Cluster Scheduler starts the job.
func TestWhyPromisesNoTimeToAMasterThatIsCrowdedOut(t *testing.T) {
	t.Parallel()
	c := everyKindOfUnit(t)
	holders := c.occupy(c.bob, "-l gpu_mem=60G,h_rt=1:0:0", "-q all.q@node03 -pe smp 6")
	id, output := c.wantWhy("-l gpu_mem=50G -pe mpi 12", "asks for a share of 50G")

	c.bob.Run("qdel " + holders[0])
	c.Master.Await("! qstat -j " + holders[0])
	if strings.Contains(output, "Enough should be free") {
		c.Master.Await("qstat -u alice -s r | grep -w " + id)
	} else {
		c.wantWhyOf(id, "the hosts that could take its master task have too few slots free")
	}
}

// A user may not read the allocation rule on a submit host of Son of Grid Engine.
func TestWhyFindsOutHowManySlotsEachHostMustHave(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0") +
		addEnvironment("ones", "1") + addEnvironment("twos", "2") +
		"qconf -aattr queue pe_list ones,twos all.q")
	equip(c, "--policy=false", []int{5, 2})
	w := newWhyCell(t, c)
	holders := w.occupy(w.bob, "-l gpu=4,h=node01,h_rt=1:0:0", "-l gpu=2,h=node02,h_rt=2:0:0")
	// The end of the first would leave room on one host, but each needs both.
	for _, request := range []string{"-pe ones 2", "-pe twos 4"} {
		id := submit(w.alice, request+" -l gpu=1 sleeper")
		wantEqual(t, fmt.Sprint(w.answers(w.alice, id)[0].ByJob), holders[1])
	}
}

// Son of Grid Engine gives both slots of node01 to the queue that comes first, which has no share.
func TestWhyDoesNotGiveUpAJobThatTheOrderOfQueuesStops(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Master.Run(addEnvironment("twos", "2") + "qconf -aattr queue pe_list twos all.q; " +
		editScheduler("queue_sort_method", "seqno"))
	equip(c, "--policy=false --share node01:1", []int{2, 1})
	w := newWhyCell(t, c)
	c.Master.Run("qconf -mattr queue seq_no 9 all.share1.q")
	if c.OCS {
		w.occupy(w.alice, "-pe twos 4 -l gpu_mem=1G")
		return
	}
	id, _ := w.wantWhy("-pe twos 4 -l gpu_mem=1G", "only some of a host's queues could take its master task")
	c.Master.Run("qconf -mattr queue seq_no 9 all.q; qconf -mattr queue seq_no 0 all.share1.q")
	c.Master.Await("qstat -u alice -s r | grep -w " + id)
}
