package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/text"
)

// allReduce prints in one write, since torchrun gives its workers one pipe.
const allReduce = `import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"{os.uname().nodename} rank {dist.get_rank()} of {dist.get_world_size()} sum {total.item()}\n", end="")
dist.destroy_process_group()
`

// standInPython adds the ranks up as allReduce does: they meet by MASTER_ADDR and MASTER_PORT, but in files.
const standInPython = `#!/bin/sh
[ -f "$1" ] && [ "$(getent hosts "$MASTER_ADDR")" ] || exit 1
meeting=meeting.$JOB_ID.$MASTER_ADDR.$MASTER_PORT
echo $((RANK + 1)) >>$meeting
until [ $(wc -l <$meeting) = $WORLD_SIZE ]; do sleep 0.1; done
echo "$(hostname) rank $RANK of $WORLD_SIZE sum $(($(paste -s -d + $meeting)))"
`

// standInTorchrun takes its options from the variables, as torchrun does.
const standInTorchrun = `#!/bin/sh
export MASTER_ADDR=$PET_MASTER_ADDR MASTER_PORT=$PET_MASTER_PORT WORLD_SIZE=$((PET_NNODES * PET_NPROC_PER_NODE))
for rank in $(seq 0 $((PET_NPROC_PER_NODE - 1))); do RANK=$((PET_NODE_RANK * PET_NPROC_PER_NODE + rank)) python "$@" & done
wait
`

// activate returns a script that activates an environment with python and torchrun: that of the variable
// TORCHRUN if it names one, and else stand-ins.
func activate(c *testcell.Cell) string {
	c.Master.Run("mkdir -p venv")
	c.Write("train.py", allReduce)
	torchrun := os.Getenv("TORCHRUN")
	if torchrun == "" {
		c.Write("venv/python", standInPython)
		torchrun = c.Write("venv/torchrun", standInTorchrun)
	}
	return "PATH=" + filepath.Dir(torchrun) + ":$PATH; "
}

func linesWith(output, part string) string {
	lacksPart := func(line string) bool { return !strings.Contains(line, part) }
	lines := slices.DeleteFunc(strings.Split(output, "\n"), lacksPart)
	return strings.Join(slices.Sorted(slices.Values(lines)), "\n")
}

// wantSum takes the ranks of each host, and accepts either host as the first.
func wantSum(t *testing.T, output string, first, second int) {
	t.Helper()
	hosts, all := []string{"node01", "node02"}, first+second
	if strings.Contains(output, "node02 rank 0 ") {
		slices.Reverse(hosts)
	}
	var want []string
	for rank := range all {
		want = append(want, fmt.Sprintf("%s rank %d of %d sum %d", hosts[min(rank/first, 1)], rank, all, all*(all+1)/2))
	}
	if slices.Sort(want); linesWith(output, " sum ") != strings.Join(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", output, strings.Join(want, "\n"))
	}
}

func TestOneLineTrainsOnTwoHosts(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4, 4)
	alice, venv := c.Master.As("alice"), activate(c)
	run := func(arguments string) string {
		id := alice.Run(venv + "qsub -terse " + arguments)
		alice.Await("! qstat -j " + id)
		return alice.Run("cat ~/*.[eo]" + id)
	}
	wantSum(t, run("-pe gpus 8 -b y gpusensor launch python train.py"), 4, 4)
	wantSum(t, run("-pe gpus 4 -l gpu=2,cuda.cores=5 -b y gpusensor launch --per-host torchrun train.py"), 2, 2)

	words := []string{"two  blanks", `"it's"`, "$HOME", "", "*", "a;b", "--label"}
	c.Write("show",
		"#!/bin/sh\necho $(./probe) $LOCAL_RANK/$LOCAL_WORLD_SIZE $NODE_RANK $NSLOTS $OWN \"$(printf '<%s>' \"$@\")\"\n")
	var typed, want []string
	for _, word := range words {
		typed = append(typed, text.Quote(word))
	}
	for rank, place := range []string{"0/3 0", "1/3 0", "2/3 0", "0/2 1", "1/2 1"} {
		visible := []string{"0,1,2", "0,1"}[rank/3]
		want = append(want, fmt.Sprintf("%d: visible=%s host=0,1,2 open=123ctl %s 24 mine <%s>",
			rank, visible, place, strings.Join(words, "><")))
	}
	shown := run("-pe gpus 5 -v OWN=mine -b y gpusensor launch --label ./show " + strings.Join(typed, " "))
	wantEqual(t, linesWith(shown, "visible"), strings.Join(want, "\n"))

	c.Write("waiter", waiter)
	wantText(t, runJob(alice, "-pe gpus 2 -l gpu=1,s_rt=8 -b y gpusensor launch ./waiter"), "saved 0", "saved 1")
	wantNoRankLeft(c)

	c.Master.Await("gpusensor job 1 | grep -c '^node0[12]: ' | grep -qx 2")
	wantFailure(t, alice, "qsub -pe gpus 1 -b y gpusensor launch sh -c 'echo a\necho b'", 1,
		"Put the command in a script")
	wantFailure(t, alice, "qsub -pe per_host.16 32 -b y true", 1, "only for jobs with GPUs")
	wantFailure(t, alice, "qsub -pe gpus 9 -b y true", 1, "there are 2 hosts with 4 GPUs and 16 slots. Use -pe gpus 8")
	wantNothingLeft(t, c)
}

