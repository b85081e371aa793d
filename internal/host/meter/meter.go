// Package meter follows what jobs do with their GPUs, from samples that are taken about once a
// second. It has the one definition of utilisation and of idleness.
//
// A job is quiet on a unit while the unit's utilisation is 0. Where that is unknown or may be
// somebody else's, it is also quiet while it has no process there. Time that was not seen is
// never quiet. A job is idle once it has been quiet from one load report to the next.
package meter

import (
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/host/usage"
)

const (
	// bufferedEvery is how often the work is read where the driver keeps it. A buffer that
	// turns out to be shorter is read at each sample from then on.
	bufferedEvery = 5 * time.Second
	// maxGap is how much of a load interval a busy host may keep the sensor from seeing.
	maxGap = 5 * time.Second
)

// Pause returns the time until the next Sample, for a random number from 0 to 1. It is below the second
// that a reading of the moment may cover, and varies so as not to keep step with a job's own rhythm.
func Pause(random float64) time.Duration {
	return time.Duration((0.7 + 0.25*random) * float64(time.Second))
}

// Sampler is [driver.Client.Sample].
type Sampler func([]driver.Probe) []driver.Sample

// Meter is not safe for concurrent use. The zero Meter follows no job.
type Meter struct {
	watches []*watch
	// last is the last report's, or that of an earlier sensor.
	last state.Activity
}

// watch follows one job on one unit.
type watch struct {
	job   spool.JobID
	owner string
	unit  grant.Unit
	// ended says that the job has given the unit back.
	ended bool
	// sampledAt is the time of the last sample, and workUntil how far the work has been read.
	sampledAt, workUntil time.Time
	// polled and shortBuffer each have the work read at every sample.
	polled, shortBuffer bool
	// unseen is the time in this load interval that the work has not covered.
	unseen time.Duration
	// mayHaveRun says that some sample from workUntil on has not ruled out a process of the job.
	mayHaveRun bool
	quietSince time.Time
	// wasOver says that the job has gone over its share, and newlyOver that WentOverShare has not said so yet.
	wasOver, newlyOver bool
	// untallied is the time since Take, and interval that since Report.
	untallied, interval usage.Period
}

// Resume goes on from an earlier sensor's last report, as far as the driver remembers what came after it.
func Resume(last state.Activity) Meter { return Meter{last: last} }

// Follow takes the grants as they are now. A unit that has been given back gets one more sample.
func (m *Meter) Follow(grants []grant.Grant, now time.Time) {
	for _, w := range m.watches {
		holds := func(g grant.Grant) bool { return g.JobID == w.job && w.unit.Among(g.Units) }
		w.ended = !slices.ContainsFunc(grants, holds)
	}
	for _, g := range grants {
		for _, unit := range g.Units {
			if slices.ContainsFunc(m.watches, func(w *watch) bool { return w.job == g.JobID && w.unit.ID == unit.ID }) {
				continue
			}
			w := &watch{
				job: g.JobID, owner: g.Owner, unit: unit,
				sampledAt: now, workUntil: now, quietSince: now, polled: true,
			}
			if earlier := m.last.Of(g.JobID, unit.ID); earlier.Unit != "" && m.last.At.Before(now) {
				w.sampledAt, w.workUntil, w.quietSince = m.last.At, m.last.At, earlier.QuietSince
			}
			m.watches = append(m.watches, w)
		}
	}
}

// IsEmpty reports whether there is nothing to sample.
func (m *Meter) IsEmpty() bool { return len(m.watches) == 0 }

// Ended returns the jobs that have given a unit back since their last Take.
func (m *Meter) Ended() (jobs []spool.JobID) {
	for _, w := range m.watches {
		if w.ended && !slices.Contains(jobs, w.job) {
			jobs = append(jobs, w.job)
		}
	}
	return jobs
}

// WentOverShare reports whether any job has first done so since the last call.
func (m *Meter) WentOverShare() (did bool) {
	for _, w := range m.watches {
		did, w.newlyOver = did || w.newlyOver, false
	}
	return did
}

// Sample looks at each unit. It leaves the work in the driver's buffers while those have room.
func (m *Meter) Sample(sample Sampler, jobOf state.JobFinder, now time.Time) {
	m.sample(sample, jobOf, now, bufferedEvery)
}

// CatchUp is Sample that brings every figure up to now, as a report needs.
func (m *Meter) CatchUp(sample Sampler, jobOf state.JobFinder, now time.Time) {
	m.sample(sample, jobOf, now, 0)
}

