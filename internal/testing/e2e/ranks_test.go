package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

const rankScript = `#!/bin/sh
echo $(hostname) rank=$OMPI_COMM_WORLD_LOCAL_RANK gpus=$CUDA_VISIBLE_DEVICES of=$SGE_GPU cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/$$/status)
`

// twoNodeCell makes its hosts see two of this machine's CPUs as NUMA nodes 0 and 1, and
// gives each two GPUs: the first on node 1, the second on node 0.
func twoNodeCell(t *testing.T, hosts int) (c *testcell.Cell, node0, node1 int) {
	allowed, err := cpus.Affinity(0)
	testcell.Require(t, err == nil && allowed.Size() >= 2, "needs two CPUs")
	node0, node1 = allowed.List()[0], allowed.List()[1]
	c = gpuCell(t, "", []int{2, 2}[:hosts]...)
	c.Write("rank", rankScript)
	for _, host := range c.Nodes {
		host.GPUs.Cards[0].NUMANode = 1
		host.Run(fmt.Sprintf(`mount -t tmpfs nodes /sys/devices/system/node
			cd /sys/devices/system/node
			mkdir node0 node1
			echo %d >node0/cpulist; echo %s >node0/cpumap; echo %d >node1/cpulist; echo %s >node1/cpumap
			for cpu in %[1]d %[3]d; do
				echo $cpu >/run/threads$cpu; mount --bind /run/threads$cpu ../cpu/cpu$cpu/topology/thread_siblings_list
			done`, node0, cpus.Hex(cpuset.New(node0))[2:], node1, cpus.Hex(cpuset.New(node1))[2:]))
	}
	return c, node0, node1
}

func TestMpirunGivesEachRankItsGPUAndCPUs(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("mpirun")
	testcell.Require(t, err == nil, "needs Open MPI")
	c, node0, node1 := twoNodeCell(t, 2)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
	ranks := func(host string) string {
		return fmt.Sprintf("%[1]s rank=0 gpus=0 of=0,1 cpus=%[2]d\n%[1]s rank=1 gpus=1 of=0,1 cpus=%[3]d",
			host, node1, node0)
	}
	// The hosts share this machine's /tmp and process ids, so each needs its own session directory.
	c.Write("mpi", "export PATH=$SGE_BINARY_PATH:$PATH\nmpirun --mca orte_tmpdir_base /run/jobs "+c.Dir+"/bin/gpusensor exec -- ./rank\n")
	alice := c.Master.As("alice")
	wantEqual(t, sortedLines(runJob(alice, "-pe smp 2 -l gpu=1,h=node01 mpi")), ranks("node01"))
	wantEqual(t, sortedLines(runJob(alice, "-pe mpi 4 -l gpu=1 mpi")), ranks("node01")+"\n"+ranks("node02"))
	wantNothingLeft(t, c)
}

// gpusScript prints its argument, the rank and the rank's variables.
const gpusScript = `#!/bin/sh
echo $1 $(hostname) $MPI_LOCALRANKID$OMPI_COMM_WORLD_LOCAL_RANK: $CUDA_VISIBLE_DEVICES of $SGE_GPU
`

// installMPICH makes MPICH's launcher mpiexec.hydra on all hosts.
func installMPICH(t *testing.T, c *testcell.Cell) {
	c.Master.Run(fmt.Sprintf(`cp %[1]s/usr/bin/*hydra* /usr/bin
		cp -P %[1]s/usr/lib/*/libslurm.so* /usr/lib`, testcell.Unpacked(t, "mpich")))
}

// launchers start a program once for each slot. The hosts share this machine's /tmp and process
// ids, so Open MPI needs a session directory on each.
var launchers = map[string]string{
	"MPICH":    "mpiexec.hydra",
	"Open MPI": "mpirun --mca orte_tmpdir_base /run/jobs --oversubscribe",
}

// launcherCell has two hosts with four GPUs, whose UUIDs begin with GPU-node01 and GPU-node02.
// Its count is per slot.
func launcherCell(t *testing.T, flags string) *testcell.Cell {
	_, err := exec.LookPath("mpirun")
	testcell.Require(t, err == nil, "needs Open MPI")
	c := testcell.Start(t, program, 2)
	installMPICH(t, c)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
	for _, host := range c.Nodes {
		host.GPUs.Fill(4, testdriver.H100)
		for i := range 4 {
			testdriver.SetText(host.GPUs.Cards[i].UUID[:], fmt.Sprintf("GPU-%s-%d", host.Name, i))
		}
	}
	equip(c, flags, nil)
	c.Write("gpus", gpusScript)
	return c
}

