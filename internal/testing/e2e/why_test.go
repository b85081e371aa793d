package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/why"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// twoModels has 4 H100s on node01, and 4 L40S on node02.
func twoModels(t *testing.T) whyCell {
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	c.Nodes[1].GPUs.Fill(4, testdriver.L40S)
	c.Master.Run("gpusensor setup --queue all.q")
	return newWhyCell(t, c)
}

const fourH100s = "-l gpu=4,cuda.model='*h100*'"

func TestWhyTellsOfCardsAndWhatToDo(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	wantEqual(t, c.alice.Run("gpusensor why"), "alice has no waiting jobs.")
	wantFailure(t, c.alice, "gpusensor why 999", 1, "there is no job 999", "hint:")
	wantFailure(t, c.alice, "gpusensor why 7x", 2, `"7x" is not a job's number`)

	holder := c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=2:0:0")[0]
	c.wantWhyOf(holder, "is not waiting: it has started on node01")
	c.Master.Run(setSchedulerEntry("max_reservation", "8"))
	first, _ := c.wantWhy("-R y "+fourH100s, "asks for 4 H100s on one host; the most that are free is 2 (node01).",
		"when job "+holder+" reaches its run time limit.",
		"It could start now with: -l gpu=4,cuda.model='*l40s*'\nOr with: -l gpu=2,cuda.model='*h100*'")
	answer := c.answers(c.alice, first)[0]
	wantEqual(t, *answer.Figures, why.Figures{Resource: "gpu", Wanted: 4, Available: 2, Host: "node01"})
	if left := time.Until(answer.By); left < 110*time.Minute || left > 2*time.Hour {
		t.Errorf("the holder's limit is said to come in %v", left)
	}
	hopeless := submit(c.bob, "-l gpu=9 sleeper")
	second := submit(c.alice, "-R y "+fourH100s+" sleeper")
	c.wantWhyOf(second, "1 job ahead of it wants such GPUs too")
	c.bob.Run("qdel " + hopeless)
	slip, _ := c.wantWhy("-l gpu=1,cuda.model=l40s", "It could start now with: -l gpu=1,cuda.model='*l40s*'")
	c.alice.Run("qdel " + slip)
	c.wantWhyOf("", "Job "+first+" asks", "The same goes for job "+second+".", "The time is only for job "+first)
	othersView := c.bob.Run("gpusensor why " + first)
	wantText(t, othersView, "the most that are free is 2 (node01)", "only for its owner")
	wantNoText(t, othersView, "could start")

	// qstat's default options change nothing.
	for _, options := range []string{"-f -u *", "-q all.q@node02", "-pe smp"} {
		c.alice.Run("echo '" + options + "' >~/.sge_qstat")
		c.wantWhyOf(first, "the most that are free is 2 (node01)")
	}
	c.alice.Run("rm ~/.sge_qstat; qdel " + first + " " + second)

	c.wantWhy("-l gpu=5", "can never start: it asks for 5 GPUs on one host, and the most that a host has is 4")
	c.wantWhy("-l gpu=1,cuda.model='*b200*'", "can never start", "the hosts have NVIDIA_H100_80GB_HBM3, NVIDIA_L40S.")
	c.wantWhy("-l gpu=1,cuda.mem=100G",
		"can never start: it asks for cuda.mem=100G, and the most that the hosts have is 80G (node01).")
	c.wantWhy("-l gpu=1,mem_free=9000G", "can never start: it asks for mem_free=9000G")
	c.wantWhy("-l gpu=1,cuda.0.freeMem=100G", "can never start: it asks for cuda.0.freeMem=100G")
	c.wantWhy("-pe smp 17", "can never start: it asks for 17 slots on one host", "It could start now with: -pe smp 16")
	c.wantWhy("-pe mpi 32", "asks for 32 slots in mpi; what is free is enough for 31.", "when job "+holder)
	c.wantWhy("-pe mpi 33", "can never start: it asks for 33 slots in mpi; the hosts for it have enough for 32.")

	c.occupy(c.bob, "-pe smp 16 -l h=node02")
	c.wantWhy("-l gpu=3,cuda.model='*l40s*'",
		"finds its GPUs free on node02, but needs 1 slot there, and the host has none left.",
		"No time can be given")
	c.clear()

	c.Nodes[0].Run("gpusensor drain 0 --reason fan")
	c.Nodes[0].GPUs.Cards[1].RemapFailed = 1
	c.Master.Await("qhost -F cuda.unusable | grep -q =2")
	_, output := c.wantWhy(fourH100s, "the most in service is 2 (node01, where 1 card is drained and 1 card is faulty)")
	wantNoText(t, output, "quota", "never")
	c.occupy(c.bob, "-l gpu=1,h=node01")
	_, output = c.wantWhy("-l gpu=2,h=node01", "the most that are free is 1 (node01)",
		"On node01, 1 card is drained and 1 card is faulty.")
	wantNoText(t, output, "quota")
}

