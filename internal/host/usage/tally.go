package usage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
)

// Tally is the record of a job that is still running. One that an earlier release began has no
// Meters, so the job's own figures do not depend on them.
type Tally struct {
	Record Record `json:"record"`
	// Log is the file that the record is added to; "" for none.
	Log string `json:"log"`
	// UtilizationSum and Samples are over all whole cards.
	UtilizationSum int `json:"utilization_sum"`
	Samples        int `json:"samples"`
	// Millijoules is the sum of the whole cards' energy counters when the job started.
	Millijoules *uint64 `json:"start_millijoules,omitempty"`
	// Meters has one for each of the record's GPUs.
	Meters []meter `json:"meters,omitempty"`
}

// meter is what it takes to keep one GPU's figures up to date.
type meter struct {
	UtilizationSum int     `json:"utilization_sum,omitempty"`
	Millijoules    *uint64 `json:"start_millijoules,omitempty"`
	Series         series  `json:"series,omitzero"`
}

// Begin starts the tally of a grant on these devices.
func Begin(host string, g grant.Grant, labels Labels, devices []gpu.Device, log string) Tally {
	t := Tally{Log: log, Record: Record{
		Version: formatVersion, Host: host, Job: g.Number, Task: g.Task, User: g.Owner, Labels: labels, Start: time.Now().UTC(),
	}}
	for _, unit := range g.Units {
		card := &devices[unit.Card]
		held := GPU{Index: unit.Card, UUID: unit.ID, Model: card.Name, Profile: unit.Profile, Share: unit.Share, Memory: unit.MemoryBytes}
		if !unit.IsWhole() {
			held.Fraction = fraction(unit, card)
		}
		t.Record.GPUs = append(t.Record.GPUs, held)
		t.Meters = append(t.Meters, meter{Millijoules: energyCounter(devices, held)})
	}
	t.Millijoules = energyCounter(devices, t.Record.GPUs...)
	return t
}

// fraction returns a part's share of its card's memory. Compute instances, such as 1c.3g.40gb,
// divide the memory that they have in common.
func fraction(part grant.Unit, card *gpu.Device) float64 {
	if card.TotalBytes.Value == 0 {
		return 0
	}
	share := float64(part.MemoryBytes) / float64(card.TotalBytes.Value)
	var own, all float64
	if n, _ := fmt.Sscanf(part.Profile, "%fc.%fg", &own, &all); n == 2 && all > 0 {
		share *= own / all
	}
	return min(math.Round(share*1e4)/1e4, 1)
}

// stateOf returns the state of the card with this UUID; the zero State if it is missing.
func stateOf(devices []gpu.Device, uuid string) gpu.State {
	for i := range devices {
		if devices[i].UUID == uuid {
			return devices[i].State
		}
	}
	return gpu.State{}
}

// energyCounter returns the sum of the energy counters of the whole cards; nil if there is no
// such card, or one has no counter.
func energyCounter(devices []gpu.Device, held ...GPU) (sum *uint64) {
	var millijoules uint64
	for _, g := range held {
		if !g.IsWhole() {
			continue
		}
		counter := stateOf(devices, g.UUID).Millijoules
		if !counter.Known {
			return nil
		}
		millijoules += counter.Value
		sum = &millijoules
	}
	return sum
}

func joulesBetween(start, now *uint64) *float64 {
	if start == nil || now == nil || *now < *start { // the counters start again when the driver is reloaded
		return nil
	}
	return new(float64(*now-*start) / 1000)
}

// reading is what one sample shows of a job's GPU.
type reading struct {
	// level is the percentage for the History.
	level gpu.Reading[int]
	bytes gpu.Reading[uint64]
	busy  bool
}

