package plan

import (
	"errors"
	"testing"
)

func TestRecordKeepsTheFirstOriginal(t *testing.T) {
	r, err := loadRecord(t.TempDir(), false)
	where := Address{QueueKind, "gpu.q", "prolog"}
	r.add(Change{where, "/site", "gpusensor on one host"})
	r.add(Change{where, "gpusensor on one host", "gpusensor on all"})
	if original, known := r.original(where, "gpusensor on all"); original != "/site" || !known || err != nil {
		t.Errorf("got %q, %t, %v", original, known, err)
	}
	r.add(Change{where, "gpusensor, edited by hand", "gpusensor again"})
	if original, known := r.original(where, "gpusensor again"); known {
		t.Errorf("an edit would be undone, to %q", original)
	}
}

func TestRecordKnowsItsIdsAsQconfPrintsThem(t *testing.T) {
	r, err := loadRecord(t.TempDir(), false)
	where := Address{HostKind, "node01", "gpu"}
	r.add(Change{where, "4(0-3)", "3(0 1 2)"})
	r.add(Change{where, "3(0-2)", "2(0 1)"})
	if original, known := r.original(where, "2(0-1)"); original != "4(0-3)" || !known || err != nil {
		t.Errorf("got %q, %t, %v", original, known, err)
	}
}

func TestRecordOutlastsChangesThatFail(t *testing.T) {
	dir, where := t.TempDir(), Address{QueueKind, "gpu.q", "prolog"}
	for _, c := range []Change{
		{where, "/site", "gpusensor on one host"},
		{where, "gpusensor on one host", "gpusensor on two"},
		{where, "gpusensor on one host", "gpusensor on all"},
	} {
		r, err := loadRecord(dir, false)
		r.add(c)
		err = errors.Join(err, r.Save(dir))
		for _, now := range []string{"gpusensor on one host", c.After} {
			if original, known := r.original(where, now); original != "/site" || !known || err != nil {
				t.Errorf("after %v, with %q: got %q, %t, %v", c, now, original, known, err)
			}
		}
	}
}

func TestChangeOfAKilledRunIsPendingUntilItIsSeenMade(t *testing.T) {
	change := Change{schedulerEntry("max_reservation"), "0", "32"}
	c := newCell(t, fourH100).set(change.String() + "=0")
	state := c.read()
	state.Record.Expect([]Step{{Recorded: []Change{change}}})
	c.must(state.Record.Save(c.dir))
	if state = c.read(); state.ReviseRecord() || len(state.Record.Pending) != 1 {
		t.Errorf("before the change: %v", state.Record.Pending)
	}
	if state = c.set(change.String() + "=32").read(); !state.ReviseRecord() || len(state.Record.Pending) != 0 {
		t.Errorf("after it: %v", state.Record.Pending)
	}
}
