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
		percent := 0.0
		if age <= year/2 {
			percent = 90
		}
		s.add(float64(age), percent)
	}
	stored, _ := json.Marshal(s)
	want := strings.Repeat("90 ", 15) + "3" + strings.Repeat(" 0", 15)
	if string(s.history()) != want || len(stored) > 1000 {
		t.Errorf("got %q in %d bytes, want %q", s.history(), len(stored), want)
	}
}

func TestSilenceIsAGapInTheHistory(t *testing.T) {
	var s series
	s.add(512, 50)
	s.add(4096, 100)
	want := strings.Repeat("50 ", 4) + strings.Repeat("- ", 23) + "100 100 100 100 100"
	if string(s.history()) != want {
		t.Errorf("got %q, want %q", s.history(), want)
	}
}

func TestPartsHaveOnlyTheirOwnFigures(t *testing.T) {
	card := gpu.Device{
		Properties: gpu.Properties{Name: "A100", TotalBytes: gpu.Known[uint64](80 << 30)},
		State:      gpu.State{Millijoules: gpu.Known[uint64](1)},
	}
	devices := []gpu.Device{card, card}
	tally := Begin("h", grant.Grant{Units: []grant.Unit{
		{ID: "shared", Share: true, MemoryBytes: 8 << 30},
		{ID: "MIG-a", Card: 1, Profile: "1c.2g.20gb", MemoryBytes: 10 << 30},
		{ID: "MIG-b", Card: 1, Profile: "3g.40gb", MemoryBytes: 40 << 30},
	}}, Labels{}, devices, "")
	tally.Record.Start = tally.Record.Start.Add(-time.Minute)
	tally.Sample(devices, map[string]Period{
		"shared": {Busy: true, PeakBytes: gpu.Known[uint64](4 << 30)},
		"MIG-a":  {PeakBytes: gpu.Known[uint64](0)},
		"MIG-b":  {Busy: true, PeakBytes: gpu.Known[uint64](1 << 30), Work: 70 * 60, Seconds: 60},
	})
	tally.End(devices)
	for i, want := range []string{
		"A100 share 0.1 4294967296 1/1 50 false",
		"A100 1c.2g.20gb 0.125 0 0/1 0 false",
		"A100 3g.40gb 0.5 1073741824 1/1 70 true",
	} {
		g := tally.Record.GPUs[i]
		got := fmt.Sprintf("%s %v %d %d/%d %d %v",
			g.Kind(), g.Cards(), *g.PeakMemory, g.BusySamples, g.Samples, *g.History.Points()[0], g.HasUtilization())
		if got != want || g.Energy != nil {
			t.Errorf("got %s, %+v; want %s", got, g.Figures, want)
		}
	}
	if got := tally.Record.Summary(); got != "gpusensor: 1 share and 2 MIG instances for 1m0s, peak memory 4G" {
		t.Error(got)
	}
}

// oneCard returns the tally of a job that is that old.
func oneCard(age time.Duration) Tally {
	tally := Begin("h", grant.Grant{Units: []grant.Unit{{ID: "a"}}}, Labels{}, make([]gpu.Device, 1), "")
	tally.Record.Start = tally.Record.Start.Add(-age)
	return tally
}

func TestMeanIsOverTimeAndNotOverSamples(t *testing.T) {
	tally := oneCard(100 * time.Second)
	tally.Sample(nil, map[string]Period{"a": {Work: 100 * 90, Seconds: 90}})
	tally.Sample(nil, map[string]Period{"a": {Seconds: 10}})
	tally.Sample(nil, nil)
	if r := tally.Record; *r.MeanUtilization != 90 || *r.GPUs[0].MeanUtilization != 90 || r.GPUs[0].Samples != 2 {
		t.Errorf("%s", r.line())
	}
}

func TestMeanOfAnEarlierReleaseCounts(t *testing.T) {
	var tally Tally
	const stored = `{"record":{"version":2,"gpus":[{"uuid":"a","mean_utilization_percent":80,"samples":9}],"seconds":300,"mean_utilization_percent":80},
		"utilization_sum":720,"samples":9,"meters":[{"utilization_sum":720}]}`
	if err := json.Unmarshal([]byte(stored), &tally); err != nil {
		t.Fatal(err)
	}
	tally.Record.Start = time.Now().Add(-400 * time.Second)
	if tally.Sample(nil, map[string]Period{"a": {Seconds: 100}}); *tally.Record.MeanUtilization != 60 {
		t.Errorf("%s", tally.Record.line())
	}
}

func TestOnlyASlowdownThatLastsIsTold(t *testing.T) {
	tally := oneCard(10 * time.Minute)
	if tally.Sample(nil, map[string]Period{"a": {SlowSeconds: 8}}); tally.Record.Slowdowns() != nil {
		t.Error(tally.Record.Slowdowns())
	}
	tally.Sample(nil, map[string]Period{"a": {SlowSeconds: 82, Slow: "heat"}})
	tally.Sample(nil, nil)
	var read Record
	err := new(decoder).record(tally.Record.line(), &read)
	if err != nil || fmt.Sprint(read.Slowdowns()) != "[GPU 0 was slow (heat) for 1m30s of 10m0s]" {
		t.Error(read.Slowdowns(), err)
	}
}
