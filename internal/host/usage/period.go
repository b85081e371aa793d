package usage

import (
	"cmp"
	"math"

	"gpusensor/gpu"
)

// Period is what a job did on one of its GPUs between two samples of its Tally.
type Period struct {
	// Work is the GPU's own utilisation in percent, times the Seconds for which that is known.
	Work, Seconds float64
	// Watched says that it could be read at all, and Busy that the job was not idle all the time.
	Watched, Busy bool
	PeakBytes     gpu.Reading[uint64]
	// SlowSeconds is for how long its card was slowed down. Slow is the cause, if that has lasted.
	SlowSeconds float64
	Slow        string
}

// Mean returns the utilisation in percent.
func (p Period) Mean() gpu.Reading[float64] {
	if p.Seconds <= 0 {
		return gpu.Reading[float64]{}
	}
	return gpu.Known(p.Work / p.Seconds)
}

// Plus returns the Period that both make together.
func (p Period) Plus(later Period) Period {
	return Period{
		Work: p.Work + later.Work, Seconds: p.Seconds + later.Seconds,
		Watched: p.Watched || later.Watched, Busy: p.Busy || later.Busy,
		PeakBytes: gpu.Reading[uint64]{
			Value: max(p.PeakBytes.Value, later.PeakBytes.Value),
			Known: p.PeakBytes.Known || later.PeakBytes.Known,
		},
		SlowSeconds: p.SlowSeconds + later.SlowSeconds, Slow: cmp.Or(later.Slow, p.Slow),
	}
}

// WholePercent rounds a utilisation, but gives 0 only for no work at all.
func WholePercent(percent float64) int {
	if percent <= 0 {
		return 0
	}
	return min(max(int(math.Round(percent)), 1), 100)
}
