package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// realHost has the facts of a host as nvidia-smi showed it.
type realHost struct {
	model  testdriver.Model
	driver string
	buses  []int64
	// idle completes each card. load is what a job's work does to the card that it has been given.
	idle func(node *testcell.Host, card *testdriver.Card)
	load func(card *testdriver.Card, jobsProcess int)
	// request is the job's, if that is not for one whole card.
	request string
	// wantIdle and wantLoaded are load values, as for runningSensor.want. In the latter N is the job's card.
	wantIdle, wantLoaded []string
}

const mib = 1 << 20

func bytesOf(name string, mebibytes int64) string { return fmt.Sprint(name, "=", mebibytes*mib) }

// startAs starts a program of the system under that name, and returns its id.
func startAs(host *testcell.Host, user, name string) int {
	host.Run("[ -e /run/" + name + " ] || cp /bin/sleep /run/" + name)
	pid, _ := strconv.Atoi(host.As(user).Run(`/run/` + name + ` 9999 &>/dev/null &
		until [ $(cat /proc/$!/comm) != bash ]; do :; done
		echo $!`))
	return pid
}

// NVML's reasons for low clocks.
const (
	clocksIdle       = 0x1
	clocksPowerCap   = 0x4
	clocksPowerBrake = 0x88
	clocksHeat       = 0x48
)

const fabricComplete = 3