func TestWhyTellsOfInstancesSharesAndModels(t *testing.T) {
	t.Parallel()
	c := everyKindOfUnit(t)
	holders := c.occupy(c.bob,
		"-l mig.1g.10gb=3,h_rt=1:0:0", "-l gpu_mem=60G,h_rt=2:0:0", "-l gpu=1,cuda.model='*t4*',h_rt=3:0:0")
	c.wantWhy("-l mig.1g.10gb=1", "asks for 1 MIG instance of 1g.10gb; none is free.",
		"when job "+holders[0], "It could start now with: -l mig.3g.40gb=1")
	c.wantWhy("-l mig.3g.40gb=2",
		"can never start: it asks for 2 MIG instances of 3g.40gb on one host, and the most that a host has is 1 (node03).")
	c.wantWhy("-l gpu_mem=30G", "asks for a share of 30G on a GPU; the most that is free is 19.",
		"when job "+holders[1], "with: -l gpu=1\nOr with: -l gpu_mem=19.")
	c.wantWhy("-l gpu=1,gpu_mem=1G", "can never start: it asks for both whole cards and a share")
	c.wantWhy("-l gpu_mem=80G", "can never start", "the largest shared card has 79.")
	c.wantWhy("-l gpu=2,cuda.model='*t4*'",
		"asks for 2 T4s on one host; the most that are free is 1 (node02).", "when job "+holders[2])
	c.wantWhy("-l gpu=3,cuda.model='*t4*'", "can never start", "the most that a host has is 2 (node02)")
	c.wantWhy("-l gpu=1,cuda.model='*t4*' -q all.q",
		"can never start: it asks for -q all.q, but what it needs (1 T4) is in all.t4.q.")
	c.clear()

	c.Nodes[1].Run("gpusensor drain 5")
	c.Nodes[2].Run("gpusensor drain 4; gpusensor drain 5")
	c.Master.Await("[ $(qhost -F cuda.drained | grep -c '=[12]') = 2 ] && qhost -F cuda.drained | grep -q =2")
	for request, want := range map[string]string{
		"gpu=2,cuda.model='*t4*'": "the most in service is 1 (node02, where 1 card is drained)",
		"mig.1g.10gb=1":           "none is in service (node03, where 2 cards are drained)",
		"gpu_mem=1G":              "none is in service (node03, where 2 cards are drained)",
	} {
		_, output := c.wantWhy("-l "+request, want)
		wantNoText(t, output, "quota", "never")
	}
}

func TestWhySuggestsNothingThatThePolicyRefuses(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.occupy(c.bob, "-l gpu=2,h=node01")
	id, _ := c.wantWhy(fourH100s, "gpu=4,cuda.model='*l40s*'")
	writePolicy(t, c.Cell, "version: 1\npolicy:\n  queues:\n    all.q: {max_gpus: 3}\n")
	c.Master.Run("gpusensor setup --policy")
	output := c.wantWhyOf(id, "the most that are free is 2 (node01)",
		"It could start now with: -l gpu=2,cuda.model='*h100*'")
	wantNoText(t, output, "l40s", "not confirmed", "may refuse")
	c.Master.Run("mv $SGE_ROOT/default/common/gpusensor.yaml .")
	c.wantWhyOf(id, "The site's checks at submission cannot be tried from here")
}

