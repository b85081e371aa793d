package accounting

import (
	"io"
	"math"
	"os"
	"slices"

	"gpusensor/internal/host/usage"
)

// generationSize is how many records are forgotten at once.
const generationSize = 1 << 14

// extent bounds the job numbers and the ends of some records. A record outside it is a copy of none of them.
type extent struct{ firstJob, lastJob, firstEnd, lastEnd int64 }

var noExtent = extent{math.MaxInt64, math.MinInt64, math.MaxInt64, math.MinInt64}

// copyFinder tells the first copy of a record in a series of logs from the others. Logs are in
// the order of time, so it need remember only the latest records, and the extents of the rest.
// Where a record falls in such an extent, the logs overlap: it then reads them again up to
// there, and from then on remembers all.
type copyFinder struct {
	remembersAll bool
	// newer has the current generation of records, and older the one before.
	newer, older             *usage.Seen
	newerExtent, olderExtent extent
	inNewer                  int
	forgotten                []extent
	// paths are the logs, and counts how many records each has had so far.
	paths  []string
	counts []int
}

// newCopyFinder remembers all from the start if asked to, or if one of the logs cannot be read twice.
func newCopyFinder(paths []string, remembersAll bool) *copyFinder {
	isStream := func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || err != nil || !info.Mode().IsRegular()
	}
	return &copyFinder{
		remembersAll: remembersAll || slices.ContainsFunc(paths, isStream),
		paths:        paths, counts: make([]int, len(paths)),
		newer: &usage.Seen{}, older: &usage.Seen{}, newerExtent: noExtent, olderExtent: noExtent,
	}
}

// isFirst takes the next record of the log with that index.
func (f *copyFinder) isFirst(log int, r *usage.Record) bool {
	job, end := int64(r.Job), r.Start.Unix()+int64(r.Seconds)
	holds := func(e extent) bool {
		return e.firstJob <= job && job <= e.lastJob && e.firstEnd <= end && end <= e.lastEnd
	}
	if !f.remembersAll && slices.ContainsFunc(f.forgotten, holds) {
		f.recall()
	}
	if f.remembersAll {
		return f.newer.First(r)
	}
	if f.inNewer == generationSize {
		f.forgotten = append(f.forgotten, f.olderExtent)
		f.older, f.newer, f.olderExtent, f.newerExtent, f.inNewer = f.newer, f.older, f.newerExtent, noExtent, 0
		f.newer.Clear()
	}
	e := &f.newerExtent
	*e = extent{min(e.firstJob, job), max(e.lastJob, job), min(e.firstEnd, end), max(e.lastEnd, end)}
	f.counts[log]++
	f.inNewer++
	return f.newer.First(r) && (!holds(f.olderExtent) || !f.older.Has(r))
}

// recall fills newer with every record so far.
func (f *copyFinder) recall() {
	f.remembersAll = true
	for log, left := range f.counts {
		if left == 0 {
			continue
		}
		_ = usage.ReadFile(f.paths[log], func(r usage.Record) error { // its faults were told the first time
			f.newer.First(&r)
			if left--; left == 0 {
				return io.EOF
			}
			return nil
		}, func(error) {})
	}
}
