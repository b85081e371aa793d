package e2e

import (
	"fmt"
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
	c = gpuCell(t, "--queue all.q --parallel", []int{2, 2}[:hosts]...)
	c.Write("rank", rankScript)
	for _, host := range c.Nodes {
		host.GPUs.Cards[0].NUMANode = 1
		host.Run(fmt.Sprintf(`mount -t tmpfs nodes /sys/devices/system/node; cd /sys/devices/system/node; mkdir node0 node1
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
		return fmt.Sprintf("%[1]s rank=0 gpus=0 of=0,1 cpus=%[2]d\n%[1]s rank=1 gpus=1 of=0,1 cpus=%[3]d", host, node1, node0)
	}
	// The hosts share this machine's /tmp and process ids, so each needs its own session directory.
	c.Write("mpi", "export PATH=$SGE_BINARY_PATH:$PATH\nmpirun --mca orte_tmpdir_base /run/jobs "+c.Dir+"/bin/gpusensor exec -- ./rank\n")
	alice := c.Master.As("alice")
	wantEqual(t, sortedLines(runJob(alice, "-pe smp 2 -l gpu=1,h=node01 mpi")), ranks("node01"))
	wantEqual(t, sortedLines(runJob(alice, "-pe mpi 4 -l gpu=1 mpi")), ranks("node01")+"\n"+ranks("node02"))
	wantNothingLeft(t, c)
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
