package e2e

import (
	"encoding/json"
	"math"
	"strconv"
	"testing"
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// reportSeldom gives the cell a load interval that outlasts any test, and returns after the next report.
func reportSeldom(c *testcell.Cell) {
	c.Master.Run(editGlobal("load_report_time", "00:20:00") + editGlobal("max_unheard", "01:00:00"))
	letExecdCatchUp(c)
}

func recordOf(t *testing.T, node *testcell.Host, job string) (record usage.Record) {
	t.Helper()
	must(t, json.Unmarshal([]byte(node.Run(`grep '"job":`+job+`,' /var/log/gpusensor/usage.jsonl`)), &record))
	return record
}

func TestWorkBetweenTwoReportsIsMeasured(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node, alice, cards := c.Nodes[0], c.Master.As("alice"), &c.Nodes[0].GPUs.Cards
	node.GPUs.Fill(6, testdriver.H100)
	node.GPUs.Partition(5, "3g.40gb", "3g.40gb")
	node.EnableMIG()
	equip(c, "", nil)
	reportSeldom(c)
	cards[0].Utilization, cards[0].WorkMS, cards[0].CycleMS = 100, 600, 2000
	cards[1].Utilization, cards[1].EncoderUtilization = 9, 59
	cards[2].DecoderUtilization, cards[2].NoSampleBuffer = 44, 1
	cards[3].MemoryUtilization = 21
	cards[4].Utilization = testdriver.Unsupported
	cards[5].Instances[0].Utilization, cards[5].Instances[1].Utilization = 70, 10

	job, _, pid := holdWithProcess(c, "-l gpu=5,mig.3g.40gb=1")
	for i := range 5 {
		cards[i].SetProcess(pid, 1<<30)
	}
	cards[5].Instances[0].SetProcess(pid, 1<<30)
	for _, bytes := range []int64{1 << 30, 50 << 30, 1 << 30} {
		cards[0].SetProcess(pid, bytes)
		time.Sleep(5 * time.Second)
	}
	finish(alice, job)
	held := recordOf(t, node, job).GPUs
	for i, want := range map[int]float64{0: 30, 1: 59, 2: 44, 3: 21, 5: 70} {
		if mean := held[i].MeanUtilization; mean == nil || math.Abs(*mean-want) > 5 {
			t.Errorf("GPU %d should have a mean of %v%%: %s", i, want, node.Run("cat /var/log/gpusensor/usage.jsonl"))
		}
	}
	wantEqual(t, held[4].MeanUtilization, nil)
	wantEqual(t, *held[0].PeakMemory, 50<<30)
}

func TestResidentsLeaveACardFree(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 8)
	node, alice, cards := c.Nodes[0], c.Master.As("alice"), &c.Nodes[0].GPUs.Cards
	impostor, _ := strconv.Atoi(node.As("bob").Run("cp /bin/sleep nvtop; ./nvtop 9999 &>/dev/null & echo $!"))
	cards[0].SetProcess(startAs(node, "bob", "nvidia-cuda-mps-server"), 30*mib)
	cards[1].SetProcess(startAs(node, "root", "nv-hostengine"), mib)
	cards[2].SetProcess(startAs(node, "root", "watchdog"), mib)
	cards[3].SetProcess(impostor, mib)
	cards[4].Display = 1
	cards[4].SetProcessOf(testdriver.Graphics, startAs(node, "bob", "blender"), 15<<30)
	cards[5].SetProcessOf(testdriver.MPSClient, startAs(node, "bob", "python"), mib)
	runJob(alice, "probe")
	awaitValues(t, node, "usable=4", "0.procs=0", "1.procs=0", "2.procs=1", "3.procs=1", "4.procs=1", "5.procs=1")
	node.Configure("version: 1\nsensor: {residents: [/run/watchdog]}\n")
	awaitUsable(c, 5)

	// What a job draws, and its MPS clients, keep it from being idle where nothing else is known.
	job, _, pid := holdWithProcess(c, "-l gpu=5")
	wantText(t, alice.Run("cat out."+job), "host=0,1,2,6,7 ")
	for i, kind := range []testdriver.ProcessKind{testdriver.MPSClient, testdriver.Graphics, testdriver.Compute} {
		if cards[i].Utilization = testdriver.Unsupported; kind != testdriver.Compute {
			cards[i].SetProcessOf(kind, pid, 1<<30)
		}
	}
	held := ` - 31°C ok ` + job + `.1 alice`
	awaitTable(t, node, "gpusensor status",
		`^0 .*`+held+`$`, `^1 .*`+held+`$`, `^2 .*`+held+` idle$`,
		`^4 .* stray$`, `^5 .* stray$`, `^GPU 2: the host runs watchdog on it$`)
}

func TestSlowCardIsHandedOutLast(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.Cards[0].ClockReasons, node.GPUs.Cards[1].ClockReasons = clocksHeat, clocksPowerCap
	awaitValue(c, "cuda.0.slow=heat")
	_, probed := hold(alice, "-l gpu=1")
	wantText(t, probed, "host=1 ")
	wantText(t, runJob(alice, "-l gpu=1 -b y sleep 2"), "GPU 0 was slow (heat) for ")
	wantAlerts(t, node.Run("gpusensor metrics"),
		map[string]string{"gpusensor_last_report_timestamp_seconds": "0+60x20"}, `alertname="GPUSlow",gpu="0"`)
}

func TestSlowDriver(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.InitMS = 10_000
	reboot(node)
	wantEqual(t, node.Syslog(), "")
	awaitValue(c, "cuda.count=2")
	reportSeldom(c)

	// qmaster has heard of neither fault.
	const qrsh = "timeout -s KILL 100 qrsh -cwd -l gpu=1 ./probe"
	starts := node.GPUs.Inits
	node.GPUs.Cards[0].UncorrectedECC = 1
	wantEqual(t, alice.Run(qrsh), "visible=0 host=1 open=0ctl")
	c.Master.Await("! qstat -u alice | grep -q .")
	node.GPUs.Cards[0].UncorrectedECC = 0
	node.GPUs.RaiseXID(0, 48)
	wantEqual(t, alice.Run(qrsh), "visible=0 host=1 open=0ctl")
	c.Master.Await("! qstat -u alice | grep -q .")
	wantEqual(t, node.GPUs.Inits, starts)

	// Without the sensor a job waits for the driver, and a qrsh that will not is told so.
	node.Run("rm /run/gpusensor/sensor")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=1 open=0ctl")
	alice.Await(`! ` + qrsh + ` 2>told &&
		grep -q 'the driver gave no answer' told &&
		grep -q 'add -now n to wait' told`)
}
