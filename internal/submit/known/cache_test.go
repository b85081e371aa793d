package known

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// rig is a Source that takes a second for each part. Each reading has one more host, and that number as a default.
type rig struct {
	*Cache
	t                      *testing.T
	readings               atomic.Int64
	hangs, denied, notTurn atomic.Bool
}

func (r *rig) Definitions(ctx context.Context, s *cluster.State) error {
	time.Sleep(time.Second)
	for r.hangs.Load() && ctx.Err() == nil {
		time.Sleep(time.Second)
	}
	s.Complexes.Rows = []qconf.Complex{{Name: "n", Consumable: "YES", Default: fmt.Sprint(r.readings.Add(1))}}
	if r.denied.Load() {
		return errors.New("denied")
	}
	return nil
}

func (r *rig) Hosts(_ context.Context, s *cluster.State) error {
	time.Sleep(time.Second)
	s.Hosts = make([]cluster.Host, r.readings.Load())
	return nil
}

func (*rig) Closed(context.Context) (qstat.Selection, error) { return nil, nil }

func withRig(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Cache = &Cache{
			Source:   r,
			Log:      func(string) {},
			TakeTurn: func() (func(), bool) { return func() {}, !r.notTurn.Load() },
		}
		r.Reset(new(site.New("gpu")))
		test(r)
		r.Reset(nil)
		time.Sleep(time.Minute)
	})
}

func numberOf(c *model.Cluster) int {
	if c == nil {
		return 0
	}
	return len(c.Hosts)
}

func (r *rig) goodJob() int   { return numberOf(r.Cluster()) }
func (r *rig) mistake() int   { r.Cluster(); return numberOf(r.Recent()) }
func (r *rig) policyJob() int { return int(r.DefaultOf("n")) }

// want takes the number of the reading that a job gets after a pause, or 0 for none, and how long it waits.
func (r *rig) want(pause time.Duration, job func() int, reading int, wait time.Duration) {
	r.t.Helper()
	time.Sleep(pause)
	synctest.Wait()
	arrived := time.Now()
	r.Arrive(false)
	if got := job(); got != reading || time.Since(arrived) != wait {
		r.t.Errorf("got reading %d after %v, want %d after %v", got, time.Since(arrived), reading, wait)
	}
}

const second = time.Second

func TestOnlyTheFirstJobAndRefusalsWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(0, r.goodJob, 1, 2*second)
		r.want(0, r.mistake, 1, 0)
		r.want(2*recent, r.goodJob, 1, 0)
		r.want(0, r.mistake, 2, 2*second)
		r.want(time.Hour, r.goodJob, 2, 0)
		r.want(2*second, r.goodJob, 3, 0)
		r.want(time.Millisecond, func() int { return numberOf(r.Fresh()) }, 4, 2*second)
		r.Reset(r.site)
		r.want(0, r.goodJob, 5, 2*second)
	})
}

func TestNoChoiceIsMadeFromAnOldReading(t *testing.T) {
	withRig(t, func(r *rig) {
		choice := func() int { r.Cluster(); return numberOf(r.Current()) }
		r.want(0, choice, 1, 2*second)
		r.want(lifetime+second, choice, 1, 0)
		r.want(time.Hour, choice, 3, 2*second)
		r.notTurn.Store(true)
		r.want(time.Hour, choice, 0, 0)
	})
}

func TestAJSVWaitsInVainOnlyOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(0, r.goodJob, 1, 2*second)
		r.hangs.Store(true)
		r.want(2*recent, r.mistake, 1, patience)
		r.want(0, r.mistake, 1, 0)
		r.hangs.Store(false)
		r.want(3*second, r.mistake, 2, 0)
	})
}

func TestOutOfTurnOnlyAJobWithoutAnyReadingWaits(t *testing.T) {
	withRig(t, func(r *rig) {
		r.notTurn.Store(true)
		r.want(0, r.goodJob, 0, patienceOutOfTurn)
		r.want(0, r.mistake, 0, 0)
		r.notTurn.Store(false)
		r.want(0, r.mistake, 1, 2*second-patienceOutOfTurn)
		r.notTurn.Store(true)
		r.want(time.Hour, r.mistake, 1, 0)
		r.want(2*second, r.mistake, 2, 0)
	})
}

func TestThePolicyDoesNotWaitForTheHosts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(0, r.policyJob, 1, second)
		r.want(lifetime+2*second, r.policyJob, 1, 0)
		r.want(time.Hour, r.policyJob, 3, second)
	})
}

func TestAFailedReadingRefusesNoJobAndKeepsWhatItGot(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want(0, r.goodJob, 1, 2*second)
		r.denied.Store(true)
		r.want(2*recent, r.mistake, 0, second)
		r.want(0, r.policyJob, 2, 0)
		r.denied.Store(false)
		r.want(2*recent, r.goodJob, 3, 2*second)
	})
}

func TestOneJSVOfACellHasTheTurn(t *testing.T) {
	take := TurnIn(t.TempDir())
	release, first := take()
	_, second := take()
	releaseOther, ofOtherCell := TurnIn(t.TempDir())()
	if !first || second || !ofOtherCell {
		t.Fatal(first, second, ofOtherCell)
	}
	release()
	releaseOther()
	if release, again := take(); again {
		release()
	} else {
		t.Error("the turn was not given back")
	}
}
