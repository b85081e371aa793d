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
	"gpusensor/internal/sys/syslog"
)

// jobWatch checks that the running jobs still have what they were promised.
type jobWatch struct {
	task
	unconfined atomic.Int64
	// searched are the jobs whose cgroups have been searched for, for want of a note.
	searched []spool.JobID
}

// watchJobs returns the number of jobs that are not confined. It ends those that must be.
func (s *service) watchJobs(grants []grant.Grant) int {
	required := s.inventory.ConfineRequired
	if len(grants) == 0 {
		return 0
	}
	s.jobs.start(200*time.Millisecond, func() {
		if s.underExecd {
			for _, found := range escape.Find(s.host, s.confinedJobs(grants)) {
				promised := slices.ContainsFunc(grants, func(g grant.Grant) bool { return g.JobID == found.Job && g.ConfineRequired })
				s.noteEscape(found, required && promised)
			}
		}
		var unconfined int64
		for _, g := range grants {
			if s.host.Incidents(g.JobID).Unconfined != "" {
				unconfined++
			}
		}
		s.jobs.unconfined.Store(unconfined)
	})
	return int(s.jobs.unconfined.Load())
}

// confinedJobs returns those for which a cgroup was made.
func (s *service) confinedJobs(grants []grant.Grant) (confined []spool.JobID) {
	var unnoted []spool.JobID
	for _, g := range grants {
		if s.host.HasCgroupNote(g.JobID) {
			confined = append(confined, g.JobID)
		} else {
			unnoted = append(unnoted, g.JobID)
		}
	}
	if slices.ContainsFunc(unnoted, func(id spool.JobID) bool { return !slices.Contains(s.jobs.searched, id) }) {
		_ = s.host.Locked(lockPatience, func() error {
			s.host.RestoreCgroupNotes()
			s.jobs.searched = slices.DeleteFunc(slices.Clone(unnoted), s.host.HasCgroupNote)
			return nil
		})
		confined = append(confined, slices.DeleteFunc(unnoted, func(id spool.JobID) bool { return !s.host.HasCgroupNote(id) })...)
	}
	return confined
}

func (s *service) noteEscape(found escape.Escape, required bool) {
	if known := s.host.Incidents(found.Job); known.Unconfined == "" || required && !known.Ended {
		verdict := "has left its cgroup and can open other jobs' GPUs"
		if required {
			verdict = "is ended, since it has left its cgroup and confinement is required"
		}
		syslog.Printf("job %s %s: %s", found.Job, verdict, found.Cause)
		_ = s.host.Locked(time.Second, func() error { // or at the next report
			incidents := s.host.Incidents(found.Job)
			incidents.Unconfined, incidents.Ended = found.Cause, required
			s.host.SaveIncidents(found.Job, incidents)
			return nil
		})
	}
	if required {
		for _, pid := range found.Processes {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// noteFailedCards tells each job's epilog of a card that fails, since it may have recovered by then.
func (s *service) noteFailedCards(grants []grant.Grant, devices []gpu.Device) {
	if !s.underExecd || len(devices) == 0 {
		return
	}
	for _, g := range grants {
		if failures := state.CardFailures(g, devices); failures != nil {
			_ = s.host.Locked(lockPatience, func() error {
				s.host.NoteCardIncidents(g.JobID, failures...)
				return nil
			})
		}
	}
}
