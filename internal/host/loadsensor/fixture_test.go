package loadsensor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// hostName is one that no test cell uses, since cgroups are found by their host's name.
const hostName = "sensor-test"

// testHost is an execution host in a temporary directory, on which a hook has run. Its cards
// are a recording, and its qconf fails.
type testHost struct {
	state.Host
	t     *testing.T
	dir   string
	cards gpu.Snapshot
	log   []string
}

// newTestHost takes the name of a recorded host in examples.
func newTestHost(t *testing.T, example string) *testHost {
	h := &testHost{t: t, dir: t.TempDir()}
	env := []string{"SGE_ROOT=" + h.dir, "SGE_ARCH=test", "PATH=" + h.path("bin/test")}
	h.Host = state.New(h.path("run"), spool.Dir(h.path(hostName)), env)
	h.Logger = func(line string) { h.log = append(h.log, line) }
	h.check(os.MkdirAll(h.Spool.Path("active_jobs"), 0o755))
	h.check(h.Announce())
	h.NoteHook()
	for _, program := range []string{"qconf", "qselect", "qstat", "qhost"} {
		h.write(h.path("bin/test/"+program), "#!/bin/sh\nexit 1\n")
	}
	h.configure("")
	recording, err := source.ReadRecording(filepath.Join("../../../examples", example))
	h.check(err)
	h.setCards(recording.Snapshot)
	return h
}

func (h *testHost) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *testHost) path(name string) string { return filepath.Join(h.dir, name) }

// write replaces the file by a new one, so that a watcher sees the change however soon it comes.
func (h *testHost) write(path, content string) {
	h.t.Helper()
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.WriteFile(path+".new", []byte(content), 0o755))
	h.check(os.Rename(path+".new", path))
}

func (h *testHost) configure(yaml string) { h.write(h.path("config.yaml"), "version: 1\n"+yaml) }

func (h *testHost) setCards(cards gpu.Snapshot) {
	h.cards = cards
	var recording strings.Builder
	h.check(source.Recording{Origin: "synthetic", Snapshot: cards}.Write(&recording))
	h.write(h.path("cards.yaml"), recording.String())
}

func (h *testHost) options() Options {
	return Options{
		Config: h.path("config.yaml"), Replay: h.path("cards.yaml"), RunDir: h.RunDir, Spool: h.Spool,
		Env: h.Env, Logger: h.Logger,
	}
}

func (h *testHost) startWith(options Options) *Sensor {
	s := New(options)
	h.t.Cleanup(s.Close)
	return s
}

// start returns the sensor that execd would run.
func (h *testHost) start() *Sensor { return h.startWith(h.options()) }

func (h *testHost) drain(card int) {
	h.check(h.Drain(state.Drain{UUID: h.cards.Devices[card].UUID, Index: card, Reason: "fan"}))
}

// runJob starts a job that holds the card.
func (h *testHost) runJob(number, card int) spool.JobID {
	id := spool.JobID{Number: number, Task: 1}
	h.write(h.Spool.Path(fmt.Sprintf("jobs/00/0000/%04d.1", number)), "")
	h.check(os.MkdirAll(h.Spool.JobDir(id), 0o755))
	units := grant.WholeCards(h.cards.Devices, "gpu")
	h.check(grant.Grant{JobID: id, Units: units[card : card+1]}.Save(h.Spool))
	return id
}

// wantCounts checks the next report's counts, written as "gpu=2 unusable=1", or as "unusable=0"
// if it has no free count.
func wantCounts(t *testing.T, s *Sensor, want string) {
	t.Helper()
	report := s.Report()
	got := fmt.Sprintf("unusable=%d", report.Unusable)
	for _, other := range slices.Backward(report.Others) {
		got = fmt.Sprintf("%s=%d %s", other.Name, other.Value, got)
	}
	if got != want {
		t.Errorf("got %s, want %s; fault %q", got, want, report.Snapshot.Fault.Text)
	}
}