func realHosts() []realHost {
	const unsupported = testdriver.Unsupported
	geForce := func(card *testdriver.Card) {
		card.MIG, card.ECC, card.UncorrectedECC, card.RemapFailed = unsupported, 0, unsupported, unsupported
	}
	train := func(card *testdriver.Card, pid int) { // for the hosts that were seen only idle
		card.Utilization = 95
		card.SetProcess(pid, 9000*mib)
	}
	return []realHost{{
		model: testdriver.Model{Name: "NVIDIA H100 80GB HBM3",
			Major: 9, Cores: 16896, ClockMHz: 1980, MiB: 81559, ReservedMiB: 479},
		driver: "590.48.01", buses: []int64{0},
		idle: func(_ *testcell.Host, c *testdriver.Card) {
			c.Celsius, c.Milliwatts, c.FabricState, c.ClockReasons = 41, 69850, fabricComplete, clocksIdle
		},
		load: func(c *testdriver.Card, pid int) {
			c.Utilization, c.MemoryUtilization, c.Used = 100, 11, 20*mib
			c.Celsius, c.Milliwatts, c.ClockReasons = 59, 629450, clocksPowerCap
			c.SetProcess(pid, 19798*mib)
		},
		wantIdle: []string{bytesOf("mem", 80<<10), "cc=9.0", "slow=0",
			"0.util=0", "0.usedMem=0", "0.temperature=41", "0.power=69.9", "0.procs=0"},
		wantLoaded: []string{"slow=0", "N.util=100", bytesOf("N.usedMem", 19818),
			"N.temperature=59", "N.power=629.5", "N.procs=1"},
	}, {
		model:  testdriver.Model{Name: "NVIDIA H200", Major: 9, ClockMHz: 1980, MiB: 143771, ReservedMiB: 614},
		driver: "590.48.01", buses: []int64{0x83},
		idle: func(node *testcell.Host, c *testdriver.Card) {
			node.GPUs.Partition(0, "1c.3g.71gb", "2c.3g.71gb", "2g.35gb", "1g.18gb", "1g.18gb")
			for n, facts := range [][3]int64{
				{2, 71424, 22}, {2, 71424, 22}, {3, 33280, 17}, {4, 16384, 9}, {5, 16384, 9},
			} {
				c.Instances[n].GPUInstance = facts[0]
				c.Instances[n].Total, c.Instances[n].Used = facts[1]*mib, facts[2]*mib
			}
			c.Used, c.Celsius, c.Milliwatts, c.FabricState = 55*mib, 28, 78280, 2
			node.EnableMIG()
		},
		load: func(c *testdriver.Card, pid int) {
			c.Instances[1].SetProcess(pid, 16904*mib)
			c.Instances[1].Utilization = 66
		},
		request: "mig.2c.3g.71gb=1",
		wantIdle: []string{bytesOf("mem", 141<<10), "mig=1", "0.util=", bytesOf("0.usedMem", 55),
			"0.instances=v1/1c.3g.71gb:g2:s23808:u0:c0/2c.3g.71gb:g2:s47616:u0:c1/2g.35gb:g3:s33280:u17/1g.18gb:g4:s16384:u9/1g.18gb:g5:s16384:u9"},
		wantLoaded: []string{"N.util=", bytesOf("N.usedMem", 16959),
			"N.instances=v1/1c.3g.71gb:g2:s23808:u0:c0/2c.3g.71gb:g2:s47616:u16904:c1/2g.35gb:g3:s33280:u17/1g.18gb:g4:s16384:u9/1g.18gb:g5:s16384:u9"},
	}, {
		model: testdriver.Model{Name: "NVIDIA L40S",
			Major: 8, Minor: 9, Cores: 18176, ClockMHz: 2520, MiB: 46068, ReservedMiB: 609},
		driver: "595.80", buses: []int64{1},
		idle: func(_ *testcell.Host, c *testdriver.Card) { // it still shows the work of a process that has gone
			c.MIG, c.Utilization, c.MemoryUtilization, c.Celsius, c.Milliwatts = unsupported, 100, 9, 64, 183280
		},
		load: func(c *testdriver.Card, pid int) {
			c.Utilization, c.MemoryUtilization, c.EncoderUtilization, c.Used = 9, 2, 59, 16*mib
			c.SetProcess(pid, 1219*mib)
		},
		wantIdle:   []string{bytesOf("mem", 48<<10), "cc=8.9", "0.util=100", "0.procs=0", "0.power=183.3"},
		wantLoaded: []string{"N.util=59", bytesOf("N.usedMem", 1235)},
	}, {
		model: testdriver.Model{Name: "NVIDIA GeForce RTX 4080 SUPER",
			Major: 8, Minor: 9, Cores: 10240, ClockMHz: 3165, MiB: 16376, ReservedMiB: 434},
		driver: "595.71.05", buses: []int64{1},
		idle: func(node *testcell.Host, c *testdriver.Card) {
			geForce(c)
			c.Display, c.MemoryUtilization, c.Used, c.ClockReasons = 1, 23, 244*mib, clocksIdle
			c.SetProcessOf(testdriver.ComputeAndGraphics, startAs(node, "bob", "kwin_wayland"), 25*mib)
			sizes := map[string]int64{"plasma-keyboard": 200, "Xwayland": 4, "plasmashell": 120, "xwaylandvideobridge": 3}
			for name, size := range sizes {
				c.SetProcessOf(testdriver.Graphics, startAs(node, "bob", name), size*mib)
			}
		},
		load: func(c *testdriver.Card, pid int) {
			c.Utilization, c.MemoryUtilization, c.EncoderUtilization = 7, 2, 72
			c.SetProcess(pid, 878*mib)
		},
		wantIdle: []string{bytesOf("mem", 16<<10), "usable=1",
			"0.util=0", "0.procs=0", bytesOf("0.usedMem", 596), "0.kernelExecTimeoutEnabled=1"},
		wantLoaded: []string{"N.util=72", "N.procs=1", bytesOf("N.usedMem", 1474)},
	}, {
		model: testdriver.Model{Name: "NVIDIA A10",
			Major: 8, Minor: 6, Cores: 9216, ClockMHz: 1695, MiB: 23028, ReservedMiB: 512},
		driver: "535.129.03", buses: []int64{7},
		idle: func(_ *testcell.Host, c *testdriver.Card) {
			c.MIG, c.RecoveryAction, c.Used, c.Celsius, c.Milliwatts = unsupported, unsupported, 4*mib, 33, 43890
		},
		wantIdle: []string{bytesOf("mem", 24<<10), "cc=8.6", "0.multiProcessorCount=72",
			bytesOf("0.usedMem", 4), "0.power=43.9"},
		load: train, wantLoaded: []string{"N.util=95", "N.procs=1"},
	}, {
		model: testdriver.Model{Name: "NVIDIA H100 80GB HBM3",
			Major: 9, Cores: 16896, ClockMHz: 1980, MiB: 81559, ReservedMiB: 551},
		driver: "535.161.08",
		buses:  []int64{0x19, 0x3b, 0x4c, 0x5d, 0x9b, 0xbb, 0xcb, 0xdb},
		idle: func(_ *testcell.Host, c *testdriver.Card) {
			c.RecoveryAction, c.ClockReasons = unsupported, clocksPowerBrake
			c.FabricState, c.NVSwitchLinks = fabricComplete, 18
		},
		wantIdle: []string{"slow=8", "usable=8", "0.slow=power_brake", "7.slow=power_brake"},
		load:     train, wantLoaded: []string{"slow=8", "N.util=95", "N.procs=1"},
	}, {
		model: testdriver.Model{Name: "NVIDIA GeForce RTX 4090",
			Major: 8, Minor: 9, Cores: 16384, ClockMHz: 3105, MiB: 24564, ReservedMiB: 346},
		driver: "535.154.05",
		buses:  []int64{0x01, 0x21, 0x41, 0x61, 0x81, 0xa1, 0xc1, 0xe1},
		idle: func(node *testcell.Host, c *testdriver.Card) {
			geForce(c)
			index := c.Bus / 0x20
			c.DeviceMinor, c.RecoveryAction, c.SideError = []int64{2, 3, 1, 0, 6, 7, 5, 4}[index], unsupported, 999
			if size := map[int64]int64{0: 22072, 3: 22198, 7: 19884}[index]; size > 0 {
				c.Used = 6 * mib
				c.SetProcess(startAs(node, "bob", "python"), size*mib)
			}
		},
		load: train,
		wantIdle: []string{bytesOf("mem", 24<<10), "slow=0",
			bytesOf("0.usedMem", 22078), "0.procs=1", "1.procs=0", "3.procs=1", "7.procs=1", "0.util=0"},
		wantLoaded: []string{"usable=5", "N.procs=1"},
	}}
}

