package job

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"gpusensor/internal/grant"
	"gpusensor/internal/node"
	"gpusensor/internal/proc"
	"gpusensor/internal/spool"
)

// Own is the grant of the job that the calling process belongs to.
type Own struct {
	grant.Grant
	Confined bool
}

// FindOwn finds the job by the shepherd above this process or, for one that has detached
// itself, by the group that Grid Engine gives all of a job's processes.
func FindOwn() (own Own, found bool, err error) {
	n, err := node.Open()
	if errors.Is(err, node.ErrNotAnnounced) {
		return Own{}, false, nil
	} else if err != nil {
		return Own{}, false, err
	}
	shepherd, descends := proc.Shepherd()
	groups, _ := os.Getgroups()
	task, found := n.Spool.Find(func(t spool.Task) bool {
		if descends {
			return t.Shepherd() == shepherd
		}
		ids := t.Setting("add_grp_id") // the first is Grid Engine's own
		return len(ids) > 0 && slices.ContainsFunc(groups, func(gid int) bool { return gid != 0 && strconv.Itoa(gid) == ids[0] })
	})
	if !found {
		return Own{}, false, nil
	}
	g, found, err := grant.Of(n.Spool, task.Job)
	return Own{g, n.Confined(task.Job, os.Getpid())}, found, err
}
