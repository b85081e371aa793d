package loadsensor

import (
	"testing"
	"time"

	"gpusensor/internal/gridengine/tended"
)

func TestMasterHostEndsNoJobOnDoubt(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		edit func(*lastLook)
		ends bool
	}{
		"nothing is in doubt":     {func(*lastLook) {}, true},
		"only its output is told": {func(l *lastLook) { l.decided.Mailed, l.incidents.ToldIdle = false, true }, true},
		"no warning has arrived":  {func(l *lastLook) { l.decided.Mailed = false }, false},
		"it is only warned":       {func(l *lastLook) { l.decided.End = nil }, false},
		"tend has stopped":        {func(l *lastLook) { l.decided.End.Until = now.Add(-time.Second) }, false},
		"it is a dry run":         {func(l *lastLook) { l.decided.End.Until = time.Time{} }, false},
		"the sample is old":       {func(l *lastLook) { l.idleAt = now.Add(-6 * time.Second) }, false},
		"it has been suspended":   {func(l *lastLook) { l.first.IsStopped = true }, false},
	} {
		look := lastLook{
			decided: tended.IdleJob{Mailed: true, End: &tended.Ending{Until: now.Add(time.Minute)}},
			idleAt:  now.Add(-time.Second),
		}
		if c.edit(&look); look.allowsEnd(now) != c.ends {
			t.Errorf("%s: it is ended: %v", name, !c.ends)
		}
	}
}
