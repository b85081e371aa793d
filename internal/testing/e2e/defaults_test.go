package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const nothingOpen = "Nothing is left open: a job can open only the cards that it is granted."

func lastLine(output string) string { return output[strings.LastIndex(output, "\n")+1:] }

func TestPlainSetupCoversEveryJob(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, addComplexes("gpu gpu INT <= YES YES 0 0")+addQueue("cpu.q"))
	alice := c.Master.As("alice")
	shepherd := c.Write("shepherd",
		"#!/bin/sh\necho SITE=shepherd >>environment\nexec $SGE_ROOT/bin/$SGE_ARCH/sge_shepherd -bg\n")
	c.Master.Run(editGlobal("shepherd_cmd", shepherd))
	before := c.Master.Run(wholeConfiguration)
	output := c.Nodes[0].Run("gpusensor setup; gpusensor doctor >found")
	wantText(t, output, "the site's own shepherd_cmd, "+shepherd)
	wantEqual(t, lastLine(output), nothingOpen)

	const one = "visible=0 host=0 open=3ctl"
	wantEqual(t, runJob(alice, "-q all.q -l gpu=1 -N inline -b y './probe; echo $SITE'"), one+"\nshepherd")
	wantEqual(t, runJob(alice, "-q cpu.q probe"), noGPUs)
	wantEqual(t, alice.Run("timeout -s KILL 60 qrsh -now n -cwd ./probe"), noGPUs)
	// The end of its input would hang up on the job.
	onTerminal := alice.Run(`timeout 60 sh -c 'until [ -s pty ]; do sleep 0.1; done' |
		script -qc 'timeout --foreground -s KILL 60 qrsh -now n -pty y -q all.q -l gpu=1 -cwd "./probe >pty"' /dev/null >/dev/null
		cat pty`)
	wantEqual(t, onTerminal, one)
	c.Write("tasks", "qrsh -inherit -cwd node02 $PWD/probe")
	wantEqual(t, runJob(alice, "-pe mpi 2 -q all.q -masterq all.q@node01 -l gpu=1 tasks"), one)
	wantEqual(t, runJob(alice, "-pe mpi 2 -q cpu.q -masterq cpu.q@node01 tasks"), noGPUs)

	own := c.Write("own", "#!/bin/sh\necho $1 as $(id -un)\n")
	c.Master.Run(addQueue("later.q") + addQueue("own.q", "prolog "+own+" prolog", "epilog sgeadmin@"+own+" epilog"))
	wantEqual(t, runJob(alice, "-q later.q -l gpu=1 probe"), one)
	wantEqual(t, runJob(alice, "-q later.q probe"), noGPUs)
	wantEqual(t, runJob(alice, "-q own.q -l gpu=1 probe"), "prolog as alice\n"+one+"\nepilog as sgeadmin")
	wantText(t, c.Nodes[0].Run("gpusensor doctor >found; gpusensor setup"), "Nothing to change", nothingOpen)

	// A job's own text is written to the same file as its prolog.
	forger := submit(alice, `probe $'x\nprolog=none'`)
	alice.Await("qstat -j " + forger + " | grep -q 'imitates a setting'")
	wantNothingLeft(t, c)
	c.Master.Run("qdel " + forger + "; qconf -dq later.q; qconf -dq own.q; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestFlagsNarrowSetupAndItSaysSo(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 3, addQueue("cpu.q"))
	alice := c.Master.As("alice")
	c.Nodes[2].GPUs.Fill(0, testdriver.H100)
	c.Nodes[2].Run("mount -t tmpfs empty $CELL/bin")
	leftOpen := lastLine(c.Master.Run("gpusensor setup --sensor-only --wait 12s"))
	wantText(t, leftOpen, "Left open: the jobs of all.q@node01", "any cards of node03")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), untouched)
	leftOpen = lastLine(c.Master.Run("gpusensor setup --queue all.q --hosts node01"))
	wantText(t, leftOpen, "Left open: the jobs of cpu.q@node01, ", "all.q@node02", "queues that are added later")
	wantEqual(t, runJob(alice, "-q cpu.q@node01 probe"), untouched)

	// node03 has neither cards nor the program.
	leftOpen = lastLine(c.Master.Run("gpusensor setup; gpusensor doctor >found"))
	wantEqual(t, leftOpen, "Left open: any cards of node03, from which there is no report.")
	wantEqual(t, runJob(alice, "-q cpu.q@node01 probe"), noGPUs)
	wantEqual(t, runJob(alice, "-l h=node03 probe"), untouched)
	wantNothingLeft(t, c)
}

