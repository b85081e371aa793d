package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
	"gpusensor/sensor"
)

func TestReportOfAnH100(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 2)
	card := &m.gpus.Cards[1]
	card.Used, card.Utilization, card.ComputeMode, card.Processes = 5<<30, 87, 3, [8]int64{11, 12, 13}
	values := m.startSensor().want("count=2", "error=0", "strerror=No_Error",
		"model=NVIDIA_H100_80GB_HBM3", "mem=85899345920",
		"cc=9.0", "version=12040", "driver=550.54.15", "healthy=2", "mig=0",
		"1.name=NVIDIA_H100_80GB_HBM3", "1.major=9", "1.minor=0",
		"1.totalGlobalMem=85029027840", "1.multiProcessorCount=132",
		"1.clockRate=1980000", "1.sharedMemPerBlock=49152", "1.regsPerBlock=65536",
		"1.warpSize=32", "1.memPitch=2147483647",
		"1.maxThreadsPerBlock=1024", "1.maxThreadsDim=1024", "1.maxGridSize=2147483647", "1.totalConstMem=65536",
		"1.textureAlignment=512", "1.deviceOverlap=1", "1.kernelExecTimeoutEnabled=0",
		"1.integrated=0", "1.canMapHostMemory=1",
		"1.computeMode=3", "1.uuid="+testdriver.UUID(1), "1.freeMem=79660318720", "1.usedMem=5368709120", "1.util=87",
		"1.temperature=31", "1.power=71.3", "1.procs=3", "1.healthy=1", "0.procs=0", "0.usedMem=0")
	for _, attribute := range sensor.Attributes(2, sensor.Options{}) {
		delete(values, attribute.Name)
	}
	if len(values) > 0 {
		t.Errorf("values without a complex: %v", values)
	}
}

func TestReadingsThatTheDriverLacksAreLeftOut(t *testing.T) {
	t.Parallel()
	t.Run("driver 470", func(t *testing.T) {
		m := newMachine(t, 1, testdriver.Driver470)
		m.gpus.Cards[0].RecoveryAction, m.gpus.Cards[0].Processes[0] = testdriver.Unsupported, 9
		m.startSensor().want("error=0", "0.multiProcessorCount=", "0.totalGlobalMem=85520809984",
			"0.procs=1", "0.healthy=1")
	})
	t.Run("MIG", func(t *testing.T) {
		m := newMachine(t, 2)
		s := m.startSensor()
		s.want("mig=0", "0.multiProcessorCount=132")
		m.gpus.Cards[0].MIG = 1
		s.want("error=0", "mig=1", "0.util=", "0.multiProcessorCount=", "0.healthy=1", "1.util=0")
		m.gpus.Cards[0].MIG = 0
		s.want("mig=0", "0.multiProcessorCount=132")
	})
	t.Run("no memory of its own, power or ECC", func(t *testing.T) {
		m := newMachine(t, 1)
		card := &m.gpus.Cards[0]
		card.Total = testdriver.Unsupported
		card.Milliwatts = testdriver.Unsupported
		card.UncorrectedECC = testdriver.Unsupported
		card.SetProcess(4_000_001, 3<<30)
		values := m.startSensor().want("error=0", "0.usedMem=3221225472", "0.power=", "0.integrated=1", "0.healthy=1")
		hostMemory := shell(t, nil, `echo $(($(awk '/MemTotal/ { print $2 }' /proc/meminfo) * 1024))`)
		wantEqual(t, values["cuda.0.totalGlobalMem"], hostMemory)
		if values["cuda.mem"] == "" {
			t.Error("a card that uses the host's memory has no cuda.mem")
		}
	})
}

// TestStandIn470HasNothingThatDriver470Lacks makes the test above a fair one.
func TestStandIn470HasNothingThatDriver470Lacks(t *testing.T) {
	t.Parallel()
	symbols := readFile(t, "testdata/driver-470-functions.txt")
	m := newMachine(t, 0, testdriver.Driver470)
	exported := shell(t, m.env(), "nm -D --defined-only -j "+filepath.Join(m.dir, testdriver.LibraryName))
	for _, name := range strings.Fields(exported) {
		if name != "_init" && name != "_fini" { // which some linkers add
			wantText(t, symbols, name+"\n")
		}
	}
}

