package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/why"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestWhyKnowsThatOnlyTheFirstRuleOfASetApplies(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.Master.Run(quotaOfOneRule("fair", `users alice to gpu=8\nlimit users * to gpu=2`))
	holder := c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")[0]
	id, output := c.wantWhy(fourH100s, "the most that are free is 2 (node01)",
		"when job "+holder, "with: -l gpu=4,cuda.model='*l40s*'")
	wantNoText(t, output, "quota")

	othersView := c.bob.Run("gpusensor why " + id)
	wantText(t, othersView, "the most that are free is 2 (node01)", "unless an earlier rule of its set covers alice")
	wantNoText(t, othersView, "never", "should be free")

	wantText(t, c.bob.Run("gpusensor why "+submit(c.bob, "-l gpu=1 sleeper")),
		"the quota fair/2 allows 2, with 2 in use")
	wantText(t, c.bob.Run("gpusensor why "+submit(c.bob, "-l gpu=3 sleeper")),
		"can never start", "the quota fair/2 allows 2")
}

func TestWhyTellsOfAJobWithAWildcardEnvironment(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")
	id, _ := c.wantWhy("-pe 'sm*' 2 "+fourH100s, "the most that are free is 2 (node01)",
		"It could start now with: -l gpu=4,cuda.model='*l40s*' -pe 'sm*' 2")
	wantEqual(t, c.answers(c.bob, id)[0].Verdict, why.NotNow)
	c.Master.Run("qconf -dattr queue pe_list smp all.q")
	c.wantWhyOf(id, "can never start")
}

func TestWhyGoesByTheLimitThatAJobStartedWith(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	holder := c.occupy(c.bob, "-l gpu=4,h=node01,h_rt=1:0:0")[0]
	c.Master.Run("qconf -mattr queue h_rt 0:0:1 all.q")
	letExecdCatchUp(c.Cell)
	answer := c.answers(c.alice, submit(c.alice, fourH100s+" sleeper"))[0]
	wantEqual(t, jobState(c.Cell, holder), "r")
	if left := time.Until(answer.By); left < 50*time.Minute {
		t.Errorf("the holder's limit is said to come in %v", left)
	}
}

func TestWhyNeverGivesUpOnWhatAReservationHolds(t *testing.T) {
	t.Parallel()
	c := newWhyCell(t, gpuCell(t, "--policy=false", 2, 2, 0))
	c.Master.Run(addComplexes("licence licence INT <= YES JOB 0 0") +
		`qconf -mattr exechost complex_values licence=1 global
		qconf -mattr queue slots 0 all.q@node03
		qrsub -N course -d 1:0:0 -u bob -pe smp 16 -l gpu=2,licence=1,h=node02`)
	c.Master.Await(`qrstat -u '*' | awk '$4 == "r"' | grep -q .`)
	var ids []string
	for _, request := range []string{
		"-pe mpi 20 -l gpu=1",
		"-pe mpi 32",
		"-l gpu=1,licence=1,h=node01",
		"-pe smp 4 -l gpu=2,h=node02",
	} {
		id, output := c.wantWhy("-l h_rt=600 "+request, "reservation 1 of root")
		wantNoText(t, output, "can never start")
		ids = append(ids, id)
	}
	c.wantWhy("-l gpu=3", "can never start")
	c.Master.Run("qrdel 1")
	for len(ids) > 0 { // one after another, they all start
		c.Master.Await(`qstat -u alice -s r | grep -q sleeper`)
		started := c.Master.Run(`qstat -u alice -s r | awk '/sleeper/ { print $1; exit }'`)
		c.Master.Run("qdel " + started)
		c.Master.Await("! qstat -j " + started)
		ids = slices.DeleteFunc(ids, func(id string) bool { return id == started })
	}
}

