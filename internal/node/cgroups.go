package node

import (
	"errors"
	"os"
	"slices"
	"time"

	"gpusensor/internal/confine"
	"gpusensor/internal/grant"
	"gpusensor/internal/spool"
	"gpusensor/internal/statefile"
)

// jobCgroups is noted before a cgroup is made, so that a sweep finds it wherever it is.
type jobCgroups struct {
	// Groups has more than one if the job's shepherds started in different cgroups.
	Groups []confine.Group `json:"groups"`
	// HasGPUs says that what the job leaves running is ended.
	HasGPUs bool `json:"has_gpus"`
}

func (n Node) cgroupName(id spool.JobID) string { return confine.Name(n.Spool.Host(), id.String()) }

// Confined reports whether the process is in the job's cgroup.
func (n Node) Confined(id spool.JobID, pid int) bool {
	current, _ := confine.Current(pid)
	return current.Within(n.cgroupName(id))
}

// Confine keeps the process, and what it starts from now on, to the GPUs of the grant.
// The caller holds the lock.
func (n Node) Confine(g grant.Grant, pid int) error {
	if os.Geteuid() != 0 {
		return errors.New("the hook does not run as root")
	}
	current, err := confine.Current(pid)
	if err != nil || current.Within(n.cgroupName(g.JobID)) {
		return err
	}
	group := current.Child(n.cgroupName(g.JobID))
	noted, _, err := statefile.Read[jobCgroups](jobFile(cgroupsDir, g.JobID))
	if err == nil && !slices.Contains(noted.Groups, group) {
		err = statefile.Write(jobFile(cgroupsDir, g.JobID), jobCgroups{append(noted.Groups, group), len(g.GPUs) > 0})
	}
	if err != nil {
		return err
	}
	var minors []int
	for _, card := range g.GPUs {
		minors = append(minors, card.Minor)
	}
	if err := group.Restrict(minors); err != nil {
		return err
	}
	return group.Add(pid)
}

// ErrLeftovers says that processes keep a job's cgroup in being.
var ErrLeftovers = errors.New("processes of the job are still running")

// Unconfine removes the job's cgroups, if it has any.
func (n Node) Unconfine(id spool.JobID, patience time.Duration) error {
	noted, _, err := statefile.Read[jobCgroups](jobFile(cgroupsDir, id))
	if err != nil {
		return err
	}
	for _, group := range noted.Groups {
		if err := group.Remove(noted.HasGPUs, patience); err != nil {
			return errors.Join(ErrLeftovers, err)
		}
	}
	return statefile.Remove(jobFile(cgroupsDir, id))
}
