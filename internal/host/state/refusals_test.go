package state

import (
	"testing"
	"time"
)

func TestOnlyRefusalsInARowCount(t *testing.T) {
	last := time.Now()
	for _, c := range []struct {
		pause, limit time.Duration
		continues    bool
	}{
		{20 * time.Second, 10 * time.Minute, true},
		{9 * time.Minute, 10 * time.Minute, false},
		{3 * time.Hour, 10 * time.Minute, false},
		{3 * time.Hour, 24 * time.Hour, false},
		{20 * time.Second, time.Second, true},
		{time.Minute, time.Second, false},
	} {
		if got := (refusals{Last: last}).continuedAt(last.Add(c.pause), c.limit); got != c.continues {
			t.Errorf("after %v, with a limit of %v: got %t", c.pause, c.limit, got)
		}
	}
}