func TestWhyTellsOfAJobsOwnState(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	held, _ := c.wantWhy("-h -l gpu=1", "is on hold.", "qrls ")
	c.wantWhy("-hold_jid "+held, "waits for the end of job "+held+" (held).", "gpusensor why "+held)
	c.wantWhy("-h -l gpu=9", "can never start", "Besides: ", "is on hold")
	tooWide, _ := c.wantWhy("-pe smp 20 -l gpu=1", "can never start")
	isInDoubt := strings.Contains(c.bob.Run("gpusensor why "+tooWide), "it will start only if smp spreads jobs")
	wantEqual(t, isInDoubt, !c.OCS) // whose qconf tells anybody the allocation rule
	c.wantWhy("-a 203001021530", "is not to start before 15:30 on 2 Jan 2030")
	c.Master.Run("qhold -h o " + held + "; qrls -h u " + held)
	c.wantWhyOf(held, "by an operator or a manager")
	own := submit(c.alice, "-h -l gpu=1 sleeper")
	wantText(t, c.alice.Run("gpusensor why "+held+" "+own), "by an operator or a manager", "qrls "+own)
	c.Master.Run("qrls -h o " + held)
	c.Master.Await("qstat -u alice -s r | grep -q sleeper") // having been asked about has not changed it
	c.clear()

	running := c.occupy(c.alice, "-l h_rt=1:0:0")[0]
	c.wantWhy("-hold_jid "+running, "(running)", "when job "+running+" reaches its run time limit")
	array := submit(c.alice, "-t 1-5 -tc 2 -l gpu=1 sleeper")
	c.Master.Await("[ $(qstat -u alice -s r | grep -c sleeper) = 3 ]")
	c.wantWhyOf(array+".4", "has 2 tasks running, and its -tc allows 2.")
	c.Master.Run(setSchedulerEntry("maxujobs", "3"))
	limited, _ := c.wantWhy("-l gpu=1",
		"alice has 3 jobs running, and the cluster allows a user 3 (maxujobs)", "when job "+running+" reaches")
	if !c.OCS { // whose qconf answers anybody
		c.Master.Run("chmod 600 $SGE_ROOT/default/common/sched_configuration")
		c.alice.Await("qstat -j " + limited + " | grep -q 'user limitations'")
		c.wantWhyOf(limited, "alice has as many jobs running as a user may")
	}
	c.clear()

	inError := func(request string) string {
		id := submit(c.alice, request+" sleeper")
		c.Master.Await(`qstat -u alice | awk '$1 == ` + id + ` && $5 ~ /E/' | grep -q .`)
		return id
	}
	id := inError("-l gpu=0.5")
	c.wantWhyOf(id, "is in error.", "The prolog says:", "the request gpu=0.5 cannot be served",
		"hint: submit the job again", "qdel "+id)
	c.wantWhyOf(inError("-o /nowhere/out"), "is in error.", "Grid Engine says:", "/nowhere/out")
	prolog := c.Write("refuse", "#!/bin/sh\nprintf 'no licence\\033[2J\\n' >&2; exit 100\n")
	c.Master.Run(copyOfAllQueue("own.q", "prolog", prolog))
	c.wantWhyOf(inError("-q own.q -t 3-3"),
		"1 task is in error; the first is task 3.", "The prolog says:\n    no licence?[2J")
}