func TestSetupStopsForAHostThatCannotConfine(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, "true")
	c.Nodes[1].Run("umount -l /sys/fs/cgroup")
	const everything = wholeConfiguration + "; ls $SGE_ROOT/default/common"
	before := c.Master.Run(everything)
	wantFailure(t, c.Master, "gpusensor setup", 1,
		"jobs cannot be kept to their cards on node02", "jobs: {confine: true}", "--hosts OTHERS")
	wantEqual(t, c.Master.Run(everything), before)
	c.Nodes[1].Configure(ifPossible)
	leftOpen := lastLine(c.Master.Run("gpusensor setup"))
	wantEqual(t, leftOpen, "Left open: the jobs on node02, whose configuration lets them run unconfined.")
	wantText(t, runJob(c.Master.As("alice"), "-l gpu=1,h=node02 probe"),
		"runs unconfined on node02", "visible=0 host=0")
}

func TestHostThatGridEngineKnowsByAnotherName(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run("echo '10.88.0.200 box01' >>/etc/hosts; echo 'node01 box01' >$SGE_ROOT/default/common/host_aliases")
	crash(node)
	node.Await("hostname box01; ! pgrep -x sge_execd")
	node.StartExecd()
	node.Run("gpusensor setup")
	job := submit(alice, "-pe smp 2 -l gpu=1 probe")
	wantEqual(t, finish(alice, job), "visible=0 host=0 open=3ctl")
	report, err := awaitEnd(alice, job)
	must(t, err)
	wantEqual(t, fmt.Sprint(report.Runs[0].Host, " ", report.Lacking), "node01 []")
	wantText(t, node.Run("gpusensor doctor"), "ok     usage records")
}

func TestCommonDirectoryThatHangs(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node := c.Nodes[0]
	node.Run(`gpusensor drain 0
		cd $SGE_ROOT/default/common
		mkfifo hang
		ln hang next
		cp gpusensor.site good
		mv next gpusensor.site`)
	awaitLog(t, node, "the last good settings stay in force")
	node.GPUs.Cards[1].Celsius = 77
	c.Master.Await("qconf -se node01 | grep -q cuda.1.temperature=77")
	awaitUsable(c, 1)
	node.Run("cd $SGE_ROOT/default/common; mv good gpusensor.site; : <>hang")
	wantEqual(t, cardsOf(c.Master.As("alice"), "-l gpu=1"), "1")
}

func TestInstancesWithoutNodesAreNotCalledSound(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node := c.Nodes[0]
	node.GPUs.Fill(1, testdriver.A100)
	node.GPUs.Partition(0, "1g.10gb", "3g.40gb")
	equip(c, "", nil)
	wantText(t, awaitFinding(t, node, "GPU 0 is out of service"), "mig-minors")
	wantNoText(t, node.Run("gpusensor status"), " ok")
	node.EnableMIG()
	wantText(t, runJob(c.Master.As("alice"), "-l mig.3g.40gb=1 probe"), "visible=MIG-")
}

func TestServerJSVFollowsAnUpgrade(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--sensor-only", 1)
	writePolicy(t, c, "version: 1\npolicy: {defaults: {runtime: 1h}}")
	c.Master.Run("gpusensor setup --sensor-only --policy")
	const submitMany = "for i in {1..20}; do qstat -j $(qsub -terse -h -b y true) | grep -q h_rt=3600; done; "
	// A package may well have the old file's time, by which alone qmaster would notice it.
	c.Master.Run(submitMany + "cd $CELL/bin; cp -p gpusensor new; mv new gpusensor")
	const programs = "for pid in $(pgrep -x gpusensor-jsv); do readlink /proc/$pid/exe; done | sort -u"
	wantEqual(t, c.Master.Run(programs), c.Dir+"/bin/gpusensor (deleted)")
	c.Master.Await(submitMany + `[ "$(` + programs + `)" = $CELL/bin/gpusensor ]`)
}

func TestSetupNamesEarlierJobsAndDriversThatDoNotAnswer(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, "true")
	alice := c.Master.As("alice")
	c.Nodes[1].GPUs.InitError = int64(nvml.ERROR_DRIVER_NOT_LOADED)
	job := submit(alice, "-l h=node01 -b y sleep 600")
	alice.Await("qstat -s r | grep -q node01")
	const noDriver = "any cards of node02, whose driver does not answer."
	for range 2 {
		leftOpen := lastLine(c.Master.Run("gpusensor setup"))
		wantEqual(t, leftOpen, "Left open: any jobs that began earlier on node01; "+noDriver)
	}
	alice.Run("qdel " + job)
	alice.Await(`[ -z "$(qstat)" ]`)
	wantEqual(t, lastLine(c.Master.Run("gpusensor setup")), "Left open: "+noDriver)

	c.Master.Run(editGlobal("shepherd_cmd", "/site/shepherd"))
	awaitFinding(t, c.Master, "shepherd_cmd has changed since setup, and the task wrapper hides it on node01")
}
