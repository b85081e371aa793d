package job

import (
	"errors"
	"os"

	"gpusensor/internal/grant"
	"gpusensor/internal/node"
	"gpusensor/internal/proc"
)

// Own is the grant of the job that the calling process belongs to.
type Own struct {
	grant.Grant
	Confined bool
}

// FindOwn reports false outside a job, and in one that the hooks have not seen.
func FindOwn() (own Own, found bool, err error) {
	n, err := node.Open()
	if errors.Is(err, node.ErrNotAnnounced) {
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
