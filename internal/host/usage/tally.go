package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
)

// Tally is the record of a job that is still running.
type Tally struct {
	Record Record `json:"record"`
	// Log is the file that the record is added to; "" for none.
	Log string `json:"log"`
	// Millijoules is the sum of the whole cards' energy counters when the job started.
	Millijoules *uint64 `json:"start_millijoules,omitempty"`
	// Meters has one for each of the record's GPUs.
	Meters []meter `json:"meters,omitempty"`
}

// meter is what it takes to keep one GPU's figures up to date.
type meter struct {
	// Work, Seconds and SlowSeconds are the sums of its Periods'.
	Work        float64 `json:"work,omitempty"`
	Seconds     float64 `json:"seconds,omitempty"`
	SlowSeconds float64 `json:"slow_seconds,omitempty"`
	Millijoules *uint64 `json:"start_millijoules,omitempty"`
	Series      series  `json:"series,omitzero"`
}

// Begin starts the tally of a grant on these devices.
func Begin(host string, g grant.Grant, labels Labels, devices []gpu.Device, log string) Tally {
	t := Tally{Log: log, Record: Record{
		Version: formatVersion, Host: host, Job: g.Number, Task: g.Task,
		User: g.Owner, Labels: labels, Start: time.Now().UTC(),
	}}
	for _, unit := range g.Units {
		card := &devices[unit.Card]
		held := GPU{
			Index: unit.Card, UUID: unit.ID, Model: card.Name, Profile: unit.Profile, Share: unit.Share,
			Memory: unit.MemoryBytes,
		}
		if !unit.IsWhole() {
			held.Fraction = fraction(unit, card)
		}
		t.Record.GPUs = append(t.Record.GPUs, held)
		t.Meters = append(t.Meters, meter{Millijoules: energyCounter(devices, held)})
	}
	t.Millijoules = energyCounter(devices, t.Record.GPUs...)
	return t
}

// TaskGrace is how long after a job's start its first task on another host is not yet late.
const TaskGrace = time.Minute

// BeginWithoutTask starts the tally of the cards that a parallel job holds on a host where it has
// no task. The record has the host, the user, the labels and, if that is known, the job's start.
func BeginWithoutTask(job spool.JobID, r Record, cards []GPU, log string) Tally {
	r.Version, r.Job, r.Task, r.NoTask, r.GPUs = formatVersion, job.Number, job.Task, true, cards
	if now := time.Now(); r.Start.IsZero() || r.Start.After(now) {
		r.Start = now
	}
	r.Start = r.Start.UTC()
	return Tally{Record: r, Log: log}
}

// fraction returns a part's share of its card's memory.
func fraction(part grant.Unit, card *gpu.Device) float64 {
	if card.TotalBytes.Value == 0 {
		return 0
	}
	return min(math.Round(float64(part.MemoryBytes)/float64(card.TotalBytes.Value)*1e4)/1e4, 1)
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

func (f *Figures) notePeak(bytes gpu.Reading[uint64]) {
	if bytes.Known && (f.PeakMemory == nil || bytes.Value > *f.PeakMemory) {
		f.PeakMemory = &bytes.Value
	}
}

func mean(work, seconds float64) *float64 {
	if seconds <= 0 {
		return nil
	}
	return new(math.Round(10*work/seconds) / 10)
}

// Sample adds what the job has done since the last call. periods has its GPUs' by their UUIDs.
func (t *Tally) Sample(devices []gpu.Device, periods map[string]Period) {
	t.advance(devices)
	var work, seconds float64
	for i := range t.Record.GPUs {
		g, m := &t.Record.GPUs[i], &t.Meters[i]
		m.add(g, periods[g.UUID], t.Record.Seconds)
		t.Record.notePeak(periods[g.UUID].PeakBytes)
		if g.IsWhole() {
			work, seconds = work+m.Work, seconds+m.Seconds
		}
	}
	t.Record.MeanUtilization = mean(work, seconds)
}

// add brings g up to date with a period that ends when the job is that many seconds old.
func (m *meter) add(g *GPU, p Period, age float64) {
	g.notePeak(p.PeakBytes)
	m.SlowSeconds += p.SlowSeconds
	if g.Slow = cmp.Or(p.Slow, g.Slow); g.Slow != "" {
		g.SlowSeconds = math.Round(min(m.SlowSeconds, age))
	}
	switch utilization := p.Mean(); {
	case utilization.Known:
		if !g.IsWhole() && m.Seconds == 0 {
			m.Series = series{} // it has had the memory in use so far
		}
		m.Work, m.Seconds = m.Work+p.Work, m.Seconds+p.Seconds
		g.MeanUtilization = mean(m.Work, m.Seconds)
		m.Series.add(age, utilization.Value)
	case g.IsWhole() || m.Seconds > 0 || !p.PeakBytes.Known || g.Memory == 0:
		m.Series.skip(age)
		return
	default:
		m.Series.add(age, min(math.Ceil(100*float64(p.PeakBytes.Value)/float64(g.Memory)), 100))
	}
	g.History = m.Series.history()
	if g.Samples++; p.Busy {
		g.BusySamples++
	}
}

// advance brings the time and the energy up to now. A card that cannot be read keeps the energy
// of its last reading.
func (t *Tally) advance(devices []gpu.Device) {
	r := &t.Record
	if len(t.Meters) != len(r.GPUs) {
		t.Meters = make([]meter, len(r.GPUs))
	}
	hasSums := slices.ContainsFunc(t.Meters, func(m meter) bool { return m.Seconds > 0 })
	for i, g := range r.GPUs {
		// A job that runs through an upgrade may have a mean, and not the sums that go with it.
		if earlier := cmp.Or(g.MeanUtilization, r.MeanUtilization); earlier != nil && g.IsWhole() && !hasSums {
			t.Meters[i].Work, t.Meters[i].Seconds = *earlier*r.Seconds, r.Seconds
		}
	}
	r.Version = formatVersion
	r.Seconds = max(0, math.Round(time.Since(r.Start).Seconds()*10)/10)
	for i := range r.GPUs {
		g := &r.GPUs[i]
		g.Energy = higher(g.Energy, joulesBetween(t.Meters[i].Millijoules, energyCounter(devices, *g)))
	}
	r.Energy = cmp.Or(energyOf(r.GPUs),
		higher(r.Energy, joulesBetween(t.Millijoules, energyCounter(devices, r.GPUs...))))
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
	t.Meters = nil
}
