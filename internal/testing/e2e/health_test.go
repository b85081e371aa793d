package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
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
	wantText(t, m.status(),
		"GPU 0: the driver asks for a GPU reset",
		"GPU 1: the driver asks for a reboot",
		"GPU 2: the driver asks for an end to peer-to-peer traffic",
		"GPU 3: the driver asks for a drain and reset",
		"GPU 4: the driver asks for a recovery of its IMEX domain",
		"GPU 5: the driver asks for a reset of its PCI bus",
		"GPU 6: the driver asks for a reboot of the whole system",
		"GPU 8: it needs a reset: its readings fail with GPU requires reset",
		"GPU 10: its NVSwitch fabric has not been started",
		"GPU 11: its NVSwitch fabric is still starting",
		"GPU 12: its NVSwitch fabric failed to start")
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
func logXID(node *testcell.Host, card, xid int) { logXIDOn(node, testdriver.BusID(card), xid) }

func logXIDOn(node *testcell.Host, place string, xid int) {
	node.Run(fmt.Sprintf(`echo "4,$(($(wc -l </dev/kmsg) + 1)),1,-;NVRM: Xid (PCI:%s): %d, pid=1, name=python" >>/dev/kmsg`,
		place, xid))
}

func TestJobIsToldOfItsCardsFaults(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	first, _ := hold(alice, "-l gpu=1")
	second, _ := hold(alice, "-l gpu=1")
	logXID(node, 0, 119)
	node.GPUs.Cards[1].Lost = 15
	awaitValue(c, "cuda.unusable=2")
	node.GPUs.Cards[1].Lost = 0
	wantEqual(t, finish(alice, first),
		"visible=0 host=0 open=3ctl\ngpusensor: job "+first+".1 on node01: GPU 0 raised hardware XID 119")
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
	c := gpuCell(t, "", 2)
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
	runRemedies(t, c, remedyCase{check: "cards-out-of-service", saying: "XID", before: smi("0")})
}

func TestXIDOfAnInstanceConcernsItsJob(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node, alice, gpus := c.Nodes[0], c.Master.As("alice"), c.Nodes[0].GPUs
	gpus.Fill(1, testdriver.H100)
	gpus.Cards[0].RemapFailed = 1
	equip(c, "", nil)

	// Neither MIG, which hides that fault, nor a reboot returns the card to service.
	node.Await("grep -q row_remap_failed $CELL/spool/node01/gpusensor.drains")
	gpus.Partition(0, "1c.3g.40gb", "2c.3g.40gb", "1g.10gb")
	node.EnableMIG()
	reboot(node)
	wantText(t, awaitFinding(t, node, "GPU 0 is out of service: row remapping failed"), "replaced")
	wantText(t, node.Run("gpusensor drain 0; gpusensor resume 0"), "It stays out of service")
	node.Run("gpusensor resume 0")
	awaitValue(c, "cuda.healthy=1")
	c.Master.Run("gpusensor setup")

	var jobs []string
	for _, profile := range []string{"1c.3g.40gb", "2c.3g.40gb", "1g.10gb"} {
		job, _ := hold(alice, "-l mig."+profile+"=1")
		jobs = append(jobs, job)
	}
	logXIDOn(node, testdriver.BusID(0)+" GPU-I:01 GPU-CI:01", 31)
	logXIDOn(node, testdriver.BusID(0)+" GPU-I:01", 94)
	logXID(node, 0, 154)
	logXID(node, 0, 68)
	node.Await("grep -q 'XID 68' $CELL/spool/node01/active_jobs/3.1/gpusensor.incidents")
	gpus.RaiseXIDOn(0, 2, 0, 109)
	awaitValue(c, "cuda.healthy=0")
	const memory = "XID 94, an error in the card's memory"
	for i, want := range []string{
		memory + "|XID 68",
		"XID 31, which usually comes from the program and not from the card|" + memory + "|XID 68",
		"XID 68|hardware XID 109",
	} {
		told := strings.Split(finish(alice, jobs[i]), "\ngpusensor: job "+jobs[i]+".1 on node01: GPU 0 raised ")
		wantEqual(t, strings.Join(told[1:], "|"), want)
	}
}

func TestFabricBeforeHopperAndUnderMIG(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node, cards := c.Nodes[0], &c.Nodes[0].GPUs.Cards
	fit(node, testdriver.A100, testdriver.A100, testdriver.H100)
	cards[1].MIG, cards[2].MIG, cards[2].FabricState = 1, 1, 2
	awaitValues(t, node, "healthy=3")
	node.Run("mount -t tmpfs driver /proc/driver; mkdir -p /proc/driver/nvidia-nvswitch/devices/0000:c4:00.0")
	awaitValues(t, node, "0.healthy=0", "1.healthy=1", "2.healthy=1")
	remedy := awaitFinding(t, node,
		"GPU 0 is out of service: its NVSwitch fabric is down: Fabric Manager is not running")
	wantEqual(t, remedy, "systemctl restart nvidia-fabricmanager")
	startAs(node, "root", "nv-fabricmanager")
	awaitValues(t, node, "healthy=3")
}

func TestCommandsInsideAJobUseTheHostsNumbers(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 3)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.Run("gpusensor drain 0; gpusensor drain 1")
	c.Write("patient", "./probe; until [ -e stop.$JOB_ID ]; do sleep 0.1; done; $CELL/bin/gpusensor doctor")
	job := submit(alice, "-V -l gpu=1 patient")
	alice.Await("grep -q visible out." + job)
	node.GPUs.Cards[2].UncorrectedECC = 1
	wantText(t, finish(alice, job),
		"only those of job "+job+".1 are checked", "GPU 2 is out of service: 1 uncorrected", "fix: gpusensor drain 2 ")
	report := runJob(alice, "-V patient")
	wantText(t, report, "has none and cannot see the host's")
	wantNoText(t, report, "finds no GPU")

	node.GPUs.Cards[1].Lost = 15
	wantText(t, node.Run("gpusensor metrics"),
		`gpusensor_card_healthy{gpu="1",uuid="`+testdriver.UUID(1)+`",model="NVIDIA H100 80GB HBM3"} 0`)
}
