package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
)

func TestWhatWasNotSampledIsAbsent(t *testing.T) {
	device := func(uuid string, state gpu.State) gpu.Device {
		return gpu.Device{Properties: gpu.Properties{UUID: uuid}, State: state}
	}
	counted := func(a, b uint64) []gpu.Device {
		return []gpu.Device{
			device("a", gpu.State{Millijoules: gpu.Known(a)}),
			device("b", gpu.State{Millijoules: gpu.Known(b)}),
		}
	}
	begin := func() Tally {
		return Begin("h",
			grant.Grant{Units: []grant.Unit{{ID: "a"}, {ID: "b", Card: 1}}}, Labels{}, counted(5000, 5000), "")
	}
	for name, last := range map[string][]gpu.Device{
		"no reading":      nil,
		"a GPU is gone":   counted(20000, 0)[:1],
		"driver reloaded": counted(1, 1),
	} {
		tally := begin()
		tally.Sample(counted(1, 1), nil)
		if tally.End(last); tally.Record.Summary() != "gpusensor: 2 GPUs for 0s" {
			t.Errorf("%s: %s", name, tally.Record.Summary())
		}
	}
	tally := begin()
	tally.Sample(nil, map[string]Period{
		"b":     {Work: 100, Seconds: 1, PeakBytes: gpu.Known[uint64](2 << 30)},
		"other": {Work: 7, Seconds: 1, PeakBytes: gpu.Known[uint64](9 << 30)},
		"a":     {Work: 50, Seconds: 1, PeakBytes: gpu.Known[uint64](1 << 30)},
	})
	tally.End(counted(3605000, 3605000))
	if !strings.HasSuffix(tally.Record.Summary(), "mean utilisation 75%, peak memory 2G, energy 2.0 Wh") {
		t.Error(tally.Record.Summary())
	}
}

func TestLineCutShortSpoilsNoOther(t *testing.T) {
	log := filepath.Join(t.TempDir(), "usage.jsonl")
	if err := os.WriteFile(log, []byte(`{"version":1,"ho`), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := (Record{Version: 1, Job: 7, User: "alice", GPUs: []GPU{{}}}).Append(log); err != nil {
		t.Fatal(err)
	}
	job, damaged := 0, 0
	err := ReadFile(log, func(r Record) error { job = r.Job; return nil }, func(error) { damaged++ })
	if err != nil || job != 7 || damaged != 1 {
		t.Errorf("job %d, %d damaged lines, %v", job, damaged, err)
	}
}

func TestEnergyOutlastsAMissingReading(t *testing.T) {
	counted := func(joules ...uint64) (devices []gpu.Device) {
		for i, j := range joules {
			devices = append(devices, gpu.Device{
				Properties: gpu.Properties{UUID: "ab"[i : i+1]},
				State:      gpu.State{Millijoules: gpu.Known(1000 * j)},
			})
		}
		return devices
	}
	for want, last := range map[string][]gpu.Device{
		"100 200 300": nil,
		"150 200 350": counted(155),
		"100 210 310": counted(6, 215),
	} {
		tally := Begin("h",
			grant.Grant{Units: []grant.Unit{{ID: "a"}, {ID: "b", Card: 1}}}, Labels{}, counted(5, 5), "")
		tally.Sample(counted(105, 205), nil)
		tally.End(last)
		r := tally.Record
		if got := fmt.Sprint(*r.GPUs[0].Energy, *r.GPUs[1].Energy, *r.Energy); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
