package meter

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

var (
	job   = spool.JobID{Number: 7, Task: 1}
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	card  = grant.Unit{ID: "GPU-a"}
)

// run meters one unit on a clock of its own, as the sensor does.
type run struct {
	Meter
	now    time.Time
	pauses *rand.Rand
	// answer is the driver's; Work is filled in from percent.
	answer  driver.Sample
	percent func(age time.Duration) gpu.Reading[int]
	// buffer, unless 0, is how long the driver remembers.
	buffer time.Duration
}

func steady(percent gpu.Reading[int]) func(time.Duration) gpu.Reading[int] {
	return func(time.Duration) gpu.Reading[int] { return percent }
}

func newRun(unit grant.Unit, answer driver.Sample, percent func(time.Duration) gpu.Reading[int]) *run {
	r := &run{now: start, pauses: rand.New(rand.NewPCG(1, 2)), answer: answer, percent: percent}
	r.Follow([]grant.Grant{{JobID: job, Units: []grant.Unit{unit}}}, start)
	r.Report(nil, start)
	return r
}

// Process 1 is the job's, and process 2 another's.
func jobOf(pid int) (state.Origin, bool) {
	return state.Origin{Job: spool.JobID{Number: 6 + pid, Task: 1}}, pid <= 2
}

func (r *run) driver(probes []driver.Probe) []driver.Sample {
	answer := r.answer
	if since := probes[0].Since; !since.IsZero() {
		answer.Work = driver.Poll(r.percent(r.now.Sub(start)), since, r.now, cmp.Or(r.buffer, driver.MaxSpan))
		answer.Work.Polled = r.buffer == 0
	}
	return []driver.Sample{answer}
}

func (r *run) interval(length time.Duration) state.UnitActivity {
	end := r.now.Add(length)
	for r.now = r.now.Add(Pause(r.pauses.Float64())); r.now.Before(end); r.now = r.now.Add(Pause(r.pauses.Float64())) {
		r.Sample(r.driver, jobOf, r.now)
	}
	r.now = end
	r.CatchUp(r.driver, jobOf, r.now)
	return r.Report(nil, end).Units[0]
}

func running(pids ...int) driver.Sample { return driver.Sample{Processes: gpu.Known(pids)} }

func TestPollingKeepsStepWithNoRhythm(t *testing.T) {
	for _, cycle := range []time.Duration{time.Second, 1750 * time.Millisecond, 10 * time.Second, 40 * time.Second} {
		for _, interval := range []time.Duration{time.Second, 40 * time.Second, 10 * time.Minute} {
			r := newRun(card, running(1), func(age time.Duration) gpu.Reading[int] {
				if (age+cycle/2)%cycle < cycle*3/10 {
					return gpu.Known(100)
				}
				return gpu.Known(0)
			})
			for r.now.Sub(start) < 10*time.Minute {
				if use := r.interval(interval); use.Idle && interval >= cycle && cycle >= 10*time.Second {
					t.Errorf("idle, with a cycle of %v and an interval of %v", cycle, interval)
				}
			}
			if whole := r.Take(job)[card.ID]; math.Abs(whole.Mean().Value-30) > 5 || math.Abs(whole.Seconds-600) > 1 {
				t.Errorf("with a cycle of %v and an interval of %v: %.1f%% over %.0f s",
					cycle, interval, whole.Mean().Value, whole.Seconds)
			}
		}
	}
}

