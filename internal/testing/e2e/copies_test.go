package e2e

import (
	"testing"

	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/testing/testdriver"
)

// failingQconf starts a command line, on which a qconf fails whenever a shell condition holds.
func failingQconf(condition string) string {
	return `mkdir -p failing
		printf '#!/bin/sh\n` + condition + ` && exit 1\nexec %s "$@"\n' $(command -v qconf) >failing/qconf
		chmod +x failing/qconf
		PATH=$PWD/failing:$PATH `
}

var failingAfterSiteFile = failingQconf("case $1 in -[md]attr | -dq) true;; *) false; esac")

func TestCopiesRespectTheirQueue(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, addComplexes("h_vmem h_vmem MEMORY <= YES YES 0 0")+`
		qconf -mattr queue complex_values h_vmem=10G all.q
		qmod -d all.q@node02`)
	wantText(t, c.Master.Run("gpusensor setup --queue all.q --share node01:3,node02:3"),
		"leave all.share3.q disabled on node02", "all.q has h_vmem=10G, and each of its copies as much again")
	states := c.Master.Run(`qselect -qs d | sort | xargs
		qconf -sq all.share3.q | awk '/^initial_state/ { print $2 }'`)
	wantEqual(t, states, "all.q@node02 all.share3.q@node02\ndefault")
	wantSettled(t, c, "--queue all.q")
	wantText(t, c.Master.Run("qmod -d all.q@node01; gpusensor doctor"),
		"to change that: qmod -d all.share3.q@node01",
		"the driver on node01, node02 cannot hold jobs to their shares")
}

func TestCopyOfAQueueThatWasEnabledByHand(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, `qconf -mattr queue initial_state disabled all.q
		qmod -e all.q@node01
		qmod -d all.q@node02`)
	const setup = "gpusensor setup --queue all.q --share node01:3,node02:3"
	wantFailure(t, c.Master, failingQconf("[ $1 = -Mq ] && grep -q share3 $2")+setup, 1,
		"done: add the queue all.share3.q")
	wantText(t, c.Master.Run(setup), "give all.share3.q back the initial_state disabled")
	states := c.Master.Run(`qselect -qs d | sort | xargs
		qconf -sq all.share3.q | awk '/^initial_state/ { print $2 }'`)
	wantEqual(t, states, "all.q@node02 all.share3.q@node02\ndisabled")
}

func TestCopyGetsItsInitialStateBackAfterTwoInterruptions(t *testing.T) {
	t.Parallel()
	for original, second := range map[string]string{
		"default":                   "leave all.share3.q disabled on node02",
		"default,[node02=disabled]": "give all.share3.q back the initial_state",
	} {
		t.Run(original, func(t *testing.T) {
			t.Parallel()
			c, _ := siteCell(t, 2, `
				qconf -sq all.q | sed 's/^initial_state .*/initial_state `+original+`/' >queue
				qconf -Mq queue
				qmod -d all.q`)
			const setup = "gpusensor setup --queue all.q --share "
			failing := failingQconf("[ $1 = -Mq ] && grep -q share3 $2") + setup
			wantFailure(t, c.Master, failing+"node01:3", 1, "done: add the queue all.share3.q")
			wantFailure(t, c.Master, failing+"node01:3,node02:3", 1, second)
			c.Master.Run(setup + "node01:3,node02:3")
			states := c.Master.Run(`qselect -qs d -q all.share3.q | sort | xargs
				qconf -sq all.share3.q | awk '/^initial_state/ { print $2 }'`)
			wantEqual(t, states, "all.share3.q@node01 all.share3.q@node02\n"+original)
		})
	}
}

func TestInterruptedEndOfSharing(t *testing.T) {
	t.Parallel()
	for next, says := range map[string]string{"setup": "set gpu=4 on node02", "uninstall": "take gpusensor out"} {
		t.Run("then "+next, func(t *testing.T) {
			t.Parallel()
			c, before := siteCell(t, 2,
				addComplexes("gpu gpu INT <= YES JOB 0 0")+setValues("node01", "gpu=4")+"true")
			c.Master.Run("gpusensor setup --queue all.q --share node01:2,3,node02:3")
			wantFailure(t, c.Master, failingAfterSiteFile+"gpusensor setup --share node01:none,node02:none", 1,
				"done: write how cards are counted")
			wantText(t, c.Master.Run("gpusensor "+next), says, "remove the queue all.share3.q")
			if next == "setup" {
				wantEqual(t, c.Master.Run("qhost -F gpu | grep -c 'hc:gpu=4'"), "2")
			}
			c.Master.Run("gpusensor uninstall --all")
			wantEqual(t, c.Master.Run(wholeConfiguration), before)
		})
	}
}

