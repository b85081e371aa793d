package e2e

import (
	"fmt"
	"strconv"
	"testing"
)

// lockingProlog and lockingEpilog are a site's own way to hand out cards. They always take card 3.
const (
	lockingProlog = `#!/bin/sh
mkdir /run/jobs/lock.3 || exit 100
echo CUDA_VISIBLE_DEVICES=3 >>$SGE_JOB_SPOOL_DIR/environment
echo "locked by $(id -un)"
`
	lockingEpilog = `#!/bin/sh
rmdir /run/jobs/lock.$CUDA_VISIBLE_DEVICES && echo "unlocked, last line $(tail -n 1 $SGE_JOB_SPOOL_DIR/environment)"
`
	// tellingProlog has no #!, and prints all that it finds.
	tellingProlog = `echo "$(id) $PWD $(umask) $(ulimit -v) $* ${TMPDIR%/*} $LD_LIBRARY_PATH $MINE"; exit ${STATUS:-0}`
)

func TestSitesOwnHooksGoOnRunning(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, addComplexes("gpu gpu INT <= YES JOB 0 0")+setValues("node01 node02", "gpu=4"))
	alice := c.Master.As("alice")
	telling := c.Write("telling", tellingProlog)
	locking, unlocking := c.Write("locking", lockingProlog), c.Write("unlocking", lockingEpilog)
	c.Master.Run(editGlobal("prolog", telling+` \$job_owner`) + `
		qconf -mattr queue prolog sgeadmin@` + locking + ` all.q@node02
		qconf -mattr queue epilog sgeadmin@` + unlocking + ` all.q@node02`)
	letExecdCatchUp(c)
	before := c.Master.Run(wholeConfiguration)
	const told = "-l h=node01,h_vmem=2G,gpu=1 -v MINE=x,LD_LIBRARY_PATH=/mine "
	sites := runJob(alice, told+"-b y true")
	wantText(t, sites, "(alice)", "2097152 alice /run/jobs")

	c.Master.Run("gpusensor setup --hosts node01 --queue all.q")
	wantEqual(t, runJob(alice, told+"probe"), sites+"\nvisible=0 host=0 open=3ctl")
	wantText(t, runJob(alice, "-l h=node02,gpu=1 probe"), "visible=3 host=unset")

	wantText(t, c.Master.Run("gpusensor setup --queue all.q"), locking+", which sets CUDA_VISIBLE_DEVICES")
	for range 2 {
		wantEqual(t, runJob(alice, "-l h=node02,gpu=2 probe"),
			"locked by sgeadmin\nvisible=0,1 host=0,1 open=23ctl\nunlocked, last line CUDA_VISIBLE_DEVICES=3")
	}
	wantText(t, c.Master.Run("gpusensor doctor"), locking+" sets CUDA_VISIBLE_DEVICES")

	failed := submit(alice, "-l h=node01,gpu=1 -v STATUS=100 probe")
	wantNoText(t, finish(alice, failed), "visible")
	wantEqual(t, jobState(c, failed), "Eqw")
	failed += " " + submit(alice, "-l h=node01 -v STATUS=3 probe")
	c.Master.Await("qselect -qs E | grep -q node01")
	c.Master.Run("qdel " + failed + "; qmod -cq all.q")
	wantNothingLeft(t, c)

	c.Master.Run(editGlobal("prolog", telling+" changed"))
	c.Master.Run(awaitFinding(t, c.Master, "hide the configuration's prolog"))
	wantText(t, runJob(alice, "-l h=node01 probe"), " changed ")
	c.Master.Run(editGlobal("prolog", telling+` \$job_owner`) + "gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestObserveMode(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1, addComplexes("gpus gpus DOUBLE <= YES YES 0 0")+setValues("node01", "gpus=4"))
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run("gpusensor setup --queue all.q --observe")
	node.Run("gpusensor drain 3 --reason fan")
	for _, request := range []string{"-l gpus=1", "-l gpus=0.5", "-l gpus=4", "-l gpus=1,h_vmem=50M"} {
		wantEqual(t, runJob(alice, request+" probe"), untouched)
	}
	use := func(job string, cards ...int) {
		pid, _ := strconv.ParseInt(node.Run("cat $CELL/spool/node01/active_jobs/"+job+".1/job_pid"), 10, 64)
		for _, card := range cards {
			node.GPUs.Cards[card].Processes[0] = pid
		}
	}
	honest, _ := hold(alice, "-l gpus=1")
	unasking, _ := hold(c.Master.As("bob"), "")
	use(honest, 2)
	use(unasking, 0)
	c.Master.Await("gpusensor doctor | grep -q 'such cards: " + unasking + " of bob on node01'")
	finish(alice, honest)
	finish(alice, unasking)
	node.GPUs.Cards[0].Processes[0], node.GPUs.Cards[2].Processes[0] = 0, 0
	wantEqual(t, len(c.Cgroups()), 0)
	wantNoText(t, c.Master.Run("qconf -se node01 | grep -v complex_values"), "gpus=")

	node.Await("[ -z \"$(ls /run/gpusensor/observed)\" ]")
	reboot(node)
	const observed = "observed in all.q: 2 would have been refused, and 1 used cards that they had not asked for"
	c.Master.Await("gpusensor doctor | grep -q '" + observed + "'")
	wantText(t, node.Run("gpusensor doctor"),
		"job 2.1 of alice would have been refused: the request gpus=0.5",
		"job 3.1 of alice would have been refused: too few GPUs",
		fmt.Sprintf("job %s.1 of bob asked for 0 cards and used 1", unasking))

	c.Master.Run("gpusensor setup --queue all.q")
	wantEqual(t, cardsOf(alice, "-l gpus=1"), "2")
	wantNoText(t, c.Master.Run("gpusensor doctor"), "observe")
	runRemedies(t, c, remedyCase{check: "setup-blocked", run: []string{"gpusensor uninstall"},
		staying: []string{"complexes-missing", "sensor-not-configured", "quota-wrong"},
		damage:  `sed -i 's/"queues":/"hooks":"observe",&/' $SGE_ROOT/default/common/gpusensor.intent`})
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
