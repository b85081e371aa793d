package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpusensor/gpu"
)

// Key is what records are summed by. Job is 0 in sums by user.
type Key struct {
	Job  int
	User string
}

// Total is a sum of records.
type Total struct {
	Key
	Records    int
	GPUSeconds float64
	// SampledSeconds are the GPU seconds whose utilisation is known, and IdleSeconds the unused part of those.
	SampledSeconds, IdleSeconds float64
	PeakMemory                  gpu.Reading[uint64]
	Joules                      gpu.Reading[float64]
}

func (t *Total) add(r Record) {
	gpuSeconds := r.Seconds * float64(len(r.GPUs))
	t.Records++
	t.GPUSeconds += gpuSeconds
	if r.MeanUtilization != nil {
		t.SampledSeconds += gpuSeconds
		t.IdleSeconds += gpuSeconds * (100 - *r.MeanUtilization) / 100
	}
	if r.PeakMemory != nil {
		t.PeakMemory = gpu.Known(max(t.PeakMemory.Value, *r.PeakMemory))
	}
	if r.Energy != nil {
		t.Joules = gpu.Known(t.Joules.Value + *r.Energy)
	}
}

// Sums adds up records by user, or by job and user. It keeps one Total in memory for each.
type Sums struct {
	ByJob  bool
	totals map[Key]*Total
}

// Add adds a record.
func (s *Sums) Add(r Record) {
	key := Key{User: r.User}
	if s.ByJob {
		key.Job = r.Job
	}
	if s.totals == nil {
		s.totals = map[Key]*Total{}
	}
	if s.totals[key] == nil {
		key.User = strings.Clone(key.User)
		s.totals[key] = &Total{Key: key}
	}
	s.totals[key].add(r)
}

// sorted returns the totals by job, then by user.
func (s *Sums) sorted() []*Total {
	return slices.SortedFunc(maps.Values(s.totals), func(a, b *Total) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.User, b.User))
	})
}