func TestEndOfSharingIsCompletedAfterTheDriverWasDown(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q --share node01:2,3", 4)
	node := c.Nodes[0]
	wantFailure(t, c.Master, failingAfterSiteFile+"gpusensor setup --share node01:none", 1,
		"done: write how cards are counted")
	node.GPUs.InitError = driver.CodeNotLoaded
	crash(node)
	node.Await("! pgrep -x sge_execd")
	node.StartExecd()
	c.Master.Await("qconf -se node01 | grep -q 'cuda.error=[1-9]'")
	whileDown := c.Master.Run("gpusensor setup")
	wantText(t, whileDown, "remove the queue all.share3.q")
	if !c.OCS { // whose hosts always have slots, so that setup has added none
		wantText(t, whileDown, "remove slots")
	}
	node.GPUs.InitError = 0
	reboot(node)
	wantText(t, c.Master.Run("gpusensor setup"), "set gpu=4 on node01")
}

func TestRSMAPIsRestoredAfterTwoChanges(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu RSMAP <= YES HOST NONE 0", 4)
	c.Master.Run("gpusensor uninstall --all; qconf -mattr exechost complex_values 'gpu=4(0-3)' node01")
	before := c.Master.Run(wholeConfiguration)
	c.Master.Run(`gpusensor setup --queue all.q --share node01:3
		gpusensor setup --queue all.q --share node01:2,3
		gpusensor uninstall --all`)
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestCapacityStopsFollowingTheCardsAfterSharing(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q --share node01:1", 2)
	c.Master.Run("gpusensor setup --share node01:none")
	c.Nodes[0].GPUs.Fill(1, testdriver.H100)
	reboot(c.Nodes[0])
	awaitValue(c, "cuda.count=1")
	wantText(t, c.Master.Run("gpusensor setup --dry-run"), "node01 has gpu=2 but reports 1 GPU; --force sets that")
}

func TestSharedCardMovesToTheIndexOfOneThatIsGone(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q --share node01:2,3", 4)
	gpus := c.Nodes[0].GPUs
	gpus.Fill(5, testdriver.H100)
	copy(gpus.Cards[2:], gpus.Cards[3:5])
	gpus.Count = 4
	reboot(c.Nodes[0])
	wantText(t, c.Master.Run("gpusensor setup"),
		"the card that node01 shared through all.share2.q is gone", "set gpu=3 on node01")
	wantEqual(t, c.Master.Run("qselect -q 'all.share*'"), "all.share3.q@node01")
	wantEqual(t, cardsOf(c.Master.As("alice"), "-l gpu_mem=1G"), "2")
	wantSettled(t, c)
}

func TestShareInUseStaysOnItsHost(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q --share node01:1,node02:1", 2, 2)
	alice, before := c.Master.As("alice"), c.Master.Run(wholeConfiguration)
	id, _ := hold(alice, "-q all.share1.q@node01 -l gpu_mem=1G")
	wantFailure(t, c.Master, "gpusensor setup --share node01:none", 1,
		"all.share1.q cannot be removed from node01 while job "+id, "qmod -d all.share1.q@node01")
	finish(alice, id)
	c.Master.Run("qrsub -d 600 -u alice -q all.share1.q@node01 -l gpu_mem=1G")
	wantFailure(t, c.Master, "gpusensor setup --share node01:none", 1,
		"all.share1.q cannot be removed from node01 while advance reservation 1", "qrdel 1")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
	wantText(t, c.Master.Run("gpusensor setup --share node02:none"), "take all.share1.q off node02")
	wantEqual(t, c.Master.Run("qselect -q 'all.share*'"), "all.share1.q@node01")
	wantEqual(t, cardsOf(alice, "-ar 1 -l gpu_mem=1G"), "1")
}

func TestModelsOfAQueueWithItsOwnCapacity(t *testing.T) {
	t.Parallel()
	c, before := mixedSiteCell(t, 1,
		addComplexes("gpu gpu INT <= YES JOB 1 0")+addQueue("gpu.q", "complex_values gpu=4")+"true")
	wantNoText(t, c.Master.Run("gpusensor setup --queue gpu.q,all.q --by-model --share node01:3"), "is left to you")
	wantSettled(t, c, "--queue gpu.q,all.q")
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
