package state

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
)

func announcedHost(t *testing.T) Host {
	dir := t.TempDir()
	h := New(filepath.Join(dir, "run"), spool.Dir(filepath.Join(dir, "state-test")), nil)
	h.Logger = func(line string) { t.Log(line) }
	check(t, os.MkdirAll(h.Spool.Path("active_jobs"), 0o755))
	check(t, h.Announce())
	return h
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantDrains checks the drains, each written as index:XID.
func wantDrains(t *testing.T, h Host, want string) {
	t.Helper()
	drains, err := h.Drains()
	check(t, err)
	var got []string
	for _, d := range drains {
		got = append(got, fmt.Sprintf("%d:%d", d.Index, d.XID))
	}
	if fmt.Sprint(got) != want {
		t.Errorf("the drains are %v, want %s", got, want)
	}
}

func loggedXID(uuid string, index, code int, sequence uint64) XID {
	x := Classify(driver.XID{UUID: uuid, Index: index, Code: code}, []int{48, 79})
	x.Sequence = sequence
	return x
}

func resume(t *testing.T, h Host, uuids []string, index int) {
	t.Helper()
	if resumed, err := h.Resume(uuids, index); !resumed || err != nil {
		t.Errorf("resume %d: %t, %v", index, resumed, err)
	}
}

func TestFirstHardwareXIDDrainsUntilResume(t *testing.T) {
	h := announcedHost(t)
	xids := []XID{loggedXID("GPU-a", 0, 13, 1), loggedXID("GPU-b", 1, 48, 2), loggedXID("GPU-b", 1, 79, 3)}
	check(t, h.NoteXIDs(xids))
	wantDrains(t, h, "[1:48]")
	resume(t, h, []string{"GPU-a", "GPU-b"}, 1)
	check(t, h.NoteXIDs(xids)) // as another reader of the same log would
	wantDrains(t, h, "[]")
}

func TestResumeFollowsTheCardAndNotItsIndex(t *testing.T) {
	h := announcedHost(t)
	check(t, h.Drain(Drain{UUID: "GPU-replaced", Index: 0}))
	check(t, h.Drain(Drain{UUID: "GPU-moved", Index: 1}))
	uuids := []string{"GPU-new", "GPU-other", "GPU-moved"}
	if resumed, err := h.Resume(uuids, 1); resumed || err != nil {
		t.Errorf("resuming the card that has a drained one's old index: %t, %v", resumed, err)
	}
	resume(t, h, uuids, 0)
	wantDrains(t, h, "[1:0]")
	resume(t, h, uuids, 2)
	wantDrains(t, h, "[]")
}

func TestCardsWithoutAUUIDAreResumedOneByOne(t *testing.T) {
	h := announcedHost(t)
	check(t, h.NoteXIDs([]XID{loggedXID("", 0, 79, 1), loggedXID("", 1, 79, 2), loggedXID("", 2, 79, 3)}))
	resume(t, h, []string{"", "", ""}, 0)
	wantDrains(t, h, "[1:79 2:79]")
	resume(t, h, []string{"", "GPU-answers-again", ""}, 1)
	wantDrains(t, h, "[2:79]")
}
