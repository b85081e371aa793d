package confine

import (
	"os"
	"slices"
	"testing"
	"time"
)

func TestPrimeMovesNothingBackOnceStopped(t *testing.T) {
	before := ReadMounts().Of(os.Getpid())
	group := newSite(t, len(before) > 0 && before[0].IsV1())
	stop := Prime()
	time.Sleep(10 * time.Millisecond)
	stop()
	stop()
	if now := ReadMounts().Of(os.Getpid()); !slices.Equal(now, before) {
		t.Errorf("priming moved the process from %v to %v", before, now)
	}
	must(t, group.Add(os.Getpid()))
	defer func() { must(t, before[0].Add(os.Getpid())) }()
	time.Sleep(30 * time.Millisecond)
	if now := ReadMounts().Of(os.Getpid()); now[0] != group {
		t.Errorf("the process is in %s, not in %s", now[0], group)
	}
}
