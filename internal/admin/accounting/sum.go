package accounting

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/host/usage"
)

// Dimension is something that records are summed by.
type Dimension int

// The dimensions.
const (
	User Dimension = iota
	Project
	Department
	Queue
	Model
	Host
	Month
	Day
	Job
)

var dimensionNames = []string{"user", "project", "department", "queue", "model", "host", "month", "day", "job"}

func (d Dimension) String() string { return dimensionNames[d] }

// ParseDimensions reads their names. A job comes with its user, since its number may have been used twice.
func ParseDimensions(names []string) (by []Dimension, err error) {
	for _, name := range names {
		d := Dimension(slices.Index(dimensionNames, name))
		if d < 0 {
			return nil, fmt.Errorf("expected some of %s, not %.40q", strings.Join(dimensionNames, ", "), name)
		} else if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	if job := slices.Index(by, Job); job >= 0 && !slices.Contains(by, User) {
		by = slices.Insert(by, job+1, User)
	}
	return by, nil
}

// labels has a row's value in each dimension but Job.
type labels [Job]string

// key is small, since sums by job have one for each job. labels is an index of Sums.labels, and
// reuse counts the other jobs with that number that were met first.
type key struct{ job, labels, reuse uint32 }

// total is a sum of records, or of their parts.
type total struct {
	key
	lifetime           lifetime
	records            uint32
	hasPeak, hasJoules bool
	// gpuSeconds are the time held, and chargedSeconds its price.
	gpuSeconds, chargedSeconds float64
	// sampledSeconds are the GPU seconds whose use is known, and idleSeconds the unused part of those.
	sampledSeconds, idleSeconds float64
	peak                        uint64
	joules                      float64
}

// figuresOf returns those of one GPU. Version 1 has only those of the whole job, which each card gets its part of.
func figuresOf(r *usage.Record, g *usage.GPU) usage.Figures {
	figures, hasMean := g.Figures, func(g usage.GPU) bool { return g.MeanUtilization != nil }
	if g.IsWhole() && g.MeanUtilization == nil && !slices.ContainsFunc(r.GPUs, hasMean) {
		figures.MeanUtilization = r.MeanUtilization
		figures.PeakMemory = cmp.Or(figures.PeakMemory, r.PeakMemory)
	}
	return figures
}

// add adds a part, from 0 to 1, of one GPU's time. Without a price nothing is charged.
func (t *total) add(r *usage.Record, g *usage.GPU, part float64, price *Price) {
	figures, seconds := figuresOf(r, g), r.Seconds*g.Cards()*part
	t.gpuSeconds += seconds
	if price != nil {
		t.chargedSeconds += r.Seconds * price.Rate(g) * part
	}
	if figures.MeanUtilization != nil {
		t.sampledSeconds += seconds
		t.idleSeconds += seconds * (100 - *figures.MeanUtilization) / 100
	} else if !g.IsWhole() && g.Samples > 0 {
		t.sampledSeconds += seconds
		t.idleSeconds += seconds * float64(g.Samples-g.BusySamples) / float64(g.Samples)
	}
	if figures.PeakMemory != nil {
		t.peak, t.hasPeak = max(t.peak, *figures.PeakMemory), true
	}
	if figures.Energy != nil {
		t.joules, t.hasJoules = t.joules+*figures.Energy*part, true
	} else if r.Energy != nil && g.IsWhole() {
		t.joules, t.hasJoules = t.joules+*r.Energy*part/float64(countGPUs(r, (*usage.GPU).IsWhole)), true
	}
}

// idleShare is from 0 to 1, for a total that has sampledSeconds.
func (t *total) idleShare() float64 { return t.idleSeconds / t.sampledSeconds }

// addRecord adds all of a record.
func (t *total) addRecord(r *usage.Record, price *Price) {
	t.records++
	for i := range r.GPUs {
		t.add(r, &r.GPUs[i], 1, price)
	}
}

func countGPUs(r *usage.Record, holds func(*usage.GPU) bool) (count int) {
	for i := range r.GPUs {
		if holds(&r.GPUs[i]) {
			count++
		}
	}
	return count
}

// blockSize is how many totals are allocated at once. One slice would need twice the memory while it grows.
const blockSize = 1024

// Sums adds up records. Its memory grows with the rows of the answer, and not with the records.
type Sums struct {
	By     []Dimension
	Filter Filter
	// Price is nil where it is not known. The sums then have no charge.
	Price *Price
	// WithoutProject counts the records that Filter.Projects left out because they do not tell theirs.
	WithoutProject int

	labels     []labels
	labelIndex map[labels]uint32
	blocks     []*[blockSize]total
	index      map[key]uint32
	all        total
	// dates are those met so far, and date is that of the part that is being added.
	dates map[int]*date
	date  *date
}

// date is a local day with its labels.
type date struct {
	day, month         Period
	dayName, monthName string
}

// Add adds the part of a record that the Filter admits. Its figures are taken to be even over its time.
func (s *Sums) Add(r *usage.Record) {
	end := r.End()
	from, to, within := s.Filter.clip(r.Start, end)
	if !within || !s.Filter.admitsJob(r) {
		return
	}
	if project := projectOf(r); s.Filter.Projects != nil && !slices.Contains(s.Filter.Projects, project) {
		if project == "" {
			s.WithoutProject++
		}
		return
	}
	s.all.records++
	for byDay, byMonth := slices.Contains(s.By, Day), slices.Contains(s.By, Month); ; {
		stop := to
		if byDay || byMonth {
			s.enterDate(from.Local())
			edge := s.date.month.Until
			if byDay {
				edge = s.date.day.Until
			}
			if edge.Before(to) && edge.After(from) {
				stop = edge
			}
		}
		part := 1.0
		if whole := end.Sub(r.Start); whole > 0 {
			part = float64(stop.Sub(from)) / float64(whole)
		}
		s.addPart(r, part)
		if from = stop; !from.Before(to) {
			return
		}
	}
}

func (s *Sums) enterDate(t time.Time) {
	if s.dates == nil {
		s.dates = map[int]*date{}
	}
	number := 1000*t.Year() + t.YearDay()
	if s.date = s.dates[number]; s.date == nil {
		s.date = &date{dayOf(t), monthOf(t), t.Format(time.DateOnly), t.Format("2006-01")}
		s.dates[number] = s.date
	}
}

func (s *Sums) addPart(r *usage.Record, part float64) {
	byModel := slices.Contains(s.By, Model)
	var t *total
	for i := range r.GPUs {
		g := &r.GPUs[i]
		if i == 0 || byModel {
			t = s.totalOf(r, g)
			if !slices.ContainsFunc(r.GPUs[:i], func(earlier usage.GPU) bool { return earlier.Kind() == g.Kind() }) {
				t.records++
			}
		}
		t.add(r, g, part, s.Price)
		s.all.add(r, g, part, s.Price)
	}
}

// totalOf returns the row that a GPU's time belongs to.
func (s *Sums) totalOf(r *usage.Record, g *usage.GPU) *total {
	var k key
	var values labels
	for _, d := range s.By {
		switch d {
		case Job:
			k.job = uint32(r.Job)
		case User:
			values[d] = r.User
		case Project:
			values[d] = projectOf(r)
		case Department:
			values[d] = r.Department
		case Queue:
			values[d] = r.Queue
		case Model:
			values[d] = g.Kind()
		case Host:
			values[d] = r.Host
		case Month:
			values[d] = s.date.monthName
		case Day:
			values[d] = s.date.dayName
		}
	}
	if s.index == nil {
		s.index, s.labelIndex = map[key]uint32{}, map[labels]uint32{}
	}
	var known bool
	if k.labels, known = s.labelIndex[values]; !known {
		k.labels = uint32(len(s.labels))
		s.labels, s.labelIndex[values] = append(s.labels, values), k.labels
	}
	at, known := s.index[k]
	for known && k.job != 0 && !s.at(at).lifetime.isSameJob(lifetimeOf(r)) {
		k.reuse++
		at, known = s.index[k]
	}
	if !known {
		if at = uint32(len(s.index)); at%blockSize == 0 {
			s.blocks = append(s.blocks, new([blockSize]total))
		}
		s.index[k], s.at(at).key, s.at(at).lifetime = at, k, lifetimeOf(r)
	} else if k.job != 0 {
		s.at(at).lifetime = s.at(at).lifetime.with(lifetimeOf(r))
	}
	return s.at(at)
}

func (s *Sums) at(i uint32) *total { return &s.blocks[i/blockSize][i%blockSize] }

// IsEmpty reports whether no record was admitted.
func (s *Sums) IsEmpty() bool { return s.all.records == 0 }

// Time is what a row adds up, unrounded, for a caller that adds rows further. All but Joules are GPU seconds.
type Time struct {
	Held, Charged float64
	// Sampled is the part of Held whose use is known, and Idle the unused part of that.
	Sampled, Idle float64
	Joules        float64
	HasJoules     bool
}

// EachRow passes on the rows in order, each with a function that gives its labels.
func (s *Sums) EachRow(each func(label func(Dimension) string, sum Time)) {
	for _, t := range s.sorted() {
		each(func(d Dimension) string { return s.label(t, d) },
			Time{t.gpuSeconds, t.chargedSeconds, t.sampledSeconds, t.idleSeconds, t.joules, t.hasJoules})
	}
}

// sorted returns the totals in the order of the dimensions.
func (s *Sums) sorted() []*total {
	totals := make([]*total, len(s.index))
	for i := range totals {
		totals[i] = s.at(uint32(i))
	}
	slices.SortFunc(totals, func(a, b *total) (order int) {
		for _, d := range s.By {
			if d == Job {
				order = cmp.Compare(a.job, b.job)
			} else {
				order = cmp.Compare(s.labels[a.labels][d], s.labels[b.labels][d])
			}
			if order != 0 {
				break
			}
		}
		return cmp.Or(order, cmp.Compare(a.lifetime.start, b.lifetime.start))
	})
	return totals
}
