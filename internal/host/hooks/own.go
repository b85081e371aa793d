package hooks

import (
	"errors"
	"os"

	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
)

// Own is the grant of the job that the calling process belongs to.
type Own struct {
	grant.Grant
	Confined bool
}

// FindOwn reports false outside a job, and in one that the hooks have not seen.
func FindOwn(runDir string) (own Own, found bool, err error) {
	n, err := state.Open(runDir)
	if errors.Is(err, state.ErrNotAnnounced) {
		return Own{}, false, nil
	} else if err != nil {
		return Own{}, false, err
	}
	task, found := n.Spool.TaskOf(proc.Self())
	if !found {
		return Own{}, false, nil
	}
	g, found, err := grant.Of(n.Spool, task.Job)
	return Own{g, n.Confined(task.Job, os.Getpid())}, found, err
}
