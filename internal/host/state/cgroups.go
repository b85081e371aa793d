package state

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// jobCgroups is the note of a job's cgroups in the run directory. It is written before a cgroup
// is created, so that a sweep finds the cgroup without searching the whole tree.
type jobCgroups struct {
	// Groups has more than one if the job has a scope, or its shepherds started in different cgroups.
	Groups []confine.Group `json:"groups"`
	// HasGPUs says that processes which the job leaves behind are killed.
	HasGPUs bool `json:"has_gpus"`
}

// CgroupName returns the name of the job's cgroups.
func (h Host) CgroupName(id spool.JobID) string { return confine.Name(h.Spool.Host(), id.String()) }

// Confined reports whether the process is under the job's device rules.
func (h Host) Confined(id spool.JobID, pid int) bool {
	obeys := func(g confine.Group) bool { return g.Obeys(h.CgroupName(id)) }
	return slices.ContainsFunc(confine.ReadMounts().Of(pid), obeys)
}

// Cgroups returns the cgroups that have been created for the job.
func (h Host) Cgroups(id spool.JobID) []confine.Group { return h.notedCgroups(id).Groups }

// notedCgroups reads the job's note, or searches for its cgroups if the note is damaged.
func (h Host) notedCgroups(id spool.JobID) jobCgroups {
	noted, found, err := file.ReadState[jobCgroups](h.jobFile(cgroupsDir, id))
	hasNoNote := err == nil && !found
	if hasNoNote || noted.Groups != nil {
		return noted
	}
	h.Logf("%s is damaged, so the job's cgroups are searched for", h.jobFile(cgroupsDir, id))
	return h.foundCgroups(id, h.searchCgroups()[id.String()])
}

func (h Host) searchCgroups() map[string][]confine.Group {
	return confine.Search(h.Spool.Host(), string(h.Spool))
}

// foundCgroups rebuilds a note from the cgroups that a search found. Whether the job has GPUs
// comes from its grant or, once that is gone, from a mark on the cgroups.
func (h Host) foundCgroups(id spool.JobID, groups []confine.Group) jobCgroups {
	g, granted, _ := grant.Of(h.Spool, id)
	if granted {
		return jobCgroups{groups, len(g.Units) > 0}
	}
	return jobCgroups{groups, !slices.ContainsFunc(groups, confine.Group.IsSpared)}
}

// RestoreCgroupNotes writes the notes that have been removed for cgroups that still exist.
// The caller holds the lock.
func (h Host) RestoreCgroupNotes() {
	for job, groups := range h.searchCgroups() {
		if id, ok := spool.ParseJobID(job); ok && !h.HasCgroupNote(id) {
			_ = file.WriteState(h.jobFile(cgroupsDir, id), h.foundCgroups(id, groups))
		}
		if user, isLogin := strings.CutSuffix(job, loginSuffix); isLogin && !mayExist(h.loginsFile(user)) {
			var noted logins
			noted.add(groups...)
			_ = h.saveLogins(user, noted)
		}
	}
}

// HasCgroupNote reports whether the job's cgroups are noted.
func (h Host) HasCgroupNote(id spool.JobID) bool { return mayExist(h.jobFile(cgroupsDir, id)) }

// Confinement is how a process is to be confined.
type Confinement struct {
	PID int
	// Scope is the systemd scope that Grid Engine will move the process's children to, if any.
	Scope confine.Scope
	// Required, as in "confine: required", refuses a cgroup that systemd is known to move processes out of.
	Required bool
}

// Confine keeps the process, and what it starts from now on, to the GPUs of the grant.
// The caller holds the lock.
func (h Host) Confine(g grant.Grant, how Confinement) error {
	if h.Confined(g.JobID, how.PID) {
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("the hook does not run as root")
	}
	parents, err := confine.Parents(how.PID)
	for _, parent := range parents {
		failure := h.confineIn(parent, g, how)
		if failure == nil {
			return nil
		}
		if err != nil {
			failure = fmt.Errorf("%w; and %w", err, failure)
		}
		err = failure
	}
	return err
}

// TryConfinement makes and removes a cgroup where the jobs of the process would get theirs, and
// returns the one that it was in. It passes over a parent that check, unless nil, finds fault with.
func (h Host) TryConfinement(pid int, check func(parent confine.Group, pid int) error) (confine.Group, error) {
	parents, err := confine.Parents(pid)
	for _, parent := range parents {
		trial := parent.Child(confine.Name(h.Spool.Host(), fmt.Sprint("trial", os.Getpid())))
		failure := errors.Join(trial.Restrict(nil), trial.Remove(false, time.Second))
		if failure == nil && check != nil {
			failure = check(parent, pid)
		}
		if failure == nil {
			return parent, nil
		}
		err = errors.Join(err, failure)
	}
	return "", err
}

func (h Host) confineIn(parent confine.Group, g grant.Grant, how Confinement) error {
	group := parent.Child(h.CgroupName(g.JobID))
	marker, err := parent.Marker(how.Scope, h.CgroupName(g.JobID))
	if err != nil {
		return err
	}
	if how.Required {
		if err := parent.CheckSafeFromSystemd(how.PID); err != nil {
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
		marker.Claim(string(h.Spool))
	}
	_ = os.Mkdir(string(group), 0o755) // Restrict reports a failure
	group.Claim(string(h.Spool))
	if err := group.Restrict(g.DeviceNodes()); err != nil {
		return err
	}
	if len(g.Units) == 0 {
		group.Spare()
	}
	return group.Add(how.PID)
}

// noteCgroups adds to the job's note. It drops cgroups that are gone, or the note would grow
// with every task that has a scope.
func (h Host) noteCgroups(g grant.Grant, more ...confine.Group) error {
	groups := slices.DeleteFunc(h.Cgroups(g.JobID), func(group confine.Group) bool { return !group.Exists() })
	for _, group := range more {
		if group != "" && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return file.WriteState(h.jobFile(cgroupsDir, g.JobID), jobCgroups{groups, len(g.Units) > 0})
}

// ErrLeftovers says that a job's cgroup cannot be removed because it still has processes.
var ErrLeftovers = errors.New("processes of the job are still running")

// Unconfine removes the job's cgroups, if it has any, and waits up to timeout for killed
// processes to exit. The cgroups of the job's shepherd reveal any whose note is lost.
func (h Host) Unconfine(id spool.JobID, shepherd int, timeout time.Duration) error {
	noted := h.notedCgroups(id)
	if noted.Groups == nil && h.hasUnnotedCgroup(id, shepherd) {
		noted = h.foundCgroups(id, h.searchCgroups()[id.String()])
	}
	return h.removeCgroups(id, noted, timeout)
}

func (h Host) removeCgroups(id spool.JobID, noted jobCgroups, timeout time.Duration) error {
	var failures []error
	for _, group := range noted.Groups {
		failures = append(failures, group.Remove(noted.HasGPUs, timeout))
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
