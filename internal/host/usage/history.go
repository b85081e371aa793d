package usage

import (
	"strconv"
	"strings"
)

// History is a GPU's utilisation over equal spans of the job's time; for a part without one of its
// own, how full its memory was. It has at most MaxPoints percentages with blanks between them, and
// "-" for a span without a reading.
type History string

// MaxPoints is the most points in a History, however long its job runs.
const MaxPoints = 32

// Points returns the percentages; nil for each that is unknown.
func (h History) Points() (points []*int) {
	for field := range strings.FieldsSeq(string(h)) {
		var point *int
		if percent, err := strconv.Atoi(field); err == nil && percent >= 0 && percent <= 100 {
			point = &percent
		}
		if points = append(points, point); len(points) == MaxPoints {
			break
		}
	}
	return points
}

// series is a History in the making. When the job outgrows it, neighbours merge and the span doubles.
type series struct {
	// Span is the seconds that each point covers, and Last the job's age at the last reading.
	Span float64 `json:"span,omitempty"`
	Last float64 `json:"last,omitempty"`
	// Known has the seconds of each span for which there is a reading, and Sums the percentages times those.
	Known []float32 `json:"known,omitempty"`
	Sums  []float32 `json:"sums,omitempty"`
}

// maxReach is how many seconds back a reading stands for. A longer silence of the sensor is a gap.
const maxReach = 600

// add takes a reading for the time since the last one.
func (s *series) add(age, percent float64) {
	from := max(s.Last, age-maxReach)
	if age <= from { // the clock was set back
		return
	}
	s.Span, s.Last = max(s.Span, 1), age
	for age > s.Span*MaxPoints {
		s.Span, s.Known, s.Sums = 2*s.Span, mergePairs(s.Known), mergePairs(s.Sums)
	}
	for i := int(from / s.Span); float64(i)*s.Span < age; i++ {
		for len(s.Known) <= i {
			s.Known, s.Sums = append(s.Known, 0), append(s.Sums, 0)
		}
		seconds := float32(min(age, float64(i+1)*s.Span) - max(from, float64(i)*s.Span))
		s.Known[i] += seconds
		s.Sums[i] += seconds * float32(percent)
	}
}

// skip leaves the time since the last reading unknown.
func (s *series) skip(age float64) { s.Last = max(s.Last, age) }

func mergePairs(values []float32) []float32 {
	merged := make([]float32, (len(values)+1)/2)
	for i, value := range values {
		merged[i/2] += value
	}
	return merged
}

func (s *series) history() History {
	points := make([]string, len(s.Known))
	for i, seconds := range s.Known {
		points[i] = "-"
		if seconds > 0 {
			points[i] = strconv.Itoa(WholePercent(float64(s.Sums[i] / seconds)))
		}
	}
	return History(strings.Join(points, " "))
}
