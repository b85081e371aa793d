package state

import (
	"os"
	"slices"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// SweepPatience is how long a holder of the lock waits for killed processes to go.
const SweepPatience = 100 * time.Millisecond

func (h Host) ended(dir string) []spool.JobID {
	ids, _ := spool.JobsIn(h.path(dir))
	return slices.DeleteFunc(ids, h.Spool.Runs)
}

// NeedsSweep reports whether a job that has ended left something behind.
func (h Host) NeedsSweep() bool { return len(h.ended(cgroupsDir)) > 0 }

// Sweep clears up after the jobs whose epilog did not, and returns the live grants. The
// caller holds the lock.
func (h Host) Sweep() ([]grant.Grant, error) {
	if os.Geteuid() == 0 {
		for _, id := range h.ended(cgroupsDir) {
			_ = h.Unconfine(id, 0, SweepPatience) // what stays is tried again by the next sweep
		}
	}
	live, stale, err := grant.List(h.Spool)
	// With KEEP_ACTIVE a requeued job gets its old directory back, and must not find a
	// grant there whose GPUs have gone to another.
	for _, id := range stale {
		if err := grant.Release(h.Spool, id); err != nil {
			return nil, err
		}
	}
	return live, err
}

// refusals is the present run of refusals of one job.
type refusals struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Refuse notes that the job, which arrived at the given time, is sent away, and reports
// whether that has gone on for limit. A job that stayed away for longer than a requeue takes
// starts the count anew, as does the verdict.
func (h Host) Refuse(id spool.JobID, arrived time.Time, limit time.Duration) (exhausted bool) {
	run := refusals{time.Now(), time.Now()}
	ids, _ := spool.JobsIn(h.path(refusalsDir))
	for _, other := range ids {
		earlier, _, _ := file.ReadState[refusals](h.jobFile(refusalsDir, other))
		if other == id && earlier.continuedAt(arrived, limit) {
			run.First = earlier.First
		} else if time.Since(earlier.Last) > time.Hour {
			h.ForgetRefusals(other)
		}
	}
	if time.Since(run.First) >= limit {
		h.ForgetRefusals(id)
		return true
	}
	_ = file.WriteState(h.jobFile(refusalsDir, id), run)
	return false
}

func (r refusals) continuedAt(arrived time.Time, limit time.Duration) bool {
	const shortest, longest = 30 * time.Second, 3 * time.Minute
	return arrived.Sub(r.Last) <= min(max(limit/2, shortest), longest)
}

// ForgetRefusals ends the job's run of refusals.
func (h Host) ForgetRefusals(id spool.JobID) { _ = os.Remove(h.jobFile(refusalsDir, id)) }
