package usage

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
)

func TestHistoryKeepsItsSizeAndShape(t *testing.T) {
	var s series
	const interval, year = 40, 365 * 86400
	for age := interval; age <= year; age += interval {
		percent := 0
		if age <= year/2 {
			percent = 90
		}
		s.add(float64(age), percent)
	}
	stored, _ := json.Marshal(s)
	if want := strings.Repeat("90 ", 15) + "3" + strings.Repeat(" 0", 15); string(s.history()) != want || len(stored) > 1000 {
		t.Errorf("got %q in %d bytes, want %q", s.history(), len(stored), want)
	}
}

func TestSilenceIsAGapInTheHistory(t *testing.T) {
	var s series
	s.add(512, 50)
	s.add(4096, 100)
	if want := strings.Repeat("50 ", 4) + strings.Repeat("- ", 23) + "100 100 100 100 100"; string(s.history()) != want {
		t.Errorf("got %q, want %q", s.history(), want)
	}
}

func TestPartsHaveOnlyTheirOwnFigures(t *testing.T) {
	card := func(uuid string) gpu.Device {
		d := gpu.Device{Properties: gpu.Properties{UUID: uuid, Name: "A100"}}
		d.TotalBytes, d.Utilization, d.UsedBytes, d.Millijoules = gpu.Known[uint64](80<<30), gpu.Known(100), gpu.Known[uint64](70<<30), gpu.Known[uint64](1)
		return d
	}
	devices := []gpu.Device{card("shared"), card("partitioned")}
	devices[0].Processes, devices[0].ProcessBytes = gpu.Known([]int{1, 2, 3}), []uint64{1 << 30, 60 << 30, 3 << 30}
	devices[1].Instances = []gpu.Instance{
		{UUID: "MIG-other", UsedBytes: gpu.Known[uint64](9 << 30), Processes: gpu.Known([]int{4})},
		{UUID: "MIG-own", UsedBytes: gpu.Known[uint64](0), Processes: gpu.Known([]int{})},
	}
	tally := Begin("h", grant.Grant{Units: []grant.Unit{
		{ID: "shared", Share: true, MemoryBytes: 8 << 30},
		{ID: "MIG-own", Card: 1, Profile: "1c.2g.20gb", MemoryBytes: 20 << 30},
	}}, Labels{}, devices, "")
	tally.Record.Start = tally.Record.Start.Add(-time.Minute)
	tally.Sample(devices, func(pid int) bool { return pid != 2 })
	tally.End(devices)
	for i, want := range []string{"A100 share 0.1 4294967296 1/1 50", "A100 1c.2g.20gb 0.125 0 0/1 0"} {
		g := tally.Record.GPUs[i]
		got := fmt.Sprintf("%s %v %d %d/%d %d", g.Kind(), g.Cards(), *g.PeakMemory, g.BusySamples, g.Samples, *g.History.Points()[0])
		if got != want || g.MeanUtilization != nil || g.Energy != nil {
			t.Errorf("got %s, %+v; want %s", got, g.Figures, want)
		}
	}
	if got := tally.Record.Summary(); got != "gpusensor: 1 share and 1 MIG instance for 1m0s, peak memory 4G" {
		t.Error(got)
	}
}
