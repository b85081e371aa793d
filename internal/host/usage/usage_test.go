package usage

import (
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
		return []gpu.Device{device("a", gpu.State{Millijoules: gpu.Known(a)}), device("b", gpu.State{Millijoules: gpu.Known(b)})}
	}
	begin := func() Tally {
		return Begin("h", grant.Grant{Units: []grant.Unit{{ID: "a"}, {ID: "b", Card: 1}}}, counted(5000, 5000), "")
	}
	for name, last := range map[string][]gpu.Device{"no reading": nil, "a GPU is gone": counted(20000, 0)[:1], "driver reloaded": counted(1, 1)} {
		tally := begin()
		tally.Sample(counted(1, 1))
		if tally.End(last); tally.Record.Summary() != "gpusensor: 2 GPUs for 0s" {
			t.Errorf("%s: %s", name, tally.Record.Summary())
		}
	}
	tally := begin()
	tally.Sample([]gpu.Device{
		device("b", gpu.State{Utilization: gpu.Known(100), UsedBytes: gpu.Known[uint64](2 << 30)}),
		device("other", gpu.State{Utilization: gpu.Known(7), UsedBytes: gpu.Known[uint64](9 << 30)}),
		device("a", gpu.State{Utilization: gpu.Known(50), UsedBytes: gpu.Known[uint64](1 << 30)}),
	})
	if tally.End(counted(3605000, 3605000)); !strings.HasSuffix(tally.Record.Summary(), "mean utilisation 75%, peak memory 2G, energy 2.0 Wh") {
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
	if err := ReadFile(log, func(r Record) error { job = r.Job; return nil }, func(error) { damaged++ }); err != nil || job != 7 || damaged != 1 {
		t.Errorf("job %d, %d damaged lines, %v", job, damaged, err)
	}
}

func TestSumsLargerThanMemoryAreMerged(t *testing.T) {
	const jobs = 2*totalsInMemory + 5
	sums := Sums{ByJob: true}
	defer sums.Close()
	for i := range 2 * jobs {
		if err := sums.Add(Record{Job: i*11%jobs + 1, User: "u", Seconds: 3, GPUs: []GPU{{}, {}}}); err != nil {
			t.Fatal(err)
		}
	}
	last := 0
	err := sums.Each(func(total Total) error {
		if last++; total.Job != last || total.Records != 2 || total.GPUSeconds != 12 {
			t.Fatalf("total %d is %+v", last, total)
		}
		return nil
	})
	if err != nil || last != jobs || len(sums.runs) < 4 {
		t.Errorf("%d totals from %d runs, %v", last, len(sums.runs), err)
	}
}

func FuzzDamageCostsNoOtherLine(f *testing.F) {
	const good = `{"version":1,"job":4242,"user":"u","gpus":[{}]}` + "\n"
	for _, seed := range []string{"{", "\x00\x00", `{"version":2}`, strings.Repeat("x", 200_000), "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, damage string) {
		found := 0
		err := read(strings.NewReader(good+damage+"\n"+good), "log", func(r Record) error {
			if r.Job == 4242 {
				found++
			}
			return nil
		}, func(error) {})
		if err != nil || found < 2 {
			t.Errorf("%d records, %v", found, err)
		}
	})
}
