package source

import (
	"testing"
	"time"

	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestPrefetchStartsTheDriverOnce(t *testing.T) {
	s, host := standIn(t)
	s.Prefetch()
	s.Prefetch()
	testcell.Eventually(t, "the driver's start", func() bool { return host.Inits == 1 })
	want(t, readCard(t, s, 1).UUID, testdriver.UUID(1))
	// No reply is left over, which a later read would take for its own.
	host.Partition(1, "7g.80gb")
	want(t, len(readCard(t, s, 1).Instances), 1)
	want(t, host.Inits, 1)
}

func TestOldPrefetchedReplyIsNotUsed(t *testing.T) {
	s, host := standIn(t)
	s.Prefetch()
	testcell.Eventually(t, "the driver's start", func() bool { return host.Inits == 1 })
	time.Sleep(300 * time.Millisecond) // as while qmaster is slow
	host.Partition(1, "7g.80gb")
	want(t, len(readCard(t, s, 1).Instances), 1)
}

func TestPrefetchFromADriverThatHangs(t *testing.T) {
	for _, age := range []time.Duration{0, 300 * time.Millisecond} {
		s, host := standIn(t)
		host.Hang, s.Timeouts.Start = testdriver.HangUntilCleared, 50*time.Millisecond
		s.Prefetch()
		time.Sleep(age)
		want(t, s.Read().Fault.Code, driver.CodeTimeout)
		host.Hang, s.Timeouts.Start = 0, time.Minute
		testcell.Eventually(t, "a read after the hang", func() bool { return len(s.Read().Devices) == 2 })
	}
}

func TestFailedPrefetchIsNotRepeated(t *testing.T) {
	s, host := standIn(t)
	host.InitError = driver.CodeNotLoaded
	s.Prefetch()
	time.Sleep(300 * time.Millisecond) // as while qmaster is slow
	want(t, s.Read().Fault.Code, driver.CodeNotLoaded)
	want(t, host.Inits, 1)
}
