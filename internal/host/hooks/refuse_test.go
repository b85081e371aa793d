package hooks

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cell"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/state"
)

func TestFractionOfAGPUPutsTheJobInError(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	host.submit(1, "gpu=0.5").wantRefusal(StatusJobError, "goes into error", "a whole number of GPUs")
	wantText(t, strings.Join(host.log, "\n"), "job 1.1 on hooks-test goes into error")
}

func TestOnlyTemporaryCausesRequeue(t *testing.T) {
	job := newTestHost(t, recorded(t, oneT4)).submit(1)
	for cause, want := range map[error]int{
		pick.ErrTooFew:         StatusRequeue,
		syscall.ENOSPC:         StatusRequeue,
		syscall.EFBIG:          StatusJobError,
		spool.ErrForged:        StatusJobError,
		state.ErrNotPrivileged: StatusJobError,
	} {
		if got := job.hook().judge(fmt.Errorf("wrapped: %w", cause)); got.status != want {
			t.Errorf("%v: status %d, want %d", cause, got.status, want)
		}
	}
}

// refusedForAnHour makes the job one that the host has refused every minute for the last hour.
func refusedForAnHour(job testJob) {
	now := time.Now()
	for ago := time.Hour; ago >= 0; ago -= time.Minute {
		job.host.NoteRefusal(job.Job, now.Add(-ago), now.Add(-ago), 24*time.Hour)
	}
}

func TestHostGivesUpOnAJobThatItKeepsRefusing(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	job := host.submit(7, "gpu=2")
	refusedForAnHour(job)
	host.configure("give_up_after: 2h")
	job.wantRefusal(StatusRequeue, "is requeued")
	host.configure("give_up_after: 30m")
	job.wantRefusal(StatusJobError, "goes into error after 30m0s of refusals", "once that is fixed, qmod -cj 7")
	job.wantRefusal(StatusRequeue, "is requeued")
}

func TestStartingAJobForgetsItsRefusals(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	job := host.submit(1, "gpu=1")
	refusedForAnHour(job)
	job.wantCards("0")
	job.epilog()
	host.submit(2, "gpu=1").wantCards("0")
	job.wantRefusal(StatusRequeue, "held by job 2.1")
}

func TestQrshCommandIsReplacedByTheRefusal(t *testing.T) {
	job := newTestHost(t, recorded(t, oneT4)).submit(1, "gpu=2").asQrsh("QRSH")
	job.wantRefusal(0)
	wantText(t, job.environment(), "\nCUDA_VISIBLE_DEVICES=\n", "\nQRSH_WRAPPER=/bin/sh\n", "exit 1",
		"gpusensor: job 1.1 on hooks-test is refused: too few GPUs", "hint: try again, or add -now n to wait")
}

func TestQloginIsDeletedInsteadOfLeftWaiting(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	host.submit(42, "gpu=2").asQrsh("QLOGIN").wantRefusal(StatusJobError, "is refused")
	deleted, err := os.ReadFile(host.path("deleted"))
	host.check(err)
	wantText(t, string(deleted), "42")
}

func TestWaitsEndWithTheHooksTime(t *testing.T) {
	h := newTestHost(t, recorded(t, oneT4))
	job := h.submit(1, "gpu=1")
	late := job.hook()
	late.deadline = time.Now()
	for _, limit := range []time.Duration{qmasterTimeout, driverTimeout, state.LockTimeout} {
		if left := late.within(limit); left != 0 || job.hook().within(limit) != limit {
			t.Errorf("of %v, %v are left", limit, left)
		}
	}
	if status, err := late.prolog(io.Discard); status != StatusRequeue || !errors.Is(err, cell.ErrTimeout) {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestSitesScriptCountsAgainstThePrologsTime(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	job := host.submit(1, "gpu=1")
	for _, c := range []struct {
		config     string
		used, left time.Duration
	}{
		{"", 0, acquireTime},
		{"script_timeout=120", time.Minute, 30 * time.Second},
		{"script_timeout=120", 110 * time.Second, 5 * time.Second},
		{"script_timeout=600", 2 * time.Minute, acquireTime},
		{"script_timeout=50", 0, 20 * time.Second},
	} {
		host.write(job.Dir+"/config", c.config+"\n")
		before := time.Now()
		h := job.hook()
		h.countFrom(before.Add(-c.used))
		if h.deadline.Before(before.Add(c.left)) || h.deadline.After(time.Now().Add(c.left)) {
			t.Errorf("%+v: %v are left", c, h.deadline.Sub(before))
		}
	}
}

func TestTheGuardEndsAHookBeforeTheShepherdDoes(t *testing.T) {
	for left, want := range map[time.Duration]byte{
		time.Minute: 57, 4900 * time.Millisecond: 1, -time.Minute: 1, time.Hour: 255,
	} {
		if got := guardSeconds(left); got != want {
			t.Errorf("with %v left it has %d s", left, got)
		}
	}
}
