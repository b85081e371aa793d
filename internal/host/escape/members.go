package escape

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/proc"
)

// maxDepth ends a walk up the process table, which is read bit by bit and so could hold a loop.
const maxDepth = 1000

// task is a job or a parallel task that has got past its prolog.
type task struct {
	spool.Task
	// first is the process that the shepherd started, and group the one that Grid Engine
	// gives all of the task's processes.
	first   proc.Process
	group   string
	started uint64
}

// member is a process of a task.
type member struct {
	proc.Process
	task *task
	// detached says that it is no longer below the task's first process.
	detached bool
}

func runningTasks(dir spool.Dir, jobs []spool.JobID, table map[int]proc.Process) (tasks []*task) {
	for _, id := range jobs {
		for _, t := range dir.Tasks(id) {
			if first, alive := table[t.FirstProcess()]; alive && first.Parent == t.Shepherd() {
				tasks = append(tasks, &task{t, first, t.Group(), first.Started()})
			}
		}
	}
	return tasks
}

// membersOf returns each job's processes, by ascending id.
func membersOf(tasks []*task, table map[int]proc.Process) map[spool.JobID][]member {
	byFirst := map[int]*task{}
	for _, t := range tasks {
		byFirst[t.first.PID] = t
	}
	members := map[spool.JobID][]member{}
	for _, pid := range slices.Sorted(maps.Keys(table)) {
		m, ancestor := member{Process: table[pid]}, table[pid]
		for depth := 0; depth < maxDepth && ancestor.PID != 0 && byFirst[ancestor.PID] == nil && !ancestor.IsShepherd(); depth++ {
			ancestor = table[ancestor.Parent]
		}
		if m.task = byFirst[ancestor.PID]; m.task == nil && !ancestor.IsShepherd() {
			m.task, m.detached = detachedFrom(m.Process, tasks, table), true
		}
		if m.task != nil {
			members[m.task.Job] = append(members[m.task.Job], m)
		}
	}
	return members
}

// detachedFrom finds the task by its group or, since Open Cluster Scheduler gives none under
// systemd, by its environment. Only the same user's processes count, so that nobody can
// bring another's job under suspicion.
func detachedFrom(p proc.Process, tasks []*task, table map[int]proc.Process) *task {
	started := sync.OnceValue(p.Started)
	spoolDir := sync.OnceValue(func() string { return p.Variable("SGE_JOB_SPOOL_DIR") })
	for _, t := range tasks {
		if p.RealUID != t.first.RealUID || started() < t.started {
			continue
		}
		ofThisJob := strings.HasPrefix(spoolDir()+"/", t.Spool.JobDir(t.Job)+"/")
		if spoolDir() == t.Dir || slices.Contains(p.Groups, t.group) && (ofThisJob || spoolDir() == "" && !t.groupIsOlder(p, table)) {
			return t
		}
	}
	return nil
}

// groupIsOlder reports whether the process has the task's group from one that was there
// before the task. Grid Engine uses its groups again, and an earlier job may have left a daemon.
func (t *task) groupIsOlder(p proc.Process, table map[int]proc.Process) bool {
	for depth := 0; depth < maxDepth && slices.Contains(p.Groups, t.group); depth++ {
		if p.Started() < t.started {
			return true
		}
		p = table[p.Parent]
	}
	return false
}
