package state

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
)

// jobCgroups is noted before a cgroup is made, so that a sweep finds it without a search.
type jobCgroups struct {
	// Groups has more than one if the job has a scope, or its shepherds started in different cgroups.
	Groups []confine.Group `json:"groups"`
	// HasGPUs says that what the job leaves running is ended.
	HasGPUs bool `json:"has_gpus"`
}

// CgroupName returns the name of the job's cgroups.
func (h Host) CgroupName(id spool.JobID) string { return confine.Name(h.Spool.Host(), id.String()) }

// Confined reports whether the process is under the job's device rules.
func (h Host) Confined(id spool.JobID, pid int) bool {
	return slices.ContainsFunc(confine.ReadMounts().Of(pid), func(g confine.Group) bool { return g.Obeys(h.CgroupName(id)) })
}

// Cgroups returns those that have been made for the job.
func (h Host) Cgroups(id spool.JobID) []confine.Group { return h.notedCgroups(id).Groups }

// notedCgroups searches for the cgroups if their note is damaged.
func (h Host) notedCgroups(id spool.JobID) jobCgroups {
	noted, found, err := file.ReadState[jobCgroups](h.jobFile(cgroupsDir, id))
	if err == nil && !found || noted.Groups != nil {
		return noted
	}
	syslog.Printf("%s is damaged, so the job's cgroups are searched for", h.jobFile(cgroupsDir, id))
	return h.foundCgroups(id, confine.Search(h.Spool.Host())[id.String()])
}

// foundCgroups goes by the cgroups themselves once the job's grant is gone.
func (h Host) foundCgroups(id spool.JobID, groups []confine.Group) jobCgroups {
	g, granted, _ := grant.Of(h.Spool, id)
	if granted {
		return jobCgroups{groups, len(g.Units) > 0}
	}
	return jobCgroups{groups, !slices.ContainsFunc(groups, confine.Group.IsSpared)}
}

// RestoreCgroupNotes notes again each job's cgroups whose note has been removed. The caller
// holds the lock.
func (h Host) RestoreCgroupNotes() {
	for job, groups := range confine.Search(h.Spool.Host()) {
		if id, ok := spool.ParseJobID(job); ok && !h.HasCgroupNote(id) {
			_ = file.WriteState(h.jobFile(cgroupsDir, id), h.foundCgroups(id, groups))
		}
	}
}

// HasCgroupNote reports whether the job's cgroups are noted.
func (h Host) HasCgroupNote(id spool.JobID) bool { return exists(h.jobFile(cgroupsDir, id)) }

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
func (h Host) Confine(g grant.Grant, how Confinement) error {
	if h.Confined(g.JobID, how.PID) {
		return nil
	} else if os.Geteuid() != 0 {
		return errors.New("the hook does not run as root")
	}
	parents, err := confine.Parents(how.PID)
	for _, parent := range parents {
		failure := h.confineIn(parent, g, how)
		if failure == nil {
			return nil
		} else if err != nil {
			failure = fmt.Errorf("%w; and %w", err, failure)
		}
		err = failure
	}
	return err
}

func (h Host) confineIn(parent confine.Group, g grant.Grant, how Confinement) error {
	group := parent.Child(h.CgroupName(g.JobID))
	marker, err := parent.Marker(how.Scope, h.CgroupName(g.JobID))
	if err != nil {
		return err
	}
	if how.Lasting {
		if err := parent.CheckLasting(how.PID); err != nil {
			return err
		}
	}
	// Without a note a job with GPUs could leave processes on them that no sweep would end.
	if err := h.noteCgroups(g, group, marker); err != nil && len(g.Units) > 0 {
		return err
	}
	if marker != "" {
		if err := marker.RestrictScope(g.DeviceNodes()); err != nil {
			return err
		}
	}
	if err := group.Restrict(g.DeviceNodes()); err != nil {
		return err
	}
	if len(g.Units) == 0 {
		group.Spare()
	}
	return group.Add(how.PID)
}

// noteCgroups also drops those that are gone, since each task of a job can have a scope.
func (h Host) noteCgroups(g grant.Grant, more ...confine.Group) error {
	groups := slices.DeleteFunc(h.Cgroups(g.JobID), func(group confine.Group) bool { return !group.Exists() })
	for _, group := range more {
		if group != "" && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return file.WriteState(h.jobFile(cgroupsDir, g.JobID), jobCgroups{groups, len(g.Units) > 0})
}

// ErrLeftovers says that processes keep a job's cgroup in being.
var ErrLeftovers = errors.New("processes of the job are still running")

// Unconfine removes the job's cgroups, if it has any. shepherd is a process whose own
// cgroups show whether there are some that have no note, or 0.
func (h Host) Unconfine(id spool.JobID, shepherd int, patience time.Duration) error {
	noted := h.notedCgroups(id)
	if noted.Groups == nil && shepherd != 0 && h.hasUnnotedCgroup(id, shepherd) {
		noted = h.foundCgroups(id, confine.Search(h.Spool.Host())[id.String()])
	}
	var failures []error
	for _, group := range noted.Groups {
		failures = append(failures, group.Remove(noted.HasGPUs, patience))
	}
	if err := errors.Join(failures...); err != nil {
		_ = file.WriteState(h.jobFile(cgroupsDir, id), noted) // in case it was damaged or missing
		return errors.Join(ErrLeftovers, err)
	}
	return file.Remove(h.jobFile(cgroupsDir, id))
}

func (h Host) hasUnnotedCgroup(id spool.JobID, shepherd int) bool {
	return slices.ContainsFunc(confine.ReadMounts().Of(shepherd), func(g confine.Group) bool {
		return g.Obeys(h.CgroupName(id)) || g.Child(h.CgroupName(id)).Exists()
	})
}