func TestWhatIsIdle(t *testing.T) {
	share, instance := grant.Unit{ID: "GPU-a", Share: true}, grant.Unit{ID: "MIG-a", Profile: "1g.10gb"}
	beside := func(s driver.Sample) driver.Sample { s.OthersWork = true; return s }
	unknown, none, some := gpu.Reading[int]{}, gpu.Known(0), gpu.Known(40)
	for name, c := range map[string]struct {
		unit    grant.Unit
		answer  driver.Sample
		percent gpu.Reading[int]
		want    string
	}{
		"a process that does nothing":           {card, running(1), none, "idle 0%"},
		"work":                                  {card, running(1), some, "40%"},
		"work of a process that is not listed":  {card, running(), some, "40%"},
		"a desktop's work":                      {card, beside(running()), some, "idle 0%"},
		"a process, and no utilisation":         {card, running(1), unknown, ""},
		"no process, and no utilisation":        {card, running(), unknown, "idle"},
		"nothing is known":                      {card, driver.Sample{}, unknown, ""},
		"a share beside another's work":         {share, running(2), some, "idle"},
		"a share with a process":                {share, running(1, 2), some, ""},
		"a share beside a hidden process":       {share, running(3), some, ""},
		"a share of a card that does nothing":   {share, running(1), none, "idle"},
		"an instance with counters":             {instance, running(1), some, "40%"},
		"an instance without":                   {instance, running(1), unknown, ""},
		"a compute instance beside one at work": {instance, beside(running()), some, "idle"},
		"a compute instance with a process":     {instance, beside(running(1)), some, ""},
	} {
		use, got := newRun(c.unit, c.answer, steady(c.percent)).interval(40*time.Second), ""
		if use.Idle {
			got = "idle"
		}
		if use.Utilization != nil {
			got = strings.TrimSpace(fmt.Sprintf("%s %d%%", got, *use.Utilization))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTimeThatWasNotSeenIsNotIdle(t *testing.T) {
	r := newRun(card, running(1), steady(gpu.Known(0)))
	want := func(idle bool, since time.Time) {
		t.Helper()
		use := r.interval(40 * time.Second)
		if use.Idle != idle || idle && use.QuietSince.Sub(since).Abs() > time.Second {
			t.Errorf("got %+v, want idle %v since %v", use, idle, since)
		}
	}
	restart := func(after time.Duration) {
		r.Meter, r.now = Resume(r.last), r.now.Add(after)
		r.Follow([]grant.Grant{{JobID: job, Units: []grant.Unit{card}}}, r.now)
	}
	want(true, start)
	restart(3 * time.Second)
	want(true, start)
	restart(time.Minute)
	resumed := r.now
	want(false, time.Time{})
	want(true, resumed)

	r.now = r.now.Add(40 * time.Second)
	r.CatchUp(func([]driver.Probe) []driver.Sample { return nil }, jobOf, r.now)
	if use := r.Report(nil, r.now).Units[0]; use.Idle || use.Utilization != nil {
		t.Errorf("without a driver: %+v", use)
	}
}

func TestBriefPeakAndBriefWorkCount(t *testing.T) {
	r := newRun(card, running(1), func(age time.Duration) gpu.Reading[int] {
		if age/time.Second == 70 {
			return gpu.Known(2)
		}
		return gpu.Known(0)
	})
	for _, bytes := range []uint64{1, 9, 1} {
		r.answer.UsedBytes, r.now = gpu.Known(bytes), r.now.Add(time.Second)
		r.Sample(r.driver, jobOf, r.now)
	}
	if use := r.interval(100 * time.Second); use.Idle || *use.Utilization != 1 {
		t.Errorf("%+v", use)
	}
	r.Follow(nil, r.now)
	ended, period := r.Ended(), r.Take(job)[card.ID]
	if len(ended) != 1 || period.PeakBytes.Value != 9 || !r.IsEmpty() {
		t.Errorf("%v ended with %+v", ended, period)
	}
}

func TestShortBufferIsReadOften(t *testing.T) {
	r := newRun(card, running(1), steady(gpu.Known(50)))
	r.buffer = time.Second
	r.interval(40 * time.Second)
	r.Take(job)
	if r.interval(40 * time.Second); math.Abs(r.Take(job)[card.ID].Seconds-40) > 0.1 {
		t.Error("some of the second interval was not seen")
	}
}

func TestWorkInAGapMayBeAnySharers(t *testing.T) {
	r := newRun(grant.Unit{ID: "GPU-a", Share: true}, running(2), steady(gpu.Known(100)))
	r.buffer, r.now = time.Minute, r.now.Add(12*time.Second)
	if r.interval(time.Second).Idle || !r.interval(40*time.Second).Idle {
		t.Error("only the second interval is known to be idle")
	}
}
