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
	// Log is the file that the record is added to; "" for none.
	Log            string `json:"log"`
	UtilizationSum int    `json:"utilization_sum"`
	Samples        int    `json:"samples"`
	// Millijoules is the sum of the GPUs' energy counters when the job started.
	Millijoules *uint64 `json:"start_millijoules,omitempty"`
}

// Begin starts the tally of a grant on these devices.
func Begin(host string, g grant.Grant, devices []gpu.Device, log string) Tally {
	t := Tally{Log: log, Record: Record{Version: formatVersion, Host: host, Job: g.Number, Task: g.Task, User: g.Owner, Start: time.Now().UTC()}}
	for _, held := range g.Units {
		t.Record.GPUs = append(t.Record.GPUs, GPU{Index: held.Card, UUID: held.ID, Model: devices[held.Card].Name})
	}
	t.Millijoules = t.energyCounter(devices)
	return t
}

// states returns the state of each of the job's GPUs; the zero State for one that is missing.
func (t *Tally) states(devices []gpu.Device) []gpu.State {
	states := make([]gpu.State, len(t.Record.GPUs))
	for i, held := range t.Record.GPUs {
		if at := slices.IndexFunc(devices, func(d gpu.Device) bool { return d.UUID == held.UUID }); at >= 0 {
			states[i] = devices[at].State
		}
	}
	return states
}

// energyCounter returns the sum of the energy counters of the job's GPUs; nil if any has none.
func (t *Tally) energyCounter(devices []gpu.Device) *uint64 {
	var sum uint64
	for _, state := range t.states(devices) {
		if !state.Millijoules.Known {
			return nil
		}
		sum += state.Millijoules.Value
	}
	return &sum
}

// Sample adds a reading made while the job runs.
func (t *Tally) Sample(devices []gpu.Device) {
	for _, state := range t.states(devices) {
		if state.Utilization.Known {
			t.UtilizationSum += state.Utilization.Value
			t.Samples++
		}
		if peak := t.Record.PeakMemory; state.UsedBytes.Known && (peak == nil || state.UsedBytes.Value > *peak) {
			t.Record.PeakMemory = &state.UsedBytes.Value
		}
	}
}

// End completes the record. Its energy is known only if devices has all of the job's GPUs.
func (t *Tally) End(devices []gpu.Device) {
	r := &t.Record
	r.Seconds = max(0, math.Round(time.Since(r.Start).Seconds()*10)/10)
	r.Start = r.Start.Truncate(time.Second)
	if t.Samples > 0 {
		r.MeanUtilization = new(math.Round(10*float64(t.UtilizationSum)/float64(t.Samples)) / 10)
	}
	// The counters start again when the driver is reloaded.
	if now := t.energyCounter(devices); now != nil && t.Millijoules != nil && *now >= *t.Millijoules {
		r.Energy = new(float64(*now-*t.Millijoules) / 1000)
	}
}
