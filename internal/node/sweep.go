package node

import (
	"os"
	"slices"
	"time"

	"gpusensor/internal/grant"
	"gpusensor/internal/spool"
	"gpusensor/internal/statefile"
)

// SweepPatience is how long a holder of the lock waits for killed processes to go.
const SweepPatience = 100 * time.Millisecond

func (n Node) ended(dir string) []spool.JobID {
	ids, _ := spool.JobsIn(dir)
	return slices.DeleteFunc(ids, n.Spool.Runs)
}

// NeedsSweep reports whether a job that has ended left something behind.
func (n Node) NeedsSweep() bool { return len(n.ended(cgroupsDir)) > 0 }

// Sweep clears up after the jobs whose epilog did not, and returns the live grants. The
// caller holds the lock.
func (n Node) Sweep() ([]grant.Grant, error) {
	if os.Geteuid() == 0 {
		for _, id := range n.ended(cgroupsDir) {
			_ = n.Unconfine(id, SweepPatience) // what stays is tried again by the next sweep
		}
	}
	live, stale, err := grant.List(n.Spool)
	// With KEEP_ACTIVE a requeued job gets its old directory back, and must not find a
	// grant there whose GPUs have gone to another.
	for _, id := range stale {
		if err := grant.Release(n.Spool, id); err != nil {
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

// Refuse notes that the job is sent away, and reports whether that has gone on for limit.
// A pause that long starts the count anew, as does the verdict.
func (n Node) Refuse(id spool.JobID, limit time.Duration) (exhausted bool) {
	run := refusals{time.Now(), time.Now()}
	ids, _ := spool.JobsIn(refusalsDir)
	for _, other := range ids {
		earlier, _, _ := statefile.Read[refusals](jobFile(refusalsDir, other))
		if time.Since(earlier.Last) > max(limit, 10*time.Minute) {
			n.ForgetRefusals(other)
		} else if other == id {
			run.First = earlier.First
		}
	}
	if time.Since(run.First) >= limit {
		n.ForgetRefusals(id)
		return true
	}
	_ = statefile.Write(jobFile(refusalsDir, id), run)
	return false
}

// ForgetRefusals ends the job's run of refusals.
func (Node) ForgetRefusals(id spool.JobID) { _ = os.Remove(jobFile(refusalsDir, id)) }
