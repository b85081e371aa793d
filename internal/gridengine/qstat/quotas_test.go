package qstat

import "testing"

func TestOnlyFractionsAddToTheUseThatQquotaShows(t *testing.T) {
	for _, c := range []struct {
		shown   string
		charges []float64
		want    float64
	}{
		{"0", []float64{0.999}, 0.999},
		{"1", []float64{0.75, 0.75}, 1.5},
		{"1", []float64{1, 1}, 1}, // an earlier rule of the set has one of the jobs
		{"0", []float64{0.999, 0.999}, 0},
		{"3", []float64{0.5}, 3},
	} {
		var use QuotaUse
		use.Limit.Used = c.shown
		if got, _ := use.UsedBy(c.charges); got != c.want {
			t.Errorf("%s shown for %v: got %v, want %v", c.shown, c.charges, got, c.want)
		}
	}
}