// wantRanks runs a job in which LAUNCH stands for a launcher and gpusensor exec, and compares its sorted output.
func wantRanks(t *testing.T, c *testcell.Cell, launcher, request, script string, want ...string) {
	t.Helper()
	launch := launchers[launcher] + " " + c.Dir + "/bin/gpusensor exec"
	c.Write("mpi", "export PATH=$SGE_BINARY_PATH:$PATH\n"+strings.ReplaceAll(script, "LAUNCH", launch)+"\n")
	got := sortedLines(runJob(c.Master.As("alice"), request+" mpi"))
	if got != strings.Join(want, "\n") {
		t.Errorf("%s, %s, %s:\n%s\nwant:\n%s", launcher, request, script, got, strings.Join(want, "\n"))
	}
}

// giveSlots sets how many slots each host has, and returns a request for all, with a card for each.
func giveSlots(c *testcell.Cell, master, other int) string {
	c.Master.Run(fmt.Sprintf("qconf -rattr queue slots '1,[node01=%d],[node02=%d]' all.q", master, other))
	return fmt.Sprintf("-pe mpi %d -l gpu=1 -masterq all.q@node01", master+other)
}

func TestRanksGetTheCardsOfTheirOwnHost(t *testing.T) {
	t.Parallel()
	c := launcherCell(t, "")
	c.Nodes[0].Run("gpusensor drain 2; gpusensor drain 3")
	c.Nodes[1].Run("gpusensor drain 0; gpusensor drain 1")
	for jobs, names := range map[string]struct{ master, other [2]string }{
		"":                      {[2]string{"0", "1"}, [2]string{"0", "1"}},
		"visible_devices: uuid": {[2]string{"GPU-node01-0", "GPU-node01-1"}, [2]string{"GPU-node02-2", "GPU-node02-3"}},
		"confine: false":        {[2]string{"0", "1"}, [2]string{"2", "3"}},
	} {
		for _, host := range c.Nodes {
			host.Configure("version: 1\njobs: {" + jobs + "}\n")
		}
		master, other := names.master, names.other
		for launcher := range launchers {
			both := other[0] + "," + other[1]
			wantRanks(t, c, launcher, giveSlots(c, 1, 2), "LAUNCH ./gpus split; LAUNCH --keep-gpus ./gpus whole",
				"split node01 0: "+master[0]+" of 0",
				"split node02 0: "+other[0]+" of 2,3", "split node02 1: "+other[1]+" of 2,3",
				"whole node01 0: "+master[0]+" of 0",
				"whole node02 0: "+both+" of 2,3", "whole node02 1: "+both+" of 2,3")
		}
		wantRanks(t, c, "MPICH", giveSlots(c, 2, 1), "LAUNCH ./gpus split; CUDA_VISIBLE_DEVICES=-1 LAUNCH ./gpus none",
			"none node01 0: -1 of 0,1", "none node01 1: -1 of 0,1", "none node02 0: -1 of 2",
			"split node01 0: "+master[0]+" of 0,1", "split node01 1: "+master[1]+" of 0,1",
			"split node02 0: "+other[0]+" of 2")
		if !strings.Contains(jobs, "uuid") {
			wantRanks(t, c, "MPICH", giveSlots(c, 2, 2), "CUDA_VISIBLE_DEVICES=1 LAUNCH ./gpus second",
				"second node01 0: 1 of 0,1", "second node01 1: 1 of 0,1",
				"second node02 0: "+other[1]+" of 2,3", "second node02 1: "+other[1]+" of 2,3")
		}
	}
	wantNothingLeft(t, c)
}

func TestRanksWhereOneHostHasNoCards(t *testing.T) {
	t.Parallel()
	c := launcherCell(t, "")
	job := 0
	if c.OCS { // only scopes can leave the master without cards
		c.Master.Run("qconf -mattr pe job_is_first_task TRUE mpi")
		for launcher := range launchers {
			job++
			wantRanks(t, c, launcher, "-pe mpi 2 -scope master -q all.q@node01 -scope slave -q all.q@node02 -l gpu=1",
				"LAUNCH ./gpus rank",
				"rank node01 0: of", "rank node02 0: 0 of 0")
		}
	}
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0"))
	for launcher := range launchers {
		job++
		wantRanks(t, c, launcher, "-pe mpi 2 -l gpu=1 -masterq all.q@node01",
			"LAUNCH ./gpus split; LAUNCH --keep-gpus ./gpus whole", chargedOnce(job),
			"split node01 0: 0 of 0", "split node02 0: of", "whole node01 0: 0 of 0", "whole node02 0: of")
	}
}