// sample reads the work of each unit whose figures are that old.
func (m *Meter) sample(sample Sampler, jobOf state.JobFinder, now time.Time, age time.Duration) {
	if m.IsEmpty() {
		return
	}
	probes := make([]driver.Probe, len(m.watches))
	for i, w := range m.watches {
		probes[i].UUID = w.unit.ID
		if w.polled || w.shortBuffer || now.Sub(w.workUntil).Abs() >= age {
			probes[i].Since = w.workUntil
		}
	}
	for i, s := range sample(probes) {
		m.watches[i].add(s, jobOf, now)
	}
}

func (w *watch) add(s driver.Sample, jobOf state.JobFinder, now time.Time) {
	p := usage.Period{PeakBytes: s.UsedBytes, Slow: s.Slow}
	mayRun := !s.Processes.Known || len(s.Processes.Value) > 0
	if w.unit.Share {
		mayRun, p.PeakBytes = jobOf.Share(w.job, w.owner, s.Processes, s.ProcessBytes)
		if !w.wasOver && p.PeakBytes.Value > w.unit.MemoryBytes {
			w.wasOver, w.newlyOver = true, true
		}
	}
	if s.SlowedDown {
		p.SlowSeconds = max(now.Sub(w.sampledAt), 0).Seconds()
	}
	// The driver remembers the work in a gap, but not whose it was.
	hadGap := now.Sub(w.sampledAt) > maxGap && !s.Work.Polled
	w.sampledAt, w.mayHaveRun = now, w.mayHaveRun || mayRun || hadGap
	if work := s.Work; !work.Until.IsZero() && !work.Until.Equal(w.workUntil) {
		p = p.Plus(w.judge(work, s.OthersWork))
		w.workUntil, w.polled, w.mayHaveRun = work.Until, work.Polled, mayRun
	}
	w.untallied, w.interval = w.untallied.Plus(p), w.interval.Plus(p)
}

// judge returns what the work says of the job, and ends its quiet time unless it was quiet.
func (w *watch) judge(work driver.Work, othersWork bool) usage.Period {
	percent := work.Percent
	if !w.mayHaveRun && (w.unit.Share || othersWork || !percent.Known) {
		percent = gpu.Known(0.0)
	}
	p := usage.Period{Watched: true, Busy: percent != gpu.Known(0.0)}
	span := work.Until.Sub(w.workUntil)
	w.unseen += max(span-work.Covered, 0)
	w.shortBuffer = w.shortBuffer || !work.Polled && span < 2*bufferedEvery && span-work.Covered > time.Second
	if clockWasSetBack := span < 0; p.Busy || w.unseen > maxGap && work.Covered < span || clockWasSetBack {
		w.quietSince = work.Until
	}
	if hasItsOwn := w.unit.IsWhole() || !w.unit.Share && !othersWork; hasItsOwn && work.Percent.Known {
		p.Seconds = work.Covered.Seconds()
		p.Work = percent.Value * p.Seconds
	}
	return p
}

// Take returns what the job has done on each of its units since the last call, by their UUIDs. It
// forgets those that the job has given back.
func (m *Meter) Take(job spool.JobID) map[string]usage.Period {
	periods := map[string]usage.Period{}
	for _, w := range m.watches {
		if w.job == job {
			periods[w.unit.ID], w.untallied = w.untallied, usage.Period{}
		}
	}
	m.watches = slices.DeleteFunc(m.watches, func(w *watch) bool { return w.job == job && w.ended })
	return periods
}

// Report ends a load interval.
func (m *Meter) Report(devices []gpu.Device, now time.Time) state.Activity {
	activity := state.Activity{At: now}
	for i := range devices {
		if card := &devices[i]; card.Slow != "" {
			if activity.Slow == nil {
				activity.Slow = map[string]string{}
			}
			activity.Slow[card.UUID] = card.Slow
		}
	}
	for _, w := range m.watches {
		if w.ended {
			continue
		}
		earlier := m.last.Of(w.job, w.unit.ID)
		use := state.UnitActivity{
			JobID: w.job, Unit: w.unit.ID, QuietSince: w.quietSince,
			Idle: w.interval.Watched && !w.interval.Busy && !w.quietSince.After(m.last.At),
		}
		if mean := w.interval.Mean(); mean.Known {
			use.Utilization = new(usage.WholePercent(mean.Value))
		}
		// Reports may come faster than the driver's figures.
		if !w.interval.Watched && now.Sub(w.workUntil).Abs() < driver.MaxSpan {
			use.Idle, use.Utilization = earlier.Idle, earlier.Utilization
		}
		activity.Units, w.interval, w.unseen = append(activity.Units, use), usage.Period{}, 0
	}
	if !m.last.At.IsZero() && !activity.IsEmpty() {
		activity.Interval = min(now.Sub(m.last.At), maxInterval)
	}
	m.last = activity
	return activity
}

// maxInterval keeps a long pause of the sensor from passing for its load interval.
const maxInterval = 15 * time.Minute
