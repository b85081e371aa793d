package hooks

import (
	"errors"
	"os"

	"gpusensor/internal/host/confine"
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
// in one that the hooks have not seen. A confined login has the cards of its user's jobs, if there are any.
func FindOwn(runDir string) (own Own, found bool, err error) {
	host, err := state.Open(runDir)
	if errors.Is(err, state.ErrNotAnnounced) {
		return Own{}, false, nil
	} else if err != nil {
		return Own{}, false, err
	}
	if user, inLogin := host.LoginOf(os.Getpid(), confine.ReadMounts()); inLogin {
		grants, _, err := grant.List(host.Spool)
		own = Own{Grant: state.LoginGrant(user, grants), Confined: true}
		return own, own.Units != nil, err
	}
	task, found := host.Spool.TaskOf(proc.Self())
	if !found {
		return Own{}, false, nil
	}
	g, found, err := grant.Of(host.Spool, task.Job)
	return Own{Grant: g, Confined: host.Confined(task.Job, os.Getpid())}, found, err
}