func TestWhyTellsOfTooFewHostsOfAKind(t *testing.T) {
	t.Parallel()
	cell := testcell.Start(t, program, 2)
	cell.Nodes[1].GPUs.Fill(1, testdriver.T4)
	equip(cell, "--policy=false", []int{1})
	c := newWhyCell(t, cell)
	for _, kind := range []string{"cuda.mem=80G", "cuda.cc=9", "cuda.model='*h100*'"} {
		_, output := c.wantWhy("-pe mpi 20 -l gpu=1,"+kind, "can never start", "enough for 16")
		wantNoText(t, output, "16G")
	}
	c.Master.Run(`qconf -sp mpi | sed 's/^pe_name.*/pe_name two/; s/^allocation_rule.*/allocation_rule 1/' >two
		qconf -Ap two
		qconf -aattr queue pe_list two all.q`)
	id := submit(c.alice, "-pe two 2 -l gpu=1,cuda.mem=80G sleeper")
	said := c.Master.Run("gpusensor why " + id)
	cause, _, _ := strings.Cut(said, "\n")
	wantText(t, cause, "can never start", "only node01 has that")
	wantNoText(t, cause, "16G")
}

// Only the model that is not the T4 tells the two hosts apart.
func TestDoctorCondemnsOnlyWhatWhyDoes(t *testing.T) {
	t.Parallel()
	cell := testcell.Start(t, program, 2)
	fit(cell.Nodes[0], testdriver.T4, testdriver.H100)
	fit(cell.Nodes[1], testdriver.T4, testdriver.A100)
	cell.Master.Run(`gpusensor setup --by-model --policy=false
		qconf -kt scheduler
		` + addComplexes("gpu gpu DOUBLE <= YES YES 0 0") + "gpusensor setup")
	c := newWhyCell(t, cell)
	for _, request := range []string{
		"-l gpu=1,cuda.model='*a100*'", "-l gpu=1,cuda.model='*h100*'", "-l gpu=1,cuda.mem=80G",
		"-pe mpi 4 -l gpu=1", "-pe smp 2 -l gpu=0.5",
		"-l gpu=2", "-l gpu=1,cuda.model='*v100*'", "-l gpu=1,cuda.model='*t4*',cuda.mem=17G",
		"-pe smp 3 -l gpu=1", "-pe mpi 5 -l gpu=1",
		"-pe smp 2 -l gpu=0.3",
	} {
		submit(c.alice, request+" sleeper")
	}
	awaitFinding(t, c.Master, "that no host has: 6, 7, 8, 9, 10")
	awaitFinding(t, c.Master, "will go into error: 11")
	for _, answer := range c.answers(c.Master, strings.Fields("1 2 3 4 5 6 7 8 9 10")...) {
		if (answer.Verdict == why.Never) != (answer.Job > 5) {
			t.Errorf("%+v", answer)
		}
	}
}

func TestDefaultOptionsOfQstatChangeNoVerdict(t *testing.T) {
	t.Parallel()
	c := withSitesRules(t)
	c.occupy(c.bob, "-q all.q@node01 -l gpu=3,h_rt=3600")
	c.Master.Run("qconf -kt scheduler")
	var ids []string
	for _, request := range []string{
		"-l gpu=1,h_rt=48:0:0", "-l gpu=1,h_rt=2:0:0 -q short.q",
		"-l gpu=3,cuda.model='*t4*'", "-l gpu=2,cuda.model='*t4*'", "-l gpu=1,cuda.model='*v100*'",
		"-l gpu=2,cuda.model='*h100*'", "-l gpu=1,cuda.mem=100G", "-l gpu_mem=90G", "-l gpu=5", "-pe smp 14 -l gpu=1",
	} {
		ids = append(ids, submit(c.alice, request+" sleeper"))
	}
	verdicts := func() (all string) {
		for _, answer := range c.answers(c.alice, ids...) {
			all += fmt.Sprintln(answer.Job, answer.Verdict, answer.Cause, answer.ByJob)
		}
		return all
	}
	want := verdicts()
	for _, options := range []string{"-f -ne", "-f -q short.q", "-ne -pe smp"} {
		c.alice.Run("echo '" + options + "' >~/.sge_qstat")
		wantEqual(t, verdicts(), want)
	}
}