func TestHealth(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 6)
	s := m.startSensor()
	s.want("healthy=6")
	m.gpus.Cards[0].RemapFailed, m.gpus.Cards[1].UncorrectedECC, m.gpus.Cards[2].RecoveryAction = 1, 2, 1
	m.gpus.RaiseXID(3, 48)
	for _, needsNoReset := range []int64{13, 31, 43, 45, 63, 68, 94, 154} {
		m.gpus.RaiseXID(4, needsNoReset)
	}
	s.want("healthy=2", "0.healthy=0", "1.healthy=0", "2.healthy=0", "3.healthy=0", "4.healthy=1", "5.healthy=1")
	m.gpus.Fill(6, testdriver.H100)
	m.gpus.Crash = 1
	s.want("count=0")
	m.gpus.Crash = 0
	s.want("healthy=5", "3.healthy=0")
}

func TestDisplayThatComesLater(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	s, card := m.startSensor(), &m.gpus.Cards[0]
	card.MemoryUtilization = 23
	s.want("0.util=23")
	card.Display = 1
	s.want("0.util=0", "0.kernelExecTimeoutEnabled=1")
}

func TestXIDsThatDemandAReset(t *testing.T) {
	t.Parallel()
	xids := []int64{46, 62, 109, 110, 136, 143, 155, 156, 158}
	m := newMachine(t, len(xids))
	s := m.startSensor()
	s.want("healthy=9")
	for card, xid := range xids {
		m.gpus.RaiseXID(int64(card), xid)
	}
	s.want("healthy=0")
}

func TestLostGPUKeepsTheOthersNumbers(t *testing.T) {
	t.Parallel()
	for _, code := range []int64{15, 999} {
		m := newMachine(t, 3)
		running := m.startSensor()
		running.want("healthy=3")
		m.gpus.Cards[1].Lost = code
		for _, s := range []*runningSensor{running, m.startSensor()} {
			values := s.want("count=3", "healthy=2", fmt.Sprint("error=", code), "model=NVIDIA_H100_80GB_HBM3",
				"1.healthy=0", "1.freeMem=", "1.name=", "2.uuid="+testdriver.UUID(2), "2.util=0")
			wantText(t, values["cuda.strerror"], "GPU_1")
		}
		m.gpus.Cards[1].Lost = 0
		running.want("error=0", "healthy=3", "1.major=9")
	}
}

const impatient = "version: 1\nsensor: {timeout: 1s, start_timeout: 3s}\n"

func TestHungDriver(t *testing.T) {
	t.Parallel()
	for _, hang := range []int64{testdriver.HangUntilCleared, testdriver.HangForEver} {
		m := newMachine(t, 2)
		m.configure(impatient)
		s := m.startSensor()
		s.want("count=2")
		m.gpus.Hang = hang
		wantText(t, s.want("count=0", "error=10", "healthy=0", "0.util=")["cuda.strerror"], "1s")
		// Were a stuck driver waited for again, this timeout would outlast the test.
		m.configure("version: 1\nsensor: {timeout: 24h}\n")
		for range 10 {
			s.want("error=10")
			wantEqual(t, len(s.helpers()), 1)
		}
		m.configure(impatient)
		m.gpus.Hang = 0
		s.awaitRecovery()
	}
}

// A process in a frozen v1 cgroup outlives SIGKILL, as one that is stuck in the driver does.
func TestHelperThatCannotBeKilledIsNotReplaced(t *testing.T) {
	t.Parallel()
	freezer, err := os.MkdirTemp("/sys/fs/cgroup/freezer", "gpusensor-test")
	testcell.Require(t, err == nil, "needs root and the freezer of cgroup v1")
	defer testcell.Eventually(t, "removal of the freezer", func() bool { return os.Remove(freezer) == nil })
	m := newMachine(t, 1)
	m.configure(impatient)
	s := m.startSensor()
	s.want("count=1")
	frozen := fmt.Sprint(s.helpers())
	must(t, os.WriteFile(freezer+"/cgroup.procs", fmt.Append(nil, s.helpers()[0]), 0))
	must(t, os.WriteFile(freezer+"/freezer.state", []byte("FROZEN"), 0))
	for range 10 {
		s.want("error=10")
		wantEqual(t, fmt.Sprint(s.helpers()), frozen)
	}
	must(t, os.WriteFile(freezer+"/freezer.state", []byte("THAWED"), 0))
	s.awaitRecovery()
}

func TestStartingTheDriverGetsLonger(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	m.configure("version: 1\nsensor: {timeout: 1s}\n")
	m.gpus.InitMS = 1300
	m.startSensor().want("error=0")
}

