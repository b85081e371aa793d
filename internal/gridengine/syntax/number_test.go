package syntax

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

const invalid = -1

func checkSpellings(t *testing.T, read func(string) (float64, error), spellings map[string]float64) {
	for text, want := range spellings {
		if got, err := read(text); (err != nil) != (want == invalid) || err == nil && got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestNumber(t *testing.T) {
	checkSpellings(t, Number, map[string]float64{
		"2": 2, "0.5": 0.5, "0x2": 2, "010": 8, "1k": 1000, "1K": 1024,
		"1.5G": 3 << 29, "2t": 2e12, "1e3": 1000, "INFINITY": math.Inf(1),
		"": invalid, "G": invalid, "40GB": invalid, "-1": invalid, "1_0": invalid, "nan": invalid,
		"+0b1": invalid, "1e308T": invalid,
	})
}

func TestSeconds(t *testing.T) {
	checkSpellings(t, Seconds, map[string]float64{
		"90": 90, "1:0:0": 3600, "00:00:40": 40, "1::": 3600, ":90:": 5400, "08:09:00": 29340, "infinity": math.Inf(1),
		"1:30": invalid, "1h": invalid, "-1:0:0": invalid, "": invalid,
		"e0::": invalid, "x1p4::": invalid, "1e308::": invalid,
	})
}

func TestSizeReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bytes := float64(rapid.Int64Range(0, 1<<50).Draw(t, "bytes"))
		if back, err := Number(Size(bytes)); err != nil || math.Abs(back-bytes) > bytes/200 {
			t.Errorf("%v became %s, then %v, %v", bytes, Size(bytes), back, err)
		}
	})
}
