package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// release builds an earlier one.
func release(t *testing.T, commit string) string {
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

// Its hooks had no launcher.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, release(t, "f100df0"), 2)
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

// It stored a site file and a record, and no intent.
func TestUpgradeFromTheSecondRelease(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, release(t, "0bf7b07"), 2)
	alice := c.Master.As("alice")
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	c.Nodes[1].GPUs.Fill(3, testdriver.A100)
	c.Nodes[1].GPUs.Partition(1, "1g.10gb", "3g.40gb")
	c.Nodes[1].EnableMIG()
	c.Master.Run(addComplexes("gpus gpus INT <= YES JOB 0 0") + "qconf -mattr exechost complex_values gpus=9 node01; " +
		"qconf -mattr queue prolog " + c.Write("own-prolog", "#!/bin/sh\ntouch "+c.Dir+"/work/prolog.$JOB_ID\n") + " all.q")
	before := c.Master.Run(wholeConfiguration)
	equip(c, "--queue all.q --parallel --by-model --share node02:2 --force", nil)
	letExecdCatchUp(c)
	requests := []string{"gpus=1,cuda.model='*t4*'", "mig.3g.40gb=1", "gpu_mem=10G"}
	var across, given []string
	for _, request := range requests {
		runJob(alice, "-l "+request+" probe")
		job, cards := hold(alice, "-l "+request)
		across, given = append(across, job), append(given, cards)
	}
	const records = "gpusensor usage --cluster --csv | cut -d, -f1,2 | grep -qx alice,6"
	alice.Await(records)
	ofRelease := c.Master.Run(wholeConfiguration)

	c.Install(program)
	c.Master.Await("[ $(qconf -se node01 -se node02 | grep -c cuda.confinement=ok) = 2 ]")
	wantEqual(t, c.Master.Run("gpusensor setup --export | tee setup.yaml"), "version: 1\npath: "+c.Dir+`/bin/gpusensor
cover:
  - queues: [all.q]
    parallel: true
count: [gpus]
by_model: true
share: {node02: [2]}
copy_queues: [all.q]`)
	wantEqual(t, c.Master.Run(wholeConfiguration), ofRelease)
	wantText(t, runJob(alice, "-l gpus=1,cuda.model='*h100*' probe"), "visible=0 ")

	// Plain setup keeps all that was asked for then, and the jobs that ran meanwhile keep their cards and their records.
	c.Master.Run("gpusensor setup")
	for i, request := range requests {
		wantEqual(t, finish(alice, across[i]), given[i])
		job := submit(alice, "-l "+request+" probe")
		wantEqual(t, finish(alice, job), given[i])
		alice.Run("[ -e prolog." + job + " ]")
	}
	alice.Await(strings.Replace(records, "alice,6", "alice,10", 1))
	c.Master.Await("gpusensor doctor")
	wantNothingLeft(t, c)
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