func (g *GPU) read(devices []gpu.Device, isTheJobs func(pid int) bool) (r reading) {
	card := stateOf(devices, g.UUID)
	switch {
	case g.IsWhole():
		return reading{card.Utilization, card.UsedBytes, card.Utilization.Value > 0}
	case g.Share:
		var bytes uint64
		for i, pid := range card.Processes.Value {
			if isTheJobs(pid) {
				if r.busy = true; i < len(card.ProcessBytes) {
					bytes += card.ProcessBytes[i]
				}
			}
		}
		// Processes without any memory mean that the driver does not tell.
		r.bytes = gpu.Reading[uint64]{Value: bytes, Known: card.Processes.Known && (bytes > 0 || !r.busy)}
	default:
		for i := range devices {
			if at := slices.IndexFunc(devices[i].Instances, func(m gpu.Instance) bool { return m.UUID == g.UUID }); at >= 0 {
				instance := devices[i].Instances[at]
				r.bytes, r.busy = instance.UsedBytes, len(instance.Processes.Value) > 0 || !instance.Processes.Known
			}
		}
	}
	if r.bytes.Known && g.Memory > 0 {
		r.level = gpu.Known(int(min(math.Ceil(100*float64(r.bytes.Value)/float64(g.Memory)), 100)))
	}
	return r
}

func (f *Figures) notePeak(bytes gpu.Reading[uint64]) {
	if bytes.Known && (f.PeakMemory == nil || bytes.Value > *f.PeakMemory) {
		f.PeakMemory = &bytes.Value
	}
}

func mean(sum, samples int) *float64 {
	if samples == 0 {
		return nil
	}
	return new(math.Round(10*float64(sum)/float64(samples)) / 10)
}

// Sample adds a reading made while the job runs. isTheJobs is asked only about shared cards.
func (t *Tally) Sample(devices []gpu.Device, isTheJobs func(pid int) bool) {
	t.advance(devices)
	for i := range t.Record.GPUs {
		g, m := &t.Record.GPUs[i], &t.Meters[i]
		now := g.read(devices, isTheJobs)
		g.notePeak(now.bytes)
		t.Record.notePeak(now.bytes)
		if !now.level.Known {
			continue
		}
		g.Samples++
		if now.busy {
			g.BusySamples++
		}
		m.Series.add(t.Record.Seconds, now.level.Value)
		g.History = m.Series.history()
		if g.IsWhole() {
			m.UtilizationSum += now.level.Value
			g.MeanUtilization = mean(m.UtilizationSum, g.Samples)
			t.UtilizationSum += now.level.Value
			t.Samples++
		}
	}
	t.Record.MeanUtilization = mean(t.UtilizationSum, t.Samples)
}

// advance brings the time and the energy up to now. A card that cannot be read keeps the energy
// of its last reading.
func (t *Tally) advance(devices []gpu.Device) {
	r := &t.Record
	if len(t.Meters) != len(r.GPUs) {
		t.Meters = make([]meter, len(r.GPUs))
	}
	r.Version = formatVersion
	r.Seconds = max(0, math.Round(time.Since(r.Start).Seconds()*10)/10)
	for i := range r.GPUs {
		g := &r.GPUs[i]
		g.Energy = higher(g.Energy, joulesBetween(t.Meters[i].Millijoules, energyCounter(devices, *g)))
	}
	r.Energy = cmp.Or(energyOf(r.GPUs), higher(r.Energy, joulesBetween(t.Millijoules, energyCounter(devices, r.GPUs...))))
}

// higher returns the one that is known, or the higher of the two.
func higher(a, b *float64) *float64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

// energyOf returns the sum over the whole cards; nil if there is none, or that of one is unknown.
func energyOf(held []GPU) (sum *float64) {
	var joules float64
	for i := range held {
		if g := &held[i]; g.Energy != nil {
			joules, sum = joules+*g.Energy, &joules
		} else if g.IsWhole() {
			return nil
		}
	}
	joules = math.Round(joules*1000) / 1000
	return sum
}

// SoFar returns the record of the running job, as of its last sample.
func (t *Tally) SoFar() Record {
	r := t.Record
	r.Start, r.Running = r.Start.Truncate(time.Second), true
	return r
}

// End completes the record.
func (t *Tally) End(devices []gpu.Device) {
	t.advance(devices)
	t.Record.Start = t.Record.Start.Truncate(time.Second)
	t.Record.MeanUtilization = mean(t.UtilizationSum, t.Samples)
	t.Meters = nil
}
