package node

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/internal/confine"
	"gpusensor/internal/grant"
	"gpusensor/internal/spool"
	"gpusensor/internal/statefile"
	"gpusensor/internal/syslog"
)

// jobCgroups is noted before a cgroup is made, so that a sweep finds it without a search.
type jobCgroups struct {
	// Groups has more than one if the job has a scope, or its shepherds started in different cgroups.
	Groups []confine.Group `json:"groups"`
	// HasGPUs says that what the job leaves running is ended.
	HasGPUs bool `json:"has_gpus"`
}

// CgroupName returns the name of the job's cgroups.
func (n Node) CgroupName(id spool.JobID) string { return confine.Name(n.Spool.Host(), id.String()) }

// Confined reports whether the process is under the job's device rules.
func (n Node) Confined(id spool.JobID, pid int) bool {
	return slices.ContainsFunc(confine.ReadMounts().Of(pid), func(g confine.Group) bool { return g.Obeys(n.CgroupName(id)) })
}

// Cgroups returns those that have been made for the job.
func (n Node) Cgroups(id spool.JobID) []confine.Group { return n.notedCgroups(id).Groups }

// notedCgroups searches for the cgroups if their note is damaged.
func (n Node) notedCgroups(id spool.JobID) jobCgroups {
	noted, found, err := statefile.Read[jobCgroups](jobFile(cgroupsDir, id))
	if err == nil && !found || noted.Groups != nil {
		return noted
	}
	syslog.Printf("%s is damaged, so the job's cgroups are searched for", jobFile(cgroupsDir, id))
	return n.foundCgroups(id, confine.Search(n.Spool.Host())[id.String()])
}

// foundCgroups takes a job whose grant is gone for one that had GPUs.
func (n Node) foundCgroups(id spool.JobID, groups []confine.Group) jobCgroups {
	g, granted, _ := grant.Of(n.Spool, id)
	return jobCgroups{groups, !granted || len(g.GPUs) > 0}
}

// RestoreCgroupNotes notes again each job's cgroups whose note has been removed. The caller
// holds the lock.
func (n Node) RestoreCgroupNotes() {
	for job, groups := range confine.Search(n.Spool.Host()) {
		if id, ok := spool.ParseJobID(job); ok && !n.HasCgroupNote(id) {
			_ = statefile.Write(jobFile(cgroupsDir, id), n.foundCgroups(id, groups))
		}
	}
}

// HasCgroupNote reports whether the job's cgroups are noted.
func (Node) HasCgroupNote(id spool.JobID) bool { return exists(jobFile(cgroupsDir, id)) }

// Confinement is how a process is to be confined.
type Confinement struct {
	PID int
	// Scope is where what the process starts will be moved.
	Scope confine.Scope
	// Lasting refuses a cgroup that systemd is known to empty.
	Lasting bool
}

// Confine keeps the process, and what it starts from now on, to the GPUs of the grant.
// The caller holds the lock.
func (n Node) Confine(g grant.Grant, how Confinement) error {
	if n.Confined(g.JobID, how.PID) {
		return nil
	} else if os.Geteuid() != 0 {
		return errors.New("the hook does not run as root")
	}
	parents, err := confine.Parents(how.PID)
	for _, parent := range parents {
		failure := n.confineIn(parent, g, how)
		if failure == nil {
			return nil
		} else if err != nil {
			failure = fmt.Errorf("%w; and %w", err, failure)
		}
		err = failure
	}
	return err
}

func (n Node) confineIn(parent confine.Group, g grant.Grant, how Confinement) error {
	group := parent.Child(n.CgroupName(g.JobID))
	marker, err := parent.Marker(how.Scope, n.CgroupName(g.JobID))
	if err != nil {
		return err
	}
	if how.Lasting {
		if err := parent.CheckLasting(how.PID); err != nil {
			return err
		}
	}
	// Without a note a job with GPUs could leave processes on them that no sweep would end.
	if err := n.noteCgroups(g, group, marker); err != nil && len(g.GPUs) > 0 {
		return err
	}
	var minors []int
	for _, card := range g.GPUs {
		minors = append(minors, card.Minor)
	}
	if marker != "" {
		if err := marker.RestrictScope(minors); err != nil {
			return err
		}
	}
	if err := group.Restrict(minors); err != nil {
		return err
	}
	return group.Add(how.PID)
}

// noteCgroups also drops those that are gone, since each task of a job can have a scope.
func (n Node) noteCgroups(g grant.Grant, more ...confine.Group) error {
	groups := slices.DeleteFunc(n.Cgroups(g.JobID), func(group confine.Group) bool { return !group.Exists() })
	for _, group := range more {
		if group != "" && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return statefile.Write(jobFile(cgroupsDir, g.JobID), jobCgroups{groups, len(g.GPUs) > 0})
}

// ErrLeftovers says that processes keep a job's cgroup in being.
var ErrLeftovers = errors.New("processes of the job are still running")

// Unconfine removes the job's cgroups, if it has any. shepherd is a process whose own
// cgroups show whether there are some that have no note, or 0.
func (n Node) Unconfine(id spool.JobID, shepherd int, patience time.Duration) error {
	noted := n.notedCgroups(id)
	if noted.Groups == nil && shepherd != 0 && n.hasUnnotedCgroup(id, shepherd) {
		noted = n.foundCgroups(id, confine.Search(n.Spool.Host())[id.String()])
	}
	var failures []error
	for _, group := range noted.Groups {
		failures = append(failures, group.Remove(noted.HasGPUs, patience))
	}
	if err := errors.Join(failures...); err != nil {
		_ = statefile.Write(jobFile(cgroupsDir, id), noted) // in case it was damaged or missing
		return errors.Join(ErrLeftovers, err)
	}
	return statefile.Remove(jobFile(cgroupsDir, id))
}

func (n Node) hasUnnotedCgroup(id spool.JobID, shepherd int) bool {
	return slices.ContainsFunc(confine.ReadMounts().Of(shepherd), func(g confine.Group) bool {
		return g.Obeys(n.CgroupName(id)) || g.Child(n.CgroupName(id)).Exists()
	})
}
