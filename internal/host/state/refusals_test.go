package state

import (
	"testing"
	"time"

	"gpusensor/internal/gridengine/spool"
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

func TestRefusalsAreCountedForEachJobUpToTheLimit(t *testing.T) {
	h, start := announcedHost(t), time.Now()
	giveUp := func(job, minute int) bool {
		now := start.Add(time.Duration(minute) * time.Minute)
		return h.NoteRefusal(spool.JobID{Number: job, Task: 1}, now, now, 10*time.Minute)
	}
	for minute := range 23 {
		if got, want := giveUp(1, minute), minute == 10 || minute == 21; got != want {
			t.Errorf("a job that comes every minute: giving up is %t at minute %d", got, minute)
		}
		if minute%4 == 0 && giveUp(2, minute) {
			t.Errorf("a job that stays away in between is given up at minute %d", minute)
		}
	}
	giveUp(3, 100)
	if left, _ := spool.JobsIn(h.path(refusalsDir)); len(left) != 1 {
		t.Errorf("over an hour later there are refusals of %v", left)
	}
}
