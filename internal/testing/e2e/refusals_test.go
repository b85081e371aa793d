package e2e

import (
	"testing"

	"gpusensor/internal/testing/testdriver"
)

const inventory = "$CELL/spool/node01/gpusensor.inventory"

func TestDriverGoneWithoutAnInventory(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q", 2)
	blindScheduler(c)
	node, alice := c.Nodes[0], c.Master.As("alice")
	for _, damage := range []string{"truncate -s 30 " + inventory, "rm " + inventory} {
		node.GPUs.InitError = 9
		node.Run(damage)
		job := submit(alice, "-l gpu=1 probe")
		alice.Await("grep -q 'is requeued: cannot read the GPUs: Driver Not Loaded' out." + job)
		wantEqual(t, alice.Run("grep -c visible out."+job+" || true"), "0")
		node.GPUs.InitError = 0
		wantText(t, finish(alice, job), "visible=0 host=0 open=1ctl")
	}

	// Now it looks like a host that never had a card, and may not ask qmaster.
	node.GPUs.InitError = 9
	c.Master.Run("qconf -dh node01 -ds node01")
	wantEqual(t, runJob(alice, "-N gpu probe gpu"), untouched)
	wantEqual(t, runJob(alice, "-l gpu=0 probe"), untouched)
	job := submit(alice, "-l gpu=1 probe")
	alice.Await("grep -q 'is requeued: qstat' out." + job)
}

func TestFullRun(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run("qconf -mattr queue tmpdir /var/log all.q")
	running, _ := hold(alice, "-l gpu=1")
	node.Run("mount -o remount,size=1M /run; cat /dev/zero >/run/filler 2>/dev/null || true")
	node.GPUs.RaiseXID(1, 48)
	awaitUsable(c, 0)
	awaitFinding(t, node, "this host's GPUs: /run is full")
	awaitFinding(t, c.Master, "error on node01: /run is full")
	wantText(t, node.Syslog(), "/run is full", "GPU 1 raised hardware XID 48")
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	finish(alice, running)
	wantText(t, node.Run("gpusensor usage --by job --csv"), "\n"+running+",alice,1,")

	blindScheduler(c)
	node.Run("cat /dev/zero >>/run/filler 2>/dev/null || true")
	job := submit(alice, "-l gpu=2 probe")
	alice.Await("grep -q 'is requeued: /run is full' out." + job)
	node.Run("rm /run/filler")
	alice.Await("grep -q 'GPU 1: hardware XID 48' out." + job)
	alice.Run("qdel " + job)
	wantNothingLeft(t, c)
}

func TestDamagedOrRemovedState(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Write("leaver", "setsid -f sleep 986; . ./holder")
	leaveProcess := func(damage string) string {
		job := submit(alice, "-l gpu=1 leaver")
		alice.Await("grep -q visible out." + job)
		node.Run("cd /run/gpusensor; note=cgroups/" + job + ".1; " + damage)
		return job
	}
	node.GPUs.RaiseXID(1, 48)
	awaitUsable(c, 1)
	node.Run("rm -r /run/gpusensor")
	node.Await("gpusensor status | grep -q 'GPU 1: hardware XID 48'")

	job := leaveProcess("rm $note")
	node.Await("[ -s /run/gpusensor/cgroups/" + job + ".1 ]")
	node.Run(`echo x >/run/gpusensor/cgroups/` + job + `.1
		kill -9 $(cat $CELL/spool/node01/active_jobs/` + job + `.1/pid)`)
	node.Await("! pgrep -fx 'sleep 986'")
	c.Master.Run("qmod -cq '*' || true")

	blindScheduler(c) // so that only the hooks can repair it
	for _, damage := range []string{
		"echo '{' >$note",
		": >$note",
		`echo '{"version":1,"state":{}}' >$note`,
		"rm $note",
		"rm -r cgroups lock",
		"rm -r /run/gpusensor",
	} {
		finish(alice, leaveProcess(damage))
		wantFailure(t, node, "pgrep -fx 'sleep 986'", 1)
		wantNothingLeft(t, c)
	}
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=0 open=1ctl")

	// What a job without GPUs leaves running is not killed for want of its record.
	finish(alice, submit(alice, "leaver"))
	node.Run("rm -r /run/gpusensor")
	runJob(alice, "-l gpu=1 probe")
	node.Run("pgrep -fx 'sleep 986'")
}

func TestTaskOnAHostWithoutCardsThatMayNotAskQmaster(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 0)
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0") + "qconf -dh node02 -ds node02")
	c.Write("tasks", "./probe; qrsh -inherit -cwd node02 $PWD/probe")
	output := runJob(c.Master.As("alice"), "-pe mpi 2 -masterq all.q@node01 -l gpu=1 tasks")
	wantEqual(t, output, chargedOnce(1)+"\nvisible=0 host=0 open=1ctl\n"+untouched)
}

func TestPrologChecksTheRealCards(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	blindScheduler(c)
	node, alice := c.Nodes[0], c.Master.As("alice")
	h100s := node.GPUs.Cards
	node.GPUs.Fill(4, testdriver.L40S)
	node.GPUs.Cards[1], node.GPUs.Cards[3] = h100s[1], h100s[3]
	node.Configure("version: 1\njobs: {wait: 1s}\n")
	for _, request := range []string{"cuda.model='*h100*'", "cuda.mem=80G", "cuda.cc=9"} {
		wantEqual(t, runJob(alice, "-l gpu=1,"+request+" probe"), "visible=0 host=1 open=2ctl")
	}
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), "visible=0,1 host=0,2 open=13ctl") // the smaller ones
	wantText(t, runJob(alice, "-l gpu=3 probe"), "gets GPUs of different models on node01", "visible=0,1,2")
	job := submit(alice, "-l gpu=3,cuda.model='*h100*' probe")
	alice.Await("grep -q 'the job needs 3, and 2 can be given; GPU 0: its model is NVIDIA_L40S, and the job asks for .h100.' out." + job)
}

func TestRefusedQrsh(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--policy=false", 2)
	blindScheduler(c)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.Run("gpusensor drain 1 --reason fan")
	const qrsh = "timeout -s KILL 100 qrsh -cwd "
	wantFailure(t, alice, qrsh+"-now n -l gpu=0.5 touch ran", 1,
		"is refused: the request gpu=0.5 cannot be served", "hint: submit the job again")
	node.Configure("version: 1\njobs: {wait: 1s, give_up_after: 1s}\n")
	wantFailure(t, alice, qrsh+"-now n -l gpu=2 touch ran", 1,
		"is refused: too few GPUs are free", "GPU 1: drained: fan")
	// A plain qrsh gives up by itself when the machine is slow, and then says nothing.
	alice.Await("! " + qrsh + "-l gpu=2 touch ran 2>told && grep -q 'add -now n to wait' told")
	wantEqual(t, alice.Run("ls ran 2>/dev/null || true"), "")

	// A shell cannot be told, but does not wait for ever.
	wantText(t, alice.Run("script -qc '"+qrsh+"-now n -l gpu=0.5; echo status $?' /dev/null </dev/null"), "status 1")
	c.Master.Await("! qstat -u '*' | grep -q .")
	wantNothingLeft(t, c)
}
