package loadsensor

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/state"
)

// The recorded hosts. Of the faulty one's cards, 1 has a process and 3 has ECC errors.
const (
	eightH100  = "host-8xh100.yaml"
	faultyL40S = "host-4xl40s-faulty.yaml"
	a100MIG    = "host-2xa100-mig.yaml"
)

var noDriver = gpu.Snapshot{Fault: gpu.Fault{Code: driver.CodeNotLoaded, Text: "Driver Not Loaded"}}

func TestOneReportForEachLineUntilQuit(t *testing.T) {
	s := newTestHost(t, faultyL40S).start()
	var out strings.Builder
	if err := attribute.Serve(strings.NewReader("\n\nquit\n\n"), &out, "node01", s.Report); err != nil {
		t.Fatal(err)
	}
	reports := strings.SplitAfter(out.String(), "\nend\n")
	if len(reports) != 3 || reports[0] != reports[1] || reports[2] != "" {
		t.Fatalf("want two equal reports, got %q", reports)
	}
	lines := strings.Split(strings.TrimSpace(reports[0]), "\n")
	if lines[0] != "begin" || !slices.Contains(lines, "node01:gpu:2") {
		t.Errorf("got %q", lines)
	}
	for _, line := range lines[1 : len(lines)-1] {
		if fields := strings.SplitN(line, ":", 3); len(fields) != 3 || fields[0] != "node01" || fields[2] == "" {
			t.Errorf("execd cannot read %q", line)
		}
	}
}

func TestFreeCountIsReportedOnlyWhileTheSchedulersIsTooHigh(t *testing.T) {
	host := newTestHost(t, eightH100)
	s := host.start()
	wantCounts(t, s, "unusable=0")
	host.runJob(1, 0)
	wantCounts(t, s, "unusable=0")
	host.drain(7)
	wantCounts(t, s, "gpu=6 unusable=1")
	host.drain(0) // held and drained, but only one card
	wantCounts(t, s, "gpu=6 unusable=2")
	for _, card := range []int{0, 7} {
		_, err := host.Resume(host.Inventory().UUIDs, card)
		host.check(err)
	}
	wantCounts(t, s, "unusable=0")
}

func TestProcessIsStrayOnlyWithHooksAndWithoutAGrant(t *testing.T) {
	host := newTestHost(t, faultyL40S)
	s := host.start()
	wantCounts(t, s, "gpu=2 unusable=2")
	host.ForgetHooks()
	wantCounts(t, s, "unusable=1")
	host.runJob(1, 1)
	wantCounts(t, s, "gpu=2 unusable=1")
}

func TestVanishedCardLowersTheFreeCount(t *testing.T) {
	host := newTestHost(t, eightH100)
	s := host.start()
	wantCounts(t, s, "unusable=0")
	host.setCards(gpu.Snapshot{Devices: []gpu.Device{{Properties: host.cards.Devices[0].Properties}}})
	wantCounts(t, s, "gpu=1 unusable=0")
}

func TestDriverThatIsGoneIsReportedAndLoggedOnce(t *testing.T) {
	host := newTestHost(t, eightH100)
	healthy := host.cards
	host.start().Report()

	host.setCards(noDriver)
	restarted := host.start()
	wantCounts(t, restarted, "gpu=0 unusable=8")
	if fault := restarted.Report().Snapshot.Fault; fault != noDriver.Fault {
		t.Errorf("the fault is %v", fault)
	}

	host.setCards(healthy)
	wantCounts(t, restarted, "unusable=0")
	want := []string{"Driver Not Loaded", "the GPUs are reported without error again"}
	if !slices.Equal(host.log, want) {
		t.Errorf("logged %q", host.log)
	}
}

func TestHostThatNeverHadCardsHasNoFreeCount(t *testing.T) {
	host := newTestHost(t, eightH100)
	host.setCards(noDriver)
	wantCounts(t, host.start(), "unusable=0")
	if host.HasHadGPUs() {
		t.Error("it has an inventory")
	}
}

func TestMIG(t *testing.T) {
	wantCounts(t, newTestHost(t, a100MIG).start(), "unusable=0")

	hadWholeCards := newTestHost(t, a100MIG)
	hadWholeCards.check(hadWholeCards.SaveInventory(state.Inventory{UUIDs: []string{"GPU-a", "GPU-b"}, Most: 2}))
	wantCounts(t, hadWholeCards.start(), "gpu=1 unusable=1")
}

func TestNoCardIsFreeWhileTheDrainsCannotBeRead(t *testing.T) {
	host := newTestHost(t, eightH100)
	host.write(host.Spool.Path("gpusensor.drains"), "damaged")
	s := host.start()
	wantCounts(t, s, "gpu=0 unusable=0")
	fault := s.Report().Snapshot.Fault
	if fault.Code != driver.CodeBadInput || !strings.Contains(fault.Text, "gpusensor.drains") {
		t.Errorf("the fault is %v", fault)
	}
}

func TestBrokenEditKeepsTheLastGoodConfiguration(t *testing.T) {
	host := newTestHost(t, faultyL40S)
	host.configure("consumable: ngpus\njobs: {confine: required}")
	s := host.start()
	wantCounts(t, s, "ngpus=2 unusable=2")

	host.configure("consumable: [")
	wantCounts(t, s, "ngpus=2 unusable=2")
	wantCounts(t, host.start(), "ngpus=2 unusable=2")
	if fault := s.Report().Snapshot.Fault; !strings.Contains(fault.Text, "config.yaml") {
		t.Errorf("the fault is %v", fault)
	}
	if !host.Inventory().ConfineRequired {
		t.Error("the inventory has lost that confinement is required")
	}

	host.configure("consumable: cards")
	wantCounts(t, s, "cards=2 unusable=2")
}

func TestSensorRunByHandReadsTheStateButWritesNone(t *testing.T) {
	host := newTestHost(t, eightH100)
	host.drain(0)
	options := host.options()
	options.Spool = ""
	wantCounts(t, host.startWith(options), "gpu=7 unusable=1")
	if host.HasHadGPUs() {
		t.Error("it wrote an inventory")
	}
}

func TestFaultDrainSurvivesTheRemovalOfTheRunDirectory(t *testing.T) {
	host := newTestHost(t, eightH100)
	s := host.start()
	host.check(host.NoteXIDs([]state.XID{{
		XID: driver.XID{UUID: host.cards.Devices[2].UUID, Index: 2, Code: 79}, Hardware: true,
	}}))
	wantCounts(t, s, "gpu=7 unusable=1")
	host.check(os.RemoveAll(host.RunDir))
	if got := s.Report().Snapshot.Devices[2].HardwareXID; got != 79 {
		t.Errorf("GPU 2 has XID %d", got)
	}
}

func TestFailedCardIsNotedForItsJobOnly(t *testing.T) {
	host := newTestHost(t, faultyL40S)
	onHealthy, onFaulty := host.runJob(1, 0), host.runJob(2, 3)
	s := host.start()
	s.Report()
	s.Report()
	if got := host.Incidents(onFaulty).Cards; !slices.Equal(got, []string{"GPU 3 failed: 2 uncorrected ECC errors"}) {
		t.Errorf("the job on the faulty card has %q", got)
	}
	if got := host.Incidents(onHealthy).Cards; got != nil {
		t.Errorf("the job on the healthy card has %q", got)
	}
}