func TestRanksWithoutTheTaskWrapperAreTold(t *testing.T) {
	t.Parallel()
	c := launcherCell(t, "--queue all.q")
	c.Master.Run("qconf -dconf node01,node02; " + editGlobal("shepherd_cmd", "none")) // as an earlier release has set it up
	letExecdCatchUp(c)
	const request = "-pe mpi 2 -l gpu=1 -masterq all.q@node01"
	const remedy = "an administrator can install the task wrapper with gpusensor setup"
	const told = "gpusensor: job %d.1 is given GPUs only on node01, and none on node02, since gpusensor's task wrapper is not installed"
	wantRanks(t, c, "MPICH", request, "LAUNCH ./gpus rank", fmt.Sprintf(told, 1),
		"gpusensor: the job was granted no GPUs on this host, so its ranks go by the master host's CUDA_VISIBLE_DEVICES=0; "+remedy,
		"rank node01 0: 0 of 0", "rank node02 0: 0 of 0")
	other, _ := hold(c.Master.As("bob"), "-l gpu=1,h=node02")
	for i, launcher := range []string{"MPICH", "Open MPI"} {
		wantRanks(t, c, launcher, request, "LAUNCH ./gpus rank", fmt.Sprintf(told, 3+i),
			"gpusensor: the job was granted no GPUs on this host, so its ranks get none; "+remedy,
			"rank node01 0: 0 of 0", "rank node02 0: of")
	}
	finish(c.Master, other)
	// Under an empty /run, a rank is as in a container.
	c.Write("contained", "#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs run /run; exec \"$@\"' - \"$@\"\n")
	c.Write("mpi", "PATH=$SGE_BINARY_PATH:$PATH mpiexec.hydra ./contained "+c.Dir+"/bin/gpusensor exec ./gpus rank\n")
	output := runJob(c.Master.As("alice"), "-pe mpi 2 -l gpu=1 mpi")
	wantText(t, output, "CUDA_VISIBLE_DEVICES=0 may be the master host's")
}

// virtualTorchrun sets what torchrun --virtual-local-rank does, for two workers. The variable
// TORCHRUN can name a real one to test in its place.
const virtualTorchrun = `#!/bin/sh
for rank in 0 1; do
	card=$(echo $CUDA_VISIBLE_DEVICES | cut -d , -f $((rank + 1)))
	RANK=$rank LOCAL_RANK=0 LOCAL_WORLD_SIZE=2 CUDA_VISIBLE_DEVICES=$card "$@"
done
`

func TestVirtualLocalRanksKeepTheirCards(t *testing.T) {
	t.Parallel()
	c, node0, node1 := twoNodeCell(t, 1)
	torchrun := c.Write("torchrun", virtualTorchrun)
	if installed := os.Getenv("TORCHRUN"); installed != "" {
		torchrun = "OMP_NUM_THREADS=1 " + installed + " --master-addr 127.0.0.1 --nproc-per-node 2 --virtual-local-rank --no-python"
	}
	c.Write("train", torchrun+" "+c.Dir+"/bin/gpusensor exec ./rank\n")
	wantText(t, runJob(c.Master.As("alice"), "-l gpu=2 train"),
		fmt.Sprintf("gpus=0 of=0,1 cpus=%d", node1), fmt.Sprintf("gpus=1 of=0,1 cpus=%d", node0))
}

func TestPrologBindsCPUs(t *testing.T) {
	t.Parallel()
	c, node0, node1 := twoNodeCell(t, 1)
	cpusOf := func(request string) string {
		_, list, _ := strings.Cut(runJob(c.Master.As("alice"), request+" rank"), "cpus=")
		return list
	}
	unbound := cpusOf("-l gpu=1")
	c.Nodes[0].Configure("version: 1\njobs: {bind_cpus: true}\n")
	wantEqual(t, cpusOf("-l gpu=1"), fmt.Sprint(node1))
	wantEqual(t, cpusOf("-l gpu=2"), cpuset.New(node0, node1).String())
	wantEqual(t, cpusOf("-l gpu=0"), unbound)
	wantEqual(t, cpusOf("-l gpu=1 -pe smp 2"), unbound)
	binding := map[bool]string{false: "-binding env linear:1", true: "-binstance env -bamount 1"}[c.OCS]
	wantEqual(t, cpusOf("-l gpu=1 "+binding), unbound)
	c.Nodes[0].GPUs.Cards[0].NUMANode = testdriver.Unsupported
	c.Nodes[0].Run("gpusensor drain 1")
	wantEqual(t, cpusOf("-l gpu=1"), unbound)
}

func BenchmarkExec(b *testing.B) {
	m := newMachine(b, 8)
	bare := medianMilliseconds(b, func() *exec.Cmd { return exec.Command("/bin/true") })
	b.ReportMetric(medianMilliseconds(b, func() *exec.Cmd { return m.command("exec", "/bin/true") })-bare, "ms-added")
}
