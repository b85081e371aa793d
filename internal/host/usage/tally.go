package usage

import (
	"math"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
)

// Tally is the record of a job that is still running.
type Tally struct {
	Record Record `json:"record"`
	// Log is where the record goes; "" for nowhere.
	Log            string  `json:"log"`
	UtilizationSum int     `json:"utilization_sum"`
	Samples        int     `json:"samples"`
	Millijoules    *uint64 `json:"start_millijoules,omitempty"`
}

// Begin starts the tally of a grant on these devices.
func Begin(host string, g grant.Grant, devices []gpu.Device, log string) Tally {
	t := Tally{Log: log, Record: Record{Version: formatVersion, Host: host, Job: g.Number, Task: g.Task, User: g.Owner, Start: time.Now().UTC()}}
	for _, held := range g.Units {
		t.Record.GPUs = append(t.Record.GPUs, GPU{held.Card, held.ID, devices[held.Card].Name})
	}
	t.Millijoules = t.energyCount(devices)
	return t
}

// states returns those of the job's GPUs, and nothing known for one that is not there.
func (t *Tally) states(devices []gpu.Device) []gpu.State {
	states := make([]gpu.State, len(t.Record.GPUs))
	for i, held := range t.Record.GPUs {
		if at := slices.IndexFunc(devices, func(d gpu.Device) bool { return d.UUID == held.UUID }); at >= 0 {
			states[i] = devices[at].State
		}
	}
	return states
}

// energyCount is nil unless all of the job's GPUs count energy.
func (t *Tally) energyCount(devices []gpu.Device) *uint64 {
	var sum uint64
	for _, state := range t.states(devices) {
		if !state.Millijoules.Known {
			return nil
		}
		sum += state.Millijoules.Value
	}
	return &sum
}

// Sample takes in a reading made while the job runs.
func (t *Tally) Sample(devices []gpu.Device) {
	for _, state := range t.states(devices) {
		if state.Utilization.Known {
			t.UtilizationSum, t.Samples = t.UtilizationSum+state.Utilization.Value, t.Samples+1
		}
		if peak := t.Record.PeakMemory; state.UsedBytes.Known && (peak == nil || state.UsedBytes.Value > *peak) {
			t.Record.PeakMemory = &state.UsedBytes.Value
		}
	}
}

// End completes the record, with a reading made now if there is one.
func (t *Tally) End(devices []gpu.Device) {
	r := &t.Record
	r.Seconds = max(0, math.Round(time.Since(r.Start).Seconds()*10)/10)
	r.Start = r.Start.Truncate(time.Second)
	if t.Samples > 0 {
		r.MeanUtilization = new(math.Round(10*float64(t.UtilizationSum)/float64(t.Samples)) / 10)
	}
	// The count starts again when the driver is reloaded.
	if now := t.energyCount(devices); now != nil && t.Millijoules != nil && *now >= *t.Millijoules {
		r.Energy = new(float64(*now-*t.Millijoules) / 1000)
	}
}
