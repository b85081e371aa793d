package state

import (
	"os"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/file"
)

// requeuesDir exists once a prolog has refused a job.
const requeuesDir = "requeues"

// Requeue is a job that this host has just sent back to qmaster, which may yet drop it.
type Requeue struct {
	Job spool.JobID `json:"-"`
	At  time.Time   `json:"at"`
	// Messages is how long execd's log was then.
	Messages int64 `json:"messages"`
	// Output is where the job's errors go.
	Output file.Output `json:"output"`
}

// NoteRequeue keeps the place in execd's log of an earlier requeue, which may still be under way.
func (h Host) NoteRequeue(id spool.JobID, output file.Output) {
	requeue := Requeue{At: time.Now(), Messages: h.Spool.MessagesLength(), Output: output}
	if earlier, found, _ := file.ReadState[Requeue](h.jobFile(requeuesDir, id)); found {
		requeue.Messages = earlier.Messages
	}
	_ = os.Mkdir(h.path(requeuesDir), 0o700)
	_ = file.WriteState(h.jobFile(requeuesDir, id), requeue)
}

// HasRequeued reports whether NoteRequeue has been called since the host started.
func (h Host) HasRequeued() bool { return mayExist(h.path(requeuesDir)) }

// Requeues returns those that have not been forgotten.
func (h Host) Requeues() (all []Requeue) {
	ids, _ := spool.JobsIn(h.path(requeuesDir))
	for _, id := range ids {
		requeue, _, _ := file.ReadState[Requeue](h.jobFile(requeuesDir, id))
		requeue.Job = id
		all = append(all, requeue)
	}
	return all
}

// ForgetRequeue removes the job's note.
func (h Host) ForgetRequeue(id spool.JobID) { _ = os.Remove(h.jobFile(requeuesDir, id)) }