func TestDriverLoadedLateThenUpgraded(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 2)
	library := filepath.Join(m.dir, testdriver.LibraryName)
	s := m.startSensor()
	if _, err := os.Stat("/proc/driver/nvidia"); err != nil { // else the real library would be found
		must(t, os.Rename(library, library+".away"))
		s.want("count=0", "error=12")
		must(t, os.Rename(library+".away", library))
	}
	m.gpus.InitError = 9
	s.want("count=0", "error=9", "strerror=Driver_Not_Loaded")
	waiting := fmt.Sprint(s.helpers())
	m.gpus.InitError = 0
	s.want("count=2", "error=0", "0.multiProcessorCount=132")
	wantEqual(t, fmt.Sprint(s.helpers()), waiting)

	testdriver.Build(t, m.dir, testdriver.Driver470)
	s.want("error=0", "0.multiProcessorCount=")
	m.gpus.InitError = 18
	s.want("count=0", "error=18")
	m.gpus.InitError, m.gpus.CUDAVersion = 0, 13000
	testdriver.SetText(m.gpus.Driver[:], "580.65.06")
	s.want("error=0", "driver=580.65.06", "version=13000")
	m.gpus.Fill(3, testdriver.T4)
	s.want("error=0", "count=3", "model=Tesla_T4", "mem=17179869184")
	wantEqual(t, len(s.helpers()), 1)
}

func TestDriverTextStaysOneValue(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	testdriver.SetText(m.gpus.Cards[0].Name[:], "A 1\nend\nx,y=*\xff\x1b")
	s := m.startSensor()
	s.want("0.name=A_1_end_x_y____")
	testdriver.SetText(m.gpus.ErrorText[:], strings.Repeat("banner\n", 280))
	m.gpus.InitError = 3
	wantText(t, s.want("error=3")["cuda.strerror"], "banner_banner")
}

func TestConfigurationIsFollowed(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	s := m.startSensor()
	m.configure("version: 1\nsensor:\n  classic: false\npolicy: not the sensor's business\n")
	s.want("error=0", "0.major=", "0.util=0")
	m.configure("version: 1\nsensor:\n  vintage: true\n")
	wantText(t, s.want("error=2", "count=1", "0.major=", "0.util=0")["cuda.strerror"], "config.yaml:3", "vintage")
	m.configure("version: 1\nsensor:\n  live: false\n")
	s.want("error=0", "0.major=9", "0.util=", "healthy=1")
}

func TestWorkForAReport(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 8)
	s := m.startSensor()
	s.report()
	helpers := fmt.Sprint(s.helpers())
	for _, most := range []float64{10.5, 13.5} { // without processes, and with them
		s.report()
		before := m.gpus.Calls
		for range 50 {
			s.report()
		}
		if calls := float64(m.gpus.Calls-before) / 50 / 8; calls > most {
			t.Errorf("%.1f driver calls a GPU for each report", calls)
		}
		for i := range 8 {
			m.gpus.Cards[i].Processes = [8]int64{1, 2, 3, 4, 5, 6, 7}
		}
	}
	wantEqual(t, m.gpus.Inits, 1)
	wantEqual(t, fmt.Sprint(s.helpers()), helpers)
}

func TestReplayGivesTheRecordedReport(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 6)
	cards := &m.gpus.Cards
	cards[0].NVLinkPeer, cards[1].NVLinkPeer, cards[2].NVSwitchLinks, cards[4].NVSwitchLinks = 1, 0, 12, 18
	cards[3].Milliwatts, cards[3].Processes[0], cards[5].Lost = testdriver.Unsupported, 77, 15
	file := filepath.Join(m.dir, "host.yaml")
	must(t, m.command("record", file).Run())
	wantText(t, readFile(t, file), "origin: recorded", "nvlinks: [0, 4, 0, 0, 0, 0]", "nvlinks: [0, 0, 0, 0, 12, 0]",
		"pcie: [X, PIX, NODE, NODE, SYS, unknown]", "numa_node: 1")
	live, calls := m.startSensor().report(), m.gpus.Calls
	if replayed := startSensor(t, m.command("--replay", file)).report(); !maps.Equal(live, replayed) {
		t.Errorf("live:\n%v\nreplayed:\n%v", live, replayed)
	}
	wantEqual(t, m.gpus.Calls, calls)
}
