// Package escape finds the running jobs that have a process outside their device cgroup.
package escape

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

// Escape is a job that has a process outside its device cgroup.
type Escape struct {
	Job spool.JobID
	// Cause names a process that is outside, and what is likely to have moved it.
	Cause string
	// Processes are all of the job's on this host, and Outside those that have left its cgroup.
	Processes, Outside []int
}

// Find checks jobs that have been confined. It reads every process of the host, and can
// hang on one that is stuck in the kernel.
func Find(host state.Host, jobs []spool.JobID) (escapes []Escape) {
	table := proc.All()
	mounts := confine.ReadMounts()
	members := membersOf(runningTasks(host.Spool, jobs, table), table)
	for _, id := range jobs {
		found := Escape{Job: id}
		for _, m := range members[id] {
			groups := mounts.Of(m.PID)
			confined := slices.ContainsFunc(groups, func(g confine.Group) bool { return g.Obeys(host.CgroupName(id)) })
			// Grid Engine reuses group ids, so what an earlier job left behind can look like this job's.
			if !confined && m.detached && slices.ContainsFunc(groups, confine.Group.InJobCgroup) {
				continue
			}
			found.Processes = append(found.Processes, m.PID)
			// A process that exits leaves its cgroups first, and an epilog may just have removed them.
			if confined || groups == nil || !m.Lives() || !m.task.first.Lives() {
				continue
			}
			if found.Outside = append(found.Outside, m.PID); found.Cause == "" {
				found.Cause = describe(m, groups, host.Cgroups(id))
			}
		}
		if found.Cause != "" {
			escapes = append(escapes, found)
		}
	}
	return escapes
}

// describe says where a process is now, in the hierarchy of the cgroups made for its job, and why.
func describe(m member, now, made []confine.Group) string {
	group := now[0]
	for _, g := range now {
		if len(made) > 0 && g.Root() == made[len(made)-1].Root() {
			group = g
		}
	}
	path := "/" + strings.TrimPrefix(strings.TrimPrefix(string(group), string(group.Root())), "/")
	cause := causeOf(path, group.IsV1() && confine.UnderSystemd())
	if m.task.Parallel() && !m.task.Wrapped() {
		cause = "it is a parallel task, and the task wrapper is not installed (gpusensor setup)"
	}
	return fmt.Sprintf("process %d (%s) is in the cgroup %s: %s", m.PID, text.Line(m.Name), text.Cut(path, 200), cause)
}

// causeOf guesses what moved a process, from the names that each program gives its cgroups.
func causeOf(path string, v1UnderSystemd bool) string {
	has := func(part string) bool { return strings.Contains(path, part) }
	switch {
	case has("apptainer") || has("singularity"):
		return "Apptainer gives an instance a cgroup of its own"
	case has("/session-"):
		return "a login through pam_systemd, as with sshd, moved it"
	case has("/user@"):
		return "the user's systemd started it, as with systemd-run --user"
	case has("-jobs.slice/"):
		return "Grid Engine moved it to a systemd scope that was not prepared for it"
	case v1UnderSystemd && (path == "/" || strings.HasSuffix(path, ".slice") || strings.HasSuffix(path, ".service")):
		return "systemd emptied the device cgroup, as it does without Delegate=yes in execd's unit"
	}
	return "a script or another program moved it there"
}
