package loadsensor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpusensor/internal/host/state"
)

// Grid Engine can drop a job after any requeue. execd repeats its report of the job's end until
// qmaster confirms that. If a repeat is the second report after the first, qmaster tells execd to
// kill the job; execd no longer knows it, and reports an end of its own making, which qmaster takes
// for that of the job's next run. All of that comes after the prolog has exited, so it can only be told.

// requeueWindow is far longer than qmaster takes to confirm a report.
const requeueWindow = 10 * time.Minute

// watchRequeues tells the owner of a job that this host has requeued, if execd makes such a report.
func (k *keeper) watchRequeues() {
	if !k.hasRequeued {
		return
	}
	k.requeues.Start(50*time.Millisecond, func() { // a job's output may be on a file server that hangs
		requeues := k.host.Requeues()
		if requeues == nil {
			return
		}
		first := slices.MinFunc(requeues, func(a, b state.Requeue) int { return cmp.Compare(a.Messages, b.Messages) })
		disowned := k.host.Spool.Disowned(first.Messages)
		for _, r := range requeues {
			if at, found := disowned[r.Job]; found && at >= r.Messages {
				k.host.ForgetRequeue(r.Job)
				k.tellOfDrop(r)
			} else if time.Since(r.At) > requeueWindow {
				k.host.ForgetRequeue(r.Job)
			}
		}
	})
}

func (k *keeper) tellOfDrop(r state.Requeue) {
	line := fmt.Sprintf("Grid Engine has lost track of job %s after its requeue on %s. "+
		"If qstat no longer shows it and it has not run to its end "+
		"(qacct shows \"failed 21\"), submit it again", r.Job, k.host.Name())
	k.host.Log(line)
	if err := r.Output.Append("gpusensor: " + line + "\n"); err != nil {
		k.host.Logf("that cannot be added to the output of job %s: %v", r.Job, err)
	}
}