// waiter saves a checkpoint for each notify signal, and leaves a process in a session of its own.
// It fails when told to.
const waiter = `#!/bin/bash
trap 'echo "saved $RANK"' USR1 USR2
setsid sleep 987 &
echo "ready $RANK $(hostname)"
until [ -e fail.$JOB_ID.$RANK ]; do sleep 0.1 & wait $!; done
exit 7
`

func startWaiters(alice *testcell.Host, request string, ranks int) string {
	id := submit(alice, request+" -b y gpusensor launch ./waiter")
	alice.Await(fmt.Sprintf("[ $(grep -c ready out.%s) = %d ]", id, ranks))
	return id
}

func wantNoRankLeft(c *testcell.Cell) {
	c.Master.Await("! pgrep -u alice") // in the cell's own process ids
}

func TestLaunchedRanksHoldTheirCardsAndEndTogether(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 2)
	c.Write("waiter", waiter)
	c.Master.Run("qconf -mattr queue notify 3 all.q")
	alice, bob := c.Master.As("alice"), c.Master.As("bob")

	id := startWaiters(alice, "-pe gpus 4 -masterq all.q@node01", 4)
	other := submit(bob, "-w e -l gpu=1,h=node02 probe")
	wantText(t, bob.Run("gpusensor why "+other), "asks for 1 GPU; none is free")
	status := c.Master.Run("gpusensor status --cluster")
	if !regexp.MustCompile(`HBM3 +2 +\S+ +0 +4 +0 `).MatchString(status) {
		t.Errorf("not 0 free and 4 in use:\n%s", status)
	}
	wantEqual(t, jobState(c, other), "qw")
	c.Nodes[1].GPUs.Cards[1].UncorrectedECC = 2
	c.Master.Run("touch fail." + id + ".3")
	wantText(t, finish(alice, id), "gpusensor: rank 3 failed first, on node02 with GPU 1: it exited with status 7\n"+
		"on node02, GPU 1 failed: 2 uncorrected ECC errors")
	if !c.OCS { // whose qacct has 0 for such a job, with or without gpusensor
		c.Master.Await("qacct -j " + id + " | grep '^exit_status  *7'")
	}
	wantText(t, finish(bob, other), "host=0 ")
	wantNoRankLeft(c)

	lacksCard := submit(alice, "-pe gpus 4 -R n -b y true")
	id = startWaiters(alice, "-pe gpus 2 -l gpu=1 -notify", 2)
	wantText(t, alice.Run("gpusensor why "+lacksCard), "needs 2 hosts, each with 2 GPUs in service; there is only 1")
	alice.Run("qdel " + lacksCard + " " + id)
	wantEqual(t, linesWith(finish(alice, id), "saved"), "saved 0\nsaved 1")
	wantNoRankLeft(c)
	wantNothingLeft(t, c)
}

// cutOff makes a host look dead to the others, and returns what undoes that.
func cutOff(host *testcell.Host) (restore func()) {
	host.Run("ip link set uplink down")
	return func() { host.Run("ip link set uplink up") }
}

func TestLaunchInTheSitesOwnEnvironment(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Master.Run("ln -s $CELL/bin/gpusensor /usr/bin; qconf -sp smp | sed 's/smp/gpus/' >pe; qconf -Ap pe\n" +
		addComplexes("gpu gpu INT <= YES YES 0 0"))
	own := c.Master.Run("qconf -sp gpus")
	equip(c, "", []int{3, 1})
	wantEqual(t, c.Master.Run("qconf -sp gpus"), own)
	c.Write("waiter", waiter)
	alice, venv := c.Master.As("alice"), activate(c)
	c.Write("twice", venv+"gpusensor launch true\ngpusensor launch python train.py\n")
	wantSum(t, runJob(alice, "-pe mpi 4 -l gpu=1 -masterq all.q@node01 twice"), 3, 1)
	wantEqual(t, runJob(alice, "-pe mpi 2 -masterq all.q@node01 -b y gpusensor launch --label echo 'a b'"),
		"gpusensor: job 2 has no GPUs on node01, node02\n"+
			"hint: submit this instead: qsub -pe cards 2 -cwd -V -b y gpusensor launch --label echo 'a b'")

	id := startWaiters(alice, "-pe cards 2 -l gpu=1 -masterq all.q@node01", 2)
	restore := cutOff(c.Nodes[1])
	alice.Await("grep 'lost the ranks on node02' out." + id)
	c.Master.Await("! pgrep -u alice 'waiter|sleep|gpusensor|^qrsh$'")
	restore()
	finish(alice, id)
	wantNothingLeft(t, c)
}

func TestLaunchedRanksAreBoundNearTheirCards(t *testing.T) {
	t.Parallel()
	c, node0, node1 := twoNodeCell(t, 1)
	wantEqual(t, sortedLines(runJob(c.Master.As("alice"), "-l gpu=2 -b y $CELL/bin/gpusensor launch --label ./rank")),
		fmt.Sprintf("0: node01 rank= gpus=0,1 of=0,1 cpus=%d\n1: node01 rank= gpus=0,1 of=0,1 cpus=%d", node1, node0))
}
