package state

import (
	"os"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/file"
)

// refusals is an unbroken series of refusals of one job by this host.
type refusals struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// NoteRefusal records that the job, whose prolog started at arrived, is refused at now. It
// reports whether the host has been refusing it for limit. The series starts again after that,
// and when the job has stayed away for longer than a requeue takes.
func (h Host) NoteRefusal(id spool.JobID, arrived, now time.Time, limit time.Duration) (giveUp bool) {
	series := refusals{First: now, Last: now}
	if earlier := h.refusalsOf(id); earlier.continuedAt(arrived, limit) {
		series.First = earlier.First
	}
	h.forgetOldRefusals(now)
	if now.Sub(series.First) >= limit {
		h.ForgetRefusals(id)
		return true
	}
	_ = file.WriteState(h.jobFile(refusalsDir, id), series)
	return false
}

func (h Host) refusalsOf(id spool.JobID) refusals {
	series, _, _ := file.ReadState[refusals](h.jobFile(refusalsDir, id))
	return series
}

// continuedAt reports whether a job that arrives then has come straight back from its requeue.
func (r refusals) continuedAt(arrived time.Time, limit time.Duration) bool {
	const shortest, longest = 30 * time.Second, 3 * time.Minute
	allowedPause := min(max(limit/2, shortest), longest)
	return arrived.Sub(r.Last) <= allowedPause
}

// forgetOldRefusals removes the files of jobs that were deleted or have run elsewhere.
func (h Host) forgetOldRefusals(now time.Time) {
	ids, _ := spool.JobsIn(h.path(refusalsDir))
	for _, id := range ids {
		if now.Sub(h.refusalsOf(id).Last) > time.Hour {
			h.ForgetRefusals(id)
		}
	}
}

// ForgetRefusals ends the job's series of refusals.
func (h Host) ForgetRefusals(id spool.JobID) { _ = os.Remove(h.jobFile(refusalsDir, id)) }
