package driver

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

var epoch = time.Unix(1e9, 0)

func at(seconds float64) time.Time { return epoch.Add(time.Duration(seconds * float64(time.Second))) }

// each returns a sample for each second from the first on.
func each(first float64, percents ...int) (samples []sample) {
	for i, percent := range percents {
		samples = append(samples, sample{at(first + float64(i)), percent})
	}
	return samples
}

func TestWorkIsThatOfTheBusiestEngine(t *testing.T) {
	for name, c := range map[string]struct {
		cores  []sample
		others [][]sample
		want   string
	}{
		"cores alone": {each(1, 100, 0, 0, 20), [][]sample{nil}, "30 4s"},
		"engines take turns": {
			each(1, 100, 0, 0, 0), [][]sample{each(1, 9, 60, 0, 0), each(1, 0, 0, 40, 0)}, "50 4s",
		},
		"an engine with longer spans":  {each(1, 0, 0, 0, 0), [][]sample{{{at(2), 80}, {at(4), 0}}}, "40 4s"},
		"the buffer has lost the rest": {each(31, 100, 0), nil, "50 2s"},
	} {
		work := busiest(epoch, c.cores, c.others)
		got := fmt.Sprint(work.Percent.Value, " ", work.Covered)
		if got != c.want || work.Until != c.cores[len(c.cores)-1].end {
			t.Errorf("%s: got %s until %v, want %s", name, got, work.Until, c.want)
		}
	}
}

func TestOnlyASlowdownThatLastsMakesACardSlow(t *testing.T) {
	// A letter is a reading, and a second passes between two: x with a slowdown.
	for readings, want := range map[string]bool{
		"x":                           true,
		".xxxxx...":                   false,
		"." + strings.Repeat("x", 11): true,
		strings.Repeat(".x.....", 20): false,
		strings.Repeat("..xxxx", 8):   true,
		strings.Repeat(".x", 25):      true,
		"x" + strings.Repeat(".", 10): true,
		"x" + strings.Repeat(".", 21): false,
	} {
		var s slowdown
		for i, reading := range readings {
			s.note(strings.Trim(string(reading), "."), at(float64(i)))
		}
		if slow := s.lasting != ""; slow != want {
			t.Errorf("%s: slow is %v", readings, slow)
		}
	}
}

func TestTwoBriefSlowdownsAtTwoReportsAreNotOne(t *testing.T) {
	var s slowdown
	for i, cause := range []string{"", "heat", "heat", "heat"} {
		if s.note(cause, at(40*float64(i))); (s.lasting != "") != (i == 3) {
			t.Errorf("after reading %d: %+v", i, s)
		}
	}
}
