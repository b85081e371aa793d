package state

import (
	"os"
	"slices"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
)

// KillTimeout is how long a holder of the lock waits for killed processes to exit.
const KillTimeout = 100 * time.Millisecond

// ended returns the jobs that have a file in a subdirectory of the run directory but no longer run.
func (h Host) ended(dir string) []spool.JobID {
	ids, _ := spool.JobsIn(h.path(dir))
	return slices.DeleteFunc(ids, h.Spool.Runs)
}

// NeedsSweep reports whether a job that has ended left something behind, or a login may have.
func (h Host) NeedsSweep() bool { return len(h.ended(cgroupsDir)) > 0 || h.HasLogins() }

// Sweep cleans up after ended jobs whose epilog did not, and returns the live grants. The
// caller holds the lock.
func (h Host) Sweep() ([]grant.Grant, error) {
	if os.Geteuid() == 0 {
		for _, id := range h.ended(cgroupsDir) {
			_ = h.removeCgroups(id, h.notedCgroups(id), KillTimeout) // the next sweep tries again
		}
	}
	h.UpdateLogins()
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
