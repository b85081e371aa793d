package escape

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/proc"
)

// maxDepth ends a walk up the process table, which is not read atomically and so could hold a loop.
const maxDepth = 1000

// task is a job or a parallel task that has got past its prolog.
type task struct {
	spool.Task
	// first is the process that the shepherd started.
	first proc.Process
	// group is the supplementary group that Grid Engine gives all of the task's processes.
	group string
	// started is when first started, in clock ticks since boot.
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
				tasks = append(tasks, &task{Task: t, first: first, group: t.Group(), started: first.Started()})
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
		ancestor := table[pid]
		for range maxDepth {
			if ancestor.PID == 0 || byFirst[ancestor.PID] != nil || ancestor.IsShepherd() {
				break
			}
			ancestor = table[ancestor.Parent]
		}
		m := member{Process: table[pid], task: byFirst[ancestor.PID]}
		if m.task == nil && !ancestor.IsShepherd() {
			m.task = taskOfDetached(m.Process, tasks, table)
			m.detached = true
		}
		if m.task != nil {
			members[m.task.Job] = append(members[m.task.Job], m)
		}
	}
	return members
}

// taskOfDetached finds a detached process's task by its group or, since Open Cluster Scheduler
// gives none under systemd, by its environment. Only tasks of the same user count, so that
// nobody can make another user's job look as if it had escaped.
func taskOfDetached(p proc.Process, tasks []*task, table map[int]proc.Process) *task {
	started := sync.OnceValue(p.Started)
	spoolDir := sync.OnceValue(func() string { return p.Variable("SGE_JOB_SPOOL_DIR") })
	for _, t := range tasks {
		if p.RealUID != t.first.RealUID || started() < t.started {
			continue
		}
		if spoolDir() == t.Dir {
			return t
		}
		if !slices.Contains(p.Groups, t.group) {
			continue
		}
		ofThisJob := strings.HasPrefix(spoolDir()+"/", t.Spool.JobDir(t.Job)+"/")
		if ofThisJob || spoolDir() == "" && !t.groupIsOlder(p, table) {
			return t
		}
	}
	return nil
}

// groupIsOlder reports whether the process inherited the task's group from a process that
// started before the task. Grid Engine reuses its groups, and an earlier job may have left a daemon.
func (t *task) groupIsOlder(p proc.Process, table map[int]proc.Process) bool {
	for depth := 0; depth < maxDepth && slices.Contains(p.Groups, t.group); depth++ {
		if p.Started() < t.started {
			return true
		}
		p = table[p.Parent]
	}
	return false
}
