package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// recordOn records the node, and checks that a replay of the recording gives the same.
func recordOn(t *testing.T, c *testcell.Cell, node *testcell.Host) gpu.Snapshot {
	t.Helper()
	node.Run("gpusensor record host.yaml; gpusensor record --replay host.yaml | diff host.yaml -")
	host, err := source.ReadRecording(filepath.Join(c.Dir, "work", "host.yaml"))
	must(t, err)
	wantEqual(t, host.Fault, gpu.Fault{})
	return host.Snapshot
}

func TestInstancesAreRecordedAndReplayed(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node := c.Nodes[0]
	gpus := node.GPUs
	gpus.Fill(2, testdriver.A100)
	gpus.Partition(0, "7g.80gb")
	withoutNumbers := recordOn(t, c, node)
	numbers := fmt.Sprint(withoutNumbers.CapsMajor.Known, withoutNumbers.Devices[0].Instances[0].CapMinors)
	wantEqual(t, numbers, "false []")

	node.EnableMIG()
	for _, flags := range [][]string{nil, {testdriver.Driver470}} {
		testdriver.Build(t, filepath.Join(c.Dir, "lib"), flags...)
		gpus.Partition(0, "1g.10gb+me", "1c.3g.40gb", "2c.3g.40gb")
		gpus.Cards[0].Instances[0].SetProcess(77, 3<<30)
		small, large := gpu.Known[uint64](10<<30-256<<20), gpu.Known[uint64](40<<30-256<<20)
		unused, idle := gpu.Known[uint64](0), gpu.Known([]int{})
		// Card 0 is /dev/nvidia1.
		want := []gpu.Instance{{
			UUID: gpus.InstanceUUID(0, 0), Profile: "1g.10gb+me", GPUInstance: 1, CapMinors: []int{147, 148},
			TotalBytes: small, UsedBytes: gpu.Known[uint64](3 << 30),
			Processes: gpu.Known([]int{77}), ProcessBytes: []uint64{3 << 30},
		}, {
			UUID: gpus.InstanceUUID(0, 1), Profile: "1c.3g.40gb", GPUInstance: 2, CapMinors: []int{156, 157},
			TotalBytes: large, UsedBytes: unused, Processes: idle,
		}, {
			UUID: gpus.InstanceUUID(0, 2), Profile: "2c.3g.40gb", GPUInstance: 2, ComputeInstance: 1,
			CapMinors:  []int{156, 158},
			TotalBytes: large, UsedBytes: unused, Processes: idle,
		}}
		host := recordOn(t, c, node)
		wantEqual(t, cmp.Diff(want, host.Devices[0].Instances), "")
		wantEqual(t, cmp.Diff(want[2].CapMinors, gpus.CapMinors(0, 2)), "")
		wantEqual(t, cmp.Diff(want[0].ProcessBytes, host.Devices[0].ProcessBytes), "")
		wantEqual(t, host.CapsMajor, gpu.Known(testdriver.CapsMajor))
		wantEqual(t, len(host.Devices[1].Instances), 0)
	}
}

func TestJobWithoutAnInstanceCanOpenNone(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 2)
	useCgroupV2(c.Nodes[1])
	c.Write("caps", testcell.OpenCaps)
	for _, node := range c.Nodes {
		node.EnableMIG()
		node.GPUs.Partition(0, "3g.40gb", "3g.40gb")
		wantText(t, node.As("alice").Run("bash caps"), "caps=1,2,12,13,", ",147,148,")
		wantEqual(t, runJob(c.Master.As("alice"), "-l gpu=1,h="+node.Name+" caps"), "caps=")
	}
	wantNothingLeft(t, c)
}

// BenchmarkReadOfInstances measures what a hook waits for: a new helper and its first read.
func BenchmarkReadOfInstances(b *testing.B) {
	testcell.Require(b, exec.Command("unshare", "--mount", "true").Run() == nil, "needs root, for a private /proc")
	m := newMachine(b, 8)
	testdriver.WriteProc(b, m.dir)
	read := func() *exec.Cmd {
		const script = `mount --bind proc/devices /proc/devices; mount --bind proc/driver /proc/driver
			for i in {1..101}; do
				start=${EPOCHREALTIME/./}
				echo | "$0" "$@" >/dev/null
				echo $((${EPOCHREALTIME/./} - start))
			done`
		command := exec.Command("unshare", append([]string{"--mount", "bash", "-ec", script}, m.command().Args...)...)
		command.Dir, command.Env = m.dir, m.env()
		return command
	}
	for _, unit := range []string{"ms/8-cards", "ms/56-instances"} {
		times, err := read().Output()
		must(b, err)
		b.ReportMetric(medianOfMicroseconds(string(times)), unit)
		for card := range 8 {
			m.gpus.Partition(card, slices.Repeat([]string{"1g.10gb"}, 7)...)
		}
	}
}