// awaitValues waits until a report of the node has the values, which are as for runningSensor.want.
func awaitValues(t *testing.T, node *testcell.Host, items ...string) {
	t.Helper()
	var wrong []string
	defer func() {
		if wrong != nil {
			t.Logf("%s has %q", node.Name, wrong)
		}
	}()
	testcell.Eventually(t, fmt.Sprint(items), func() bool {
		values := report{}
		for _, line := range strings.Fields(node.Run("echo | gpusensor")) {
			if fields := strings.SplitN(line, ":", 3); len(fields) == 3 {
				values[fields[1]] = fields[2]
			}
		}
		wrong = nil
		for _, item := range items {
			if name, value, _ := strings.Cut(item, "="); values["cuda."+name] != value {
				wrong = append(wrong, name+"="+values["cuda."+name])
			}
		}
		return wrong == nil
	})
}

// holdWithProcess starts a job that keeps its GPUs until finish, and returns its first card and its process.
func holdWithProcess(c *testcell.Cell, request string) (id string, card, pid int) {
	c.Write("worker", "echo $$ $SGE_GPU >started.$JOB_ID; . ./holder")
	id = submit(c.Master.As("alice"), request+" worker")
	c.Master.Await("grep -q visible out." + id)
	_, _ = fmt.Sscanf(c.Master.Run("cat started."+id), "%d %d", &pid, &card)
	return id, card, pid
}

func TestRealHosts(t *testing.T) {
	t.Parallel()
	hosts := realHosts()
	c := testcell.Start(t, program, len(hosts))
	for i, host := range hosts {
		node := c.Nodes[i]
		node.GPUs.Fill(len(host.buses), host.model)
		testdriver.SetText(node.GPUs.Driver[:], host.driver)
		for n, bus := range host.buses {
			node.GPUs.Cards[n].Bus = bus
			host.idle(node, &node.GPUs.Cards[n])
		}
	}
	equip(c, "", nil)
	alice, jobs := c.Master.As("alice"), []string{}
	for i, host := range hosts {
		node, count := c.Nodes[i], len(host.buses)
		always := []string{"error=0", "driver=" + host.driver, fmt.Sprint("count=", count), fmt.Sprint("healthy=", count),
			"model=" + strings.ReplaceAll(host.model.Name, " ", "_")}
		totalMemory := bytesOf("0.totalGlobalMem", host.model.MiB-host.model.ReservedMiB)
		awaitValues(t, node, slices.Concat(always, host.wantIdle, []string{totalMemory})...)
		job, card, pid := holdWithProcess(c, "-l "+cmp.Or(host.request, "gpu=1")+",h="+node.Name)
		wantText(t, alice.Run("cat out."+job),
			fmt.Sprintf("host=%d open=%dctl", card, node.GPUs.Cards[card].DeviceMinor))
		jobs = append(jobs, job)
		host.load(&node.GPUs.Cards[card], pid)
		for _, item := range host.wantLoaded {
			always = append(always, strings.Replace(item, "N.", fmt.Sprint(card, "."), 1))
		}
		awaitValues(t, node, always...)
	}
	mig, encoder, desktop, braked := c.Nodes[1], c.Nodes[2], c.Nodes[3], c.Nodes[5]

	awaitTable(t, mig, "gpusensor status",
		`^0/2\.0 mig.1c.3g.71gb 0.0/23G ok - -$`,
		`^0/2\.1 mig.2c.3g.71gb 16.5/46G ok `+jobs[1]+`.1 alice$`,
		`^0/3 mig.2g`)
	c.Write("caps", testcell.OpenCaps)
	own := mig.GPUs.CapMinors(0, 0)
	wantEqual(t, runJob(alice, "-l mig.1c.3g.71gb=1 caps"), fmt.Sprintf("caps=%d,%d", own[0], own[1]))
	wantText(t, alice.Run("gpusensor job "+jobs[1]+" --json"), `"fraction": 0.3312`)

	awaitSamples(encoder, jobs[2], 1)
	wantNoText(t, encoder.Run("gpusensor job "+jobs[2]), "busy for only", "not been used")
	wantText(t, desktop.As("alice").Run("gpusensor status"), "GPU 0: the host runs kwin_wayland")

	remedy := awaitFinding(t, braked, "slow (power brake), and handed out last: GPU 0,1,2,3,4,5,6,7")
	wantText(t, remedy, "power supplies")
	awaitFinding(t, c.Master, "node06: slow (power brake)")
	awaitTable(t, alice, "gpusensor status --cluster", `^node06 .* 7 1 0 8 slow$`)
	awaitTable(t, alice, "gpusensor status --cluster --cards", `^node06 7 .* slow: power brake$`)
	awaitTable(t, braked, "gpusensor status", `^7 NVIDIA.* slow - -$`, `^GPU 7: slow: power brake$`)
	wantText(t, finish(alice, jobs[5]), "gpusensor: job "+jobs[5]+".1 on node06: GPU 0 was slow (power brake) for ")
	alice.Await("gpusensor job " + jobs[5] + " | grep -q 'node06: GPU 0 was slow (power brake) for '")
	wantNoRequeue(t, c)
}
