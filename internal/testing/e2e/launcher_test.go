package e2e

import (
	"debug/elf"
	"os/exec"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestLauncherIsStatic(t *testing.T) {
	t.Parallel()
	launcher, err := elf.Open(program + "-hook")
	must(t, err)
	defer func() { _ = launcher.Close() }()
	for _, segment := range launcher.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("it has a segment %v", segment.Type)
		}
	}
}

// largeEnvironment exports 500 KB.
const largeEnvironment = `for i in {1..100}; do export LARGE$i=$(printf %5000s | tr ' ' x); done; `

func TestNoLimitPutsAQueueInError(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	alice := c.Master.As("alice")
	_, cannotLift := c.Master.Try("ulimit -v 1000000; ulimit -v unlimited")
	for limit, advice := range map[string]string{
		"h_vmem=4": "h_vmem=1G", "h_vmem=1M": "h_vmem=1G", "h_vmem=100M": "h_vmem=1G", "s_vmem=4": "", "h_data=4": "h_data=1G", "h_data=16M": "h_data=1G",
		"h_stack=4M": "", "h_fsize=1": "", "h_cpu=1": "",
	} {
		job := alice.Run(largeEnvironment + "qsub -terse -V -v GLIBC_TUNABLES=glibc.malloc.top_pad=0x7fffffff -cwd -j y -o 'out.$JOB_ID' -l gpu=1," + limit + " probe")
		output := finish(alice, job)
		wantNoText(t, output, "goroutine", "runtime")
		if cannotLift != 0 && advice != "" {
			wantEqual(t, output, "gpusensor: this job's limits are too low for its prolog, and cannot be lifted on this host; submit it again with -l "+advice+" or more")
		}
		if inError, _ := c.Master.Try("qselect -qs E 2>/dev/null"); inError != "" {
			t.Fatalf("%s puts %s in error", limit, inError)
		}
	}
	wantNothingLeft(t, c)
}

// Linux starts no program then, so only the task wrapper, which has no limits, can step in.
func TestEnvironmentThatOutgrowsTheStack(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 1)
	alice := c.Master.As("alice")
	job := alice.Run(largeEnvironment + "qsub -terse -V -l gpu=1,h_stack=4k probe")
	alice.Await("qstat -j " + job + " | grep -q 'submit it again with -l h_stack=3M or more'")
	job = alice.Run(largeEnvironment + "qsub -terse -V -cwd -j y -o 'out.$JOB_ID' -l gpu=1,h_stack=3M probe")
	wantEqual(t, finish(alice, job), "visible=0 host=0 open=0ctl")

	// No stack is large enough for this.
	job = alice.Run(`(ulimit -s unlimited; for i in {1..52}; do export HUGE$i=$(printf %120000s | tr ' ' x); done
		printf -- '-v LAST%s=%0100000d\n' 1 0 2 0 >options; qsub -terse -V -@ options -l gpu=1 probe)`)
	alice.Await("qstat -j " + job + " | grep -q 'its environment is larger than Linux allows'")
	wantNothingLeft(t, c)
}

// firstRelease builds the release whose hooks had no launcher.
func firstRelease(t *testing.T) string {
	const commit = "f100df0"
	if testing.Short() {
		t.Skip("is for a cell")
	}
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		t.Skip("needs the repository's history")
	}
	dir := t.TempDir()
	shell(t, nil, "cd "+repository+"; git archive "+commit+" | tar -xC "+dir+"; make -s -C "+dir+" build")
	return dir + "/bin/gpusensor"
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, firstRelease(t), 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run(`qconf -sq all.q | sed 's/^qname.*/qname other.q/' >queue; qconf -Aq queue; qmod -d other.q`)
	before := c.Master.Run(wholeConfiguration)
	equip(c, "--queue all.q,other.q --parallel", []int{4, 4})
	letExecdCatchUp(c)
	c.Master.Run(`qconf -mattr pe start_proc_args "root@$CELL/bin/gpusensor prolog" smp`)
	node.Run("gpusensor drain 3 --reason fan")
	acrossPackage, _ := hold(alice, "-l gpu=1,h=node01")

	c.Install(program)
	c.Master.Await("[ $(qconf -se node01 -se node02 | grep -c cuda.hook=1) = 2 ]")
	acrossSetup, given := hold(alice, "-l gpu=1,h=node01")
	alice.Await("gpusensor status --cluster | grep -E 'node01 .* 1 +2 +1$'")
	wantEqual(t, given, "visible=0 host=0 open=3ctl")
	wantEqual(t, finish(alice, acrossPackage), "visible=0 host=2 open=1ctl")
	wantFailure(t, c.Master, "gpusensor doctor", 1, "those of all.q, other.q are missing or out of date",
		"a job that cannot be confined runs anyway", "fix: gpusensor setup --queue all.q,other.q --parallel\n",
		"not every queue of node01, node02 is covered")
	c.Master.Run(awaitFinding(t, c.Master, "the start_proc_args of smp runs without gpusensor-hook"))
	wantEqual(t, c.Master.Run("gpusensor setup --export | tee setup.yaml"), "version: 1\npath: "+c.Dir+`/bin/gpusensor
cover:
  - queues: [all.q, other.q]
    parallel: true
count: [gpu]`)

	// A host whose package is not whole keeps the old form in force.
	c.Master.Run("mv $CELL/bin/gpusensor-hook .")
	c.Master.Await("qconf -se node01 | grep -q cuda.hook=0")
	wantFailure(t, c.Master, "gpusensor setup --from setup.yaml", 1, "gpusensor-hook is missing on node01")
	wantNoText(t, c.Master.Run("qconf -sq all.q"), "gpusensor-hook")
	c.Master.Run("mv gpusensor-hook $CELL/bin")
	c.Master.Await("[ $(qconf -se node01 -se node02 | grep -c cuda.hook=1) = 2 ]")

	c.Master.Run("gpusensor setup")
	wantEqual(t, runJob(alice, "-l gpu=1,h=node02 probe"), "visible=0 host=0 open=3ctl")
	c.Master.Run("gpusensor setup --from setup.yaml")
	wantNoText(t, c.Master.Run(wholeConfiguration), "gpusensor prolog", "gpusensor epilog")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q,other.q --parallel"), "Nothing to change")
	wantEqual(t, runJob(alice, "-pe smp 1 -l gpu=2,h=node01 probe"), "visible=0,1 host=1,2 open=12ctl")
	wantEqual(t, finish(alice, acrossSetup), given)
	wantText(t, node.Run("gpusensor usage --csv; gpusensor resume "+testdriver.UUID(3)), "\nalice,3,", "no longer drained")
	c.Master.Await("gpusensor doctor")
	wantNothingLeft(t, c)
	wantText(t, c.Master.Run("gpusensor uninstall --all"), "no record of whether setup added gpu")
	c.Master.Run("gpusensor uninstall --all --force")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
