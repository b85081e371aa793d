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

// FindOwn returns the grant of the calling process's job. It reports false outside a job, and
// in one that the hooks have not seen.
func FindOwn(runDir string) (own Own, found bool, err error) {
	host, err := state.Open(runDir)
	if errors.Is(err, state.ErrNotAnnounced) {
		return Own{}, false, nil
	} else if err != nil {
		return Own{}, false, err
	}
	task, found := host.Spool.TaskOf(proc.Self())
	if !found {
		return Own{}, false, nil
	}
	g, found, err := grant.Of(host.Spool, task.Job)
	return Own{Grant: g, Confined: host.Confined(task.Job, os.Getpid())}, found, err
}
