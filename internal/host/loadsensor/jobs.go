package loadsensor

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/escape"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// jobWatch checks that the running jobs are still confined.
type jobWatch struct {
	background
	unconfined atomic.Int64
	// searched are the jobs whose cgroups have been searched for, because they have no note.
	searched []spool.JobID
}

// watchJobs returns the number of jobs that are not confined. It kills a job that has left
// its cgroup if confinement is required, and was when the job started.
func (k *keeper) watchJobs(grants []grant.Grant) int {
	required := k.inventory.ConfineRequired
	if len(grants) == 0 {
		return 0
	}
	k.jobs.start(200*time.Millisecond, func() {
		if k.underExecd {
			for _, found := range escape.Find(k.host, k.confinedJobs(grants)) {
				requiredAtStart := slices.ContainsFunc(grants, func(g grant.Grant) bool { return g.JobID == found.Job && g.ConfineRequired })
				k.handleEscape(found, required && requiredAtStart)
			}
		}
		var unconfined int64
		for _, g := range grants {
			if k.host.Incidents(g.JobID).Unconfined != "" {
				unconfined++
			}
		}
		k.jobs.unconfined.Store(unconfined)
	})
	return int(k.jobs.unconfined.Load())
}

// confinedJobs returns the jobs for which a cgroup was created.
func (k *keeper) confinedJobs(grants []grant.Grant) (confined []spool.JobID) {
	var unnoted []spool.JobID
	for _, g := range grants {
		if k.host.HasCgroupNote(g.JobID) {
			confined = append(confined, g.JobID)
		} else {
			unnoted = append(unnoted, g.JobID)
		}
	}
	notSearched := func(id spool.JobID) bool { return !slices.Contains(k.jobs.searched, id) }
	if !slices.ContainsFunc(unnoted, notSearched) {
		return confined
	}
	_ = k.host.Locked(lockTimeout, func() error {
		k.host.RestoreCgroupNotes()
		k.jobs.searched = slices.DeleteFunc(slices.Clone(unnoted), k.host.HasCgroupNote)
		return nil
	})
	for _, id := range unnoted {
		if k.host.HasCgroupNote(id) {
			confined = append(confined, id)
		}
	}
	return confined
}

// handleEscape records once that a job has left its cgroup, and kills it if confinement is required.
func (k *keeper) handleEscape(found escape.Escape, required bool) {
	known := k.host.Incidents(found.Job)
	if known.Unconfined == "" || (required && !known.Ended) {
		verdict := "has left its cgroup and can open other jobs' GPUs"
		if required {
			verdict = "is ended, since it has left its cgroup and confinement is required"
		}
		k.host.Logf("job %s %s: %s", found.Job, verdict, found.Cause)
		_ = k.host.Locked(time.Second, func() error { // or at the next report
			incidents := k.host.Incidents(found.Job)
			incidents.Unconfined, incidents.Ended = found.Cause, required
			k.host.SaveIncidents(found.Job, incidents)
			return nil
		})
	}
	if required {
		for _, pid := range found.Processes {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// noteFailedCards records a failing card for its job's epilog, by when the card may have recovered.
func (k *keeper) noteFailedCards(grants []grant.Grant, devices []gpu.Device) {
	if !k.underExecd || len(devices) == 0 {
		return
	}
	for _, g := range grants {
		if failures := state.CardFailures(g, devices); failures != nil {
			_ = k.host.Locked(lockTimeout, func() error {
				k.host.NoteCardIncidents(g.JobID, failures...)
				return nil
			})
		}
	}
}
