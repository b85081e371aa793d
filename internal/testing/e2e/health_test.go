package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func (m *machine) status() string {
	output, err := m.command("status").CombinedOutput()
	must(m.t, err)
	return string(output)
}

func TestEachFaultHasItsName(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 14)
	cards := &m.gpus.Cards
	for action := range 7 {
		cards[action].RecoveryAction = int64(action + 1)
	}
	cards[7].Failing, cards[8].Failing, cards[9].Failing = 15, 16, 999
	cards[10].FabricState, cards[11].FabricState, cards[12].FabricState, cards[13].FabricState = 1, 2, 3, 3
	cards[12].FabricStatus = 999
	s := m.startSensor()
	s.want("healthy=1", "13.healthy=1", "8.freeMem=85029027840", "8.temperature=")
	wantText(t, m.status(), "GPU 0: the driver asks for a GPU reset", "GPU 1: the driver asks for a reboot", "GPU 2: the driver asks for an end to peer-to-peer traffic",
		"GPU 3: the driver asks for a drain and reset", "GPU 4: the driver asks for a recovery of its IMEX domain", "GPU 5: the driver asks for a reset of its PCI bus",
		"GPU 6: the driver asks for a reboot of the whole system", "GPU 8: it needs a reset: its readings fail with GPU requires reset",
		"GPU 10: its NVSwitch fabric has not been started", "GPU 11: its NVSwitch fabric is still starting", "GPU 12: its NVSwitch fabric failed to start")
	cards[10].FabricState, cards[8].Failing = 3, 0
	s.want("healthy=3", "8.healthy=1", "10.healthy=1")
}

func TestUnavailableEvent(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 4)
	testdriver.SetText(m.gpus.Driver[:], "570.86.15")
	s := m.startSensor()
	s.want("healthy=4")
	for card, xid := range []int64{79, 119, 120} {
		m.gpus.RaiseXID(int64(card), xid)
	}
	s.want("healthy=1", "3.healthy=1")
}

func TestProcessRecordsOfEachDriver(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	m.gpus.Cards[0].Processes = [8]int64{4_000_001, 4_000_002, 4_000_003}
	for _, version := range []string{"530.30.02", "535.43.02", "535.86.10", "535.104.05"} {
		testdriver.SetText(m.gpus.Driver[:], version)
		wantText(t, m.status(), "process 4000001 ", "process 4000002 ", "process 4000003 ")
	}
}

// A GB200 names its CPUs' node, and many nodes that only have memory.
func TestNUMANodeAmongMemoryNodes(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	m.gpus.Cards[0].MoreNUMANodes = 0xffff << 40
	file := filepath.Join(m.dir, "host.yaml")
	must(t, m.command("record", file).Run())
	wantText(t, readFile(t, file), "numa_node: 0")
}

// logXID writes to the node's stand-in for the kernel's log.
func logXID(node *testcell.Host, card, xid int) {
	node.Run(fmt.Sprintf(`echo "4,$(($(wc -l </dev/kmsg) + 1)),1,-;NVRM: Xid (PCI:%s): %d, pid=1, name=python" >>/dev/kmsg`, testdriver.BusID(card), xid))
}

func TestJobIsToldOfItsCardsFaults(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	first, _ := hold(alice, "-l gpu=1")
	second, _ := hold(alice, "-l gpu=1")
	logXID(node, 0, 119)
	node.GPUs.Cards[1].Lost = 15
	awaitValue(c, "cuda.unusable=2")
	node.GPUs.Cards[1].Lost = 0
	wantEqual(t, finish(alice, first), "visible=0 host=0 open=3ctl\ngpusensor: job "+first+".1 on node01: GPU 0 raised hardware XID 119")
	wantText(t, finish(alice, second), "GPU 1 failed: lost: GPU is lost")

	// A job that a fault kills ends before the sensor's next report, and the next starts before it too.
	blindScheduler(c)
	job, _ := hold(alice, "-l gpu=2")
	logXID(node, 2, 31)
	node.GPUs.Cards[3].Lost = 15
	wantText(t, finish(alice, job), "GPU 2 raised XID 31, which usually comes from the program", "GPU 3 failed: lost")
	logXID(node, 1, 79)
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=2 open=1ctl")
	node.Run("gpusensor resume 1; gpusensor drain 2")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=1 open=2ctl")
}

func TestDoctorsRecipeForAReset(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	job, _ := hold(alice, "-l gpu=1")
	node.GPUs.RaiseXID(0, 48)
	recipe := awaitFinding(t, node, "GPU 0 is out of service: hardware XID 48")
	helper := node.Run("pgrep -f '[d]river-helper'")
	// This nvidia-smi fails as the real one does while the sensor has the card open.
	smi := func(status string) string {
		return "nvidia-smi() { ! kill -0 " + helper + " 2>/dev/null && echo reset && return " + status + "; }; "
	}
	wantFailure(t, node, "nvidia-smi() { echo reset; }; "+recipe, 1, "Job "+job+".1 of alice keeps it", "not yet free")
	finish(alice, job)
	wantFailure(t, node, smi("3")+recipe, 3, "It has let go", "reset")
	wantText(t, node.Run("gpusensor status"), "hardware XID 48")
	wantText(t, node.Run(smi("0")+recipe), "no longer drained")
	node.Await("gpusensor doctor")
}