func TestWhyTellsOfTheSitesRules(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.Master.Run("qconf -au bob staff; " + copyOfAllQueue("staff.q", "user_lists", "staff") +
		addComplexes("big big BOOL == FORCED NO 0 0") +
		copyOfAllQueue("short.q", "h_rt", "1:0:0", "pe_list", "NONE") +
		copyOfAllQueue("big.q", "complex_values", "big=true"))
	c.wantWhy("-q staff.q -l gpu=1", "can never start: it has no access to the queues that would suit it (staff.q).",
		"It could start now without its -q.")
	c.wantWhy("-q short.q -l h_rt=2:0:0",
		"can never start: it asks for h_rt=2:00:00, and the most that the queues for it allow is 1:00:00 (short.q).")
	c.wantWhy("-q short.q -pe smp 2", "can never start", "(short.q) do not offer that")
	c.wantWhy("-q big.q", "can never start", "forced")
	c.Master.Run(copyOfAllQueue("hot.q", "load_thresholds", "mem_free=9000G"))
	c.wantWhy("-q hot.q", "(node01, node02) are over their queue's load threshold",
		"It could start now without its -q.")
	c.Master.Run("qmod -d short.q")
	c.wantWhy("-q short.q", "take no jobs: short.q@node01 is disabled, short.q@node02 is disabled.")
	c.clear()

	c.Master.Run("qconf -dq staff.q -dq short.q -dq big.q -dq hot.q; " +
		quotaOfOneRule("fair", "name each users {*} to gpu=3"))
	id, _ := c.wantWhy("-l gpu=4", "can never start", "the quota fair/each allows")
	c.occupy(c.bob, "-l gpu=1")
	c.wantWhyOf(id, "the quota fair/each allows gpu=3")
	mine := c.occupy(c.alice, "-l gpu=2,h_rt=1:0:0")[0]
	c.wantWhy("-l gpu=2", "asks for 2 GPUs, and the quota fair/each allows 3 for alice, with 2 in use.",
		"when job "+mine+" reaches", "It could start now with: -l gpu=1")
	c.clear()

	// A job ahead reserves node01, and is then the only reason.
	c.Master.Run("qconf -drqs fair; " + setSchedulerEntry("max_reservation", "8"))
	c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")
	ahead := submit(c.bob, "-R y -l gpu=4,h=node01,h_rt=1:0:0 sleeper")
	id = submit(c.alice, "-p -100 -l gpu=1,h=node01,h_rt=5:0:0 sleeper")
	c.Master.Await(`qstat -u alice | awk '$1 == ` + id + ` && $2 > 0' | grep -q .`)
	c.wantWhyOf(id, "would fit now, but job "+ahead+" is ahead of it and reserves the same hosts")
	_, output := c.wantWhy("-p -100 -l gpu=3,h=node01,h_rt=5:0:0", "the most that are free is 2")
	wantNoText(t, output, "could start")
	c.clear()

	reserve := func(start time.Time, host string) string {
		begin := start.Format("200601021504.05")
		granted := c.Master.Run(fmt.Sprintf("qrsub -N course -a %s -d 5:0:0 -u alice -l gpu=4,h=%s", begin, host))
		return strings.Fields(granted)[3]
	}
	later := reserve(time.Now().Add(time.Hour), "node01")
	c.wantWhy("-l gpu=1,h=node01,h_rt=3:0:0", "might still run when reservation "+later+" of root begins",
		"It could start now with: -l gpu=1,h_rt=0:5")
	c.wantWhy("-ar "+later+" -l h_rt=600", "waits for reservation "+later+", which begins at")
	now := reserve(time.Now().Add(5*time.Second), "node02")
	c.Master.Await(`qrstat -u '*' | awk '$1 == ` + now + ` && $4 == "r"' | grep -q .`)
	_, output = c.wantWhy("-l gpu=1,h=node02,h_rt=600", "kept for reservation "+now+" of root until")
	wantNoText(t, output, "never")
	submit(c.Master.As("alice"), "-ar "+now+" -l gpu=2 sleeper")
	c.Master.Await("qstat -u alice -s r | grep -q sleeper")
	_, output = c.wantWhy("-l gpu=4,h=node02,h_rt=600", "kept for reservation "+now)
	wantNoText(t, output, "never")
}
