package hooks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/state"
)

var noDriver = gpu.Snapshot{Fault: gpu.Fault{Code: driver.CodeNotLoaded, Text: "Driver Not Loaded"}}

func TestJobsGetCloseCardsOfTheirOwn(t *testing.T) {
	host := newTestHost(t, recorded(t, eightH100))
	host.submit(1, "gpu=1").wantCards("0")
	host.submit(2, "gpu=2").wantCards("2,3")
	host.submit(3, "gpu=4").wantCards("4,5,6,7")
	host.submit(4, "gpu=1").wantCards("1")
	host.submit(5, "gpu=1").wantRefusal(StatusRequeue, "the job needs 1, and 0 can be given", "GPU 3: held by job 2.1")
}

func TestVariables(t *testing.T) {
	healthy, oneLost := recorded(t, eightH100), recorded(t, eightH100)
	oneLost.Devices[0].Lost = gpu.Fault{Code: 15, Text: "GPU is lost"}
	for name, c := range map[string]struct {
		cards            gpu.Snapshot
		setting, request string
		visible, indices string
	}{
		"by index":                 {healthy, "", "gpu=2", "0,1", "0,1"},
		"by UUID":                  {healthy, "visible_devices: uuid", "gpu=1", healthy.Devices[0].UUID, "0"},
		"by UUID when one is lost": {oneLost, "", "gpu=1", healthy.Devices[1].UUID, "1"},
		"a request for none":       {healthy, "", "gpu=0", "", ""},
		"no request":               {healthy, "", "h_rt=60", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			host := newTestHost(t, c.cards)
			host.configure(c.setting)
			job := host.submit(1, c.request)
			job.wantCards(c.indices)
			want := "CUDA_DEVICE_ORDER=PCI_BUS_ID\nCUDA_VISIBLE_DEVICES=" + c.visible + "\nSGE_GPU=" + c.indices + "\n"
			if got := job.environment(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestUnusableCardsAreNotGranted(t *testing.T) {
	cards := recorded(t, faultyL40S)
	host := newTestHost(t, cards)
	host.check(host.Drain(state.Drain{UUID: cards.Devices[0].UUID, Reason: "fan"}))
	host.submit(1, "gpu=2").wantRefusal(StatusRequeue, "job 1.1 on hooks-test is requeued",
		"GPU 0: drained: fan", "GPU 1: used by process 48213", "GPU 3: 2 uncorrected ECC errors")
	host.submit(2, "gpu=1").wantCards("2")
}

func TestNoCardIsGrantedWhileTheDrainsAreUnknown(t *testing.T) {
	host := newTestHost(t, recorded(t, faultyL40S))
	host.program("qhost", "echo broken >&2; exit 1")
	host.submit(1, "gpu=1").wantRefusal(StatusRequeue, "cannot ask qmaster which GPUs are drained", "broken")
}

func TestMixedHost(t *testing.T) {
	cards := recorded(t, eightH100)
	cards.Devices[5].Name = "Tesla T4"
	host := newTestHost(t, cards)
	host.submit(1, "gpu=2", "cuda.model=*t4*").wantRefusal(StatusRequeue, "the job needs 2, and 1 can be given",
		"and the job asks for *t4*")

	all := host.submit(2, "gpu=8")
	_, output := all.prolog()
	wantText(t, output, "job 2.1 gets GPUs of different models")
	all.epilog()

	host.submit(3, "gpu=1", "cuda.model=*t4*").wantCards("5")
}

func TestTasksShareTheirJobsCardsWithoutAskingQmaster(t *testing.T) {
	host := newTestHost(t, recorded(t, eightH100))
	job := host.submit(1, "gpu=2")
	job.wantCards("0,1")
	host.program("qstat", "echo 'denied: neither submit nor admin host' >&2; exit 1")
	job.parallelTask().wantCards("0,1")
	host.submit(2, "gpu=1").wantRefusal(StatusRequeue, "neither submit nor admin host")
}

func TestCardsOfAJobThatEndedWithoutAnEpilogAreFree(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	first := host.submit(1, "gpu=1")
	first.wantCards("0")
	host.check(os.Remove(first.recordFile()))
	host.submit(2, "gpu=1").wantCards("0")
	if first.hasGrant() {
		t.Error("the ended job would find its old grant if it were requeued")
	}
}

func TestDamagedGrantStopsOnlyJobsWithGPUs(t *testing.T) {
	host := newTestHost(t, recorded(t, eightH100))
	host.write(filepath.Join(host.submit(1, "gpu=1").Dir, "gpusensor.grant"), "damaged")
	host.submit(2, "gpu=1").wantRefusal(StatusRequeue, "1.1/gpusensor.grant")
	host.submit(3).wantCards("")
}

func TestHostsThatHandOutNoCardsLeaveJobsAlone(t *testing.T) {
	for name, cards := range map[string]gpu.Snapshot{
		"no driver": noDriver,
		"no cards":  {},
		"MIG":       recorded(t, a100MIG),
	} {
		job := newTestHost(t, cards).submit(1)
		if status, output := job.prolog(); status != 0 || output != "" || job.environment() != "" || job.hasGrant() {
			t.Errorf("%s: status %d, output %q, environment %q", name, status, output, job.environment())
		}
	}
}

func TestJobWithGPUsIsRequeuedWithoutADriver(t *testing.T) {
	host := newTestHost(t, noDriver)
	host.submit(1, "gpu=1").wantRefusal(StatusRequeue, "cannot read the GPUs: Driver Not Loaded")

	// With an inventory the host is known to have cards, so other jobs are kept off them too.
	host.check(host.SaveInventory(state.Inventory{}.Updated(recorded(t, oneT4))))
	host.submit(2, "gpu=1").wantRefusal(StatusRequeue, "cannot read the GPUs: Driver Not Loaded")
	host.submit(3).wantCards("")
}

func TestMIGHostWithACapacityGrantsItsWholeCards(t *testing.T) {
	cards := recorded(t, a100MIG)
	host := newTestHost(t, cards)
	inventory := state.Inventory{}.Updated(cards)
	inventory.HasCapacity = true
	host.check(host.SaveInventory(inventory))
	host.submit(1, "gpu=2").wantRefusal(StatusRequeue, "GPU 0: MIG is on")
	host.submit(2, "gpu=1").wantCards("1")
}

func TestBrokenConfigurationKeepsTheCountsNameButGrantsNothing(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	host.check(host.SaveInventory(state.Inventory{UUIDs: []string{"GPU-a"}, Consumable: "ngpus"}))
	host.write(host.path("config.yaml"), "jobs: [")
	h := host.submit(1, "ngpus=1").hook()
	h.jobs.Confine = config.ConfineNever
	charge, err := h.chargeOnce()
	if err != nil || len(charge.Needs) != 1 {
		t.Fatalf("charged %v, %v", charge.Needs, err)
	}
	if err := h.acquireGPUs(charge, h.openGPUs(driverTimeout)); err == nil {
		t.Error("a job got GPUs under a broken configuration")
	} else {
		wantText(t, err.Error(), "config.yaml")
	}
}

func TestRequiredConfinementNeedsTheTaskWrapper(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	host.write(host.path("config.yaml"), "version: 1\njobs: {confine: required}")
	job := host.submit(1, "gpu=1")
	allowed := func() bool { return job.hook().checkTasksWillBeConfined() == nil }
	if !allowed() {
		t.Error("a job on one host is refused")
	}
	host.write(filepath.Join(job.Dir, "pe_hostfile"), hostName+" 1\nother 1\n")
	if allowed() {
		t.Error("a job on two hosts is allowed without the wrapper")
	}
	job.MarkWrapped(false)
	if !allowed() {
		t.Error("a job on two hosts is refused with the wrapper")
	}
}

func TestGridEnginesOwnBindingIsRecognised(t *testing.T) {
	host := newTestHost(t, gpu.Snapshot{})
	job := host.submit(1)
	for config, want := range map[string]bool{
		"binding=NULL\n": false, "binding=no_job_binding\n": false, "binding_to_use=\n": false,
		"binding=linear:2:0,0\n": true, "binding_to_use=Scc\n": true,
	} {
		host.write(filepath.Join(job.Dir, "config"), config)
		if got := job.hook().boundByGridEngine(); got != want {
			t.Errorf("%q: got %t", config, got)
		}
	}
}

func TestComplexesAreReadOnceAndOnlyForADefault(t *testing.T) {
	h := newTestHost(t, recorded(t, eightH100))
	h.program("qconf", `echo "$@" >>"$SGE_ROOT/calls"; echo 'gpu gpu INT <= YES JOB 1 0'`)
	wantListings := func(want int) {
		t.Helper()
		if calls, _ := os.ReadFile(h.path("calls")); strings.Count(string(calls), "-sc\n") != want {
			t.Errorf("want %d listings of the complexes, got the calls %q", want, calls)
		}
	}
	h.submit(1, "gpu=2").wantCards("0,1")
	wantListings(0)
	h.submit(2).wantCards("2")
	wantListings(1)

	// A job's arguments can make execd's record look like a request.
	job := h.submit(3)
	h.write(job.recordFile(), "\x00gpu\x00\x00\x00\x00\x00\x014\x00")
	job.wantCards("3")
	wantListings(2)
}

func TestRequestThatOnlyQmasterShowsDoesNotNeedTheComplexes(t *testing.T) {
	h := newTestHost(t, recorded(t, eightH100))
	h.program("qconf", "exit 1")
	job := h.submit(1, "gpu=2")
	h.write(job.recordFile(), "")
	job.wantCards("0,1")
}

func TestObservationHasTheJobsQueue(t *testing.T) {
	h := newTestHost(t, recorded(t, oneT4))
	job := h.submit(1, "gpu=1")
	h.write(filepath.Join(job.Dir, "config"), "script_file=/spool/job_scripts/1\nqueue=gpu.t4.q\n")
	h.check(job.hook().observe())
	if seen := h.Observations(); len(seen) != 1 || seen[0].Place.FirstQueue != "gpu.t4.q" {
		t.Errorf("observed %+v", seen)
	}
}
