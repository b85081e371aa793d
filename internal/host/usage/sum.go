package usage

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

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

func (t *Total) add(other Total) {
	t.Key = other.Key
	t.Records += other.Records
	t.GPUSeconds += other.GPUSeconds
	t.SampledSeconds += other.SampledSeconds
	t.IdleSeconds += other.IdleSeconds
	if other.PeakMemory.Known {
		t.PeakMemory = gpu.Known(max(t.PeakMemory.Value, other.PeakMemory.Value))
	}
	if other.Joules.Known {
		t.Joules = gpu.Known(t.Joules.Value + other.Joules.Value)
	}
}

func compare(a, b Total) int { return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.User, b.User)) }

// totalsInMemory is how many totals are kept before they go to a temporary file as a sorted run.
const totalsInMemory = 20_000

// Sums adds up any number of records in bounded memory. It must be closed.
type Sums struct {
	ByJob  bool
	totals map[Key]Total
	runs   []*os.File
}

// Add adds a record.
func (s *Sums) Add(r Record) error {
	one := Total{Key: Key{User: r.User}, Records: 1, GPUSeconds: r.Seconds * float64(len(r.GPUs))}
	if s.ByJob {
		one.Job = r.Job
	}
	if r.MeanUtilization != nil {
		one.SampledSeconds, one.IdleSeconds = one.GPUSeconds, one.GPUSeconds*(100-*r.MeanUtilization)/100
	}
	if r.PeakMemory != nil {
		one.PeakMemory = gpu.Known(*r.PeakMemory)
	}
	if r.Energy != nil {
		one.Joules = gpu.Known(*r.Energy)
	}
	if s.totals == nil {
		s.totals = map[Key]Total{}
	}
	total := s.totals[one.Key]
	total.add(one)
	if s.totals[one.Key] = total; len(s.totals) < totalsInMemory {
		return nil
	}
	return s.spill()
}

func (s *Sums) sorted() []Total { return slices.SortedFunc(maps.Values(s.totals), compare) }

func (s *Sums) spill() error {
	run, err := os.CreateTemp("", "gpusensor-usage")
	if err != nil {
		return err
	}
	s.runs = append(s.runs, run)
	if err := os.Remove(run.Name()); err != nil {
		return err
	}
	out := bufio.NewWriter(run)
	encoder := gob.NewEncoder(out)
	for _, total := range s.sorted() {
		if err := encoder.Encode(total); err != nil {
			return err
		}
	}
	clear(s.totals)
	return out.Flush()
}

// Each passes on the totals in order. It may be called once.
func (s *Sums) Each(each func(Total) error) error {
	type head struct {
		Total
		decoder *gob.Decoder
	}
	var heads []head
	advance := func(decoder *gob.Decoder) error {
		next := head{decoder: decoder}
		if err := decoder.Decode(&next.Total); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		at, _ := slices.BinarySearchFunc(heads, next, func(a, b head) int { return compare(a.Total, b.Total) })
		heads = slices.Insert(heads, at, next)
		return nil
	}
	if s.runs == nil {
		for _, total := range s.sorted() {
			heads = append(heads, head{Total: total})
		}
	} else if err := s.spill(); err != nil {
		return err
	}
	for _, run := range s.runs {
		if err := advance(gob.NewDecoder(io.NewSectionReader(run, 0, 1<<62))); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		var total Total
		for key := heads[0].Key; len(heads) > 0 && heads[0].Key == key; {
			first := heads[0]
			heads = heads[1:]
			if total.add(first.Total); first.decoder == nil {
				continue
			}
			if err := advance(first.decoder); err != nil {
				return err
			}
		}
		if err := each(total); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the temporary files.
func (s *Sums) Close() {
	for _, run := range s.runs {
		_ = run.Close()
	}
}
