package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/sys/proc"
)

// Task is what one shepherd runs: a job, or a task of a parallel job.
type Task struct {
	Spool Dir
	Job   JobID
	// Dir is the job's directory or, for a parallel task, one inside it.
	Dir string
}

// TaskAt returns the task whose directory is dir.
func TaskAt(dir string) (Task, bool) {
	for _, jobDir := range []string{dir, filepath.Dir(dir)} {
		if id, ok := ParseJobID(filepath.Base(jobDir)); ok && filepath.Base(filepath.Dir(jobDir)) == activeJobs {
			return Task{Dir(filepath.Dir(filepath.Dir(jobDir))), id, dir}, true
		}
	}
	return Task{}, false
}

// TaskOf finds a process's task by the shepherd above it or, if it has detached itself, by
// the group that Grid Engine gives all of a task's processes.
func (d Dir) TaskOf(p proc.Process) (Task, bool) {
	if d == "" {
		return Task{}, false
	}
	if shepherd, ok := p.Shepherd(); ok {
		return d.find(func(t Task) bool { return t.Shepherd() == shepherd })
	}
	return d.find(func(t Task) bool { return slices.Contains(p.Groups, t.Group()) })
}

func (d Dir) find(matches func(Task) bool) (Task, bool) {
	ids, _ := d.Jobs()
	for _, id := range ids {
		for _, task := range d.Tasks(id) {
			if matches(task) && d.Runs(id) {
				return task, true
			}
		}
	}
	return Task{}, false
}

// Tasks returns the job itself, then its parallel tasks on this host.
func (d Dir) Tasks(id JobID) []Task {
	tasks := []Task{{d, id, d.JobDir(id)}}
	entries, _ := os.ReadDir(d.JobDir(id))
	for _, entry := range entries {
		if entry.IsDir() {
			tasks = append(tasks, Task{d, id, filepath.Join(d.JobDir(id), entry.Name())})
		}
	}
	return tasks
}

// Shepherd returns the process id of the task's shepherd, or 0.
func (t Task) Shepherd() int { return shepherdOf(t.Dir) }

// FirstProcess returns the id of the process that the shepherd started after the prolog, or 0.
func (t Task) FirstProcess() int { return pidIn(filepath.Join(t.Dir, "job_pid")) }

// Group returns the id of the group that all of the task's processes have, or "".
func (t Task) Group() string {
	if ids := t.Setting("add_grp_id"); len(ids) > 0 && ids[0] != "0" { // the first is Grid Engine's own
		return ids[0]
	}
	return ""
}

const wrappedFile = "gpusensor.wrapped"

// MarkWrapped records that the task wrapper has started the task's shepherd.
func (t Task) MarkWrapped() { _ = os.WriteFile(filepath.Join(t.Dir, wrappedFile), nil, 0o644) }

// Wrapped reports whether MarkWrapped was called.
func (t Task) Wrapped() bool {
	_, err := os.Stat(filepath.Join(t.Dir, wrappedFile))
	return err == nil
}

// Parallel reports whether this is a task of a parallel job and not the job itself.
func (t Task) Parallel() bool { return t.Dir != t.Spool.JobDir(t.Job) }

// Place returns the job's slots on this host, and whether this is its master host.
func (t Task) Place() (slots int, master bool, err error) {
	hostfile, err := os.ReadFile(t.hostfile())
	if err == nil {
		return slotsOnMaster(string(hostfile)), true, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, false, err
	}
	if !t.Parallel() {
		return 1, true, nil
	}
	if slots = t.hostSlots(); slots == 0 {
		return 0, false, fmt.Errorf("%s/config has neither host_slots nor pe_slots", t.Dir)
	}
	return slots, false, nil
}

// OtherHosts returns the spool directories of a parallel job's other hosts, assuming that
// they are beside this host's. It returns none except on the job's master host.
func (t Task) OtherHosts() (dirs []Dir) {
	hostfile, _ := os.ReadFile(t.hostfile())
	for line := range strings.Lines(string(hostfile)) {
		shortName := line[:strings.IndexAny(line+" ", ". \n")]
		dir := Dir(filepath.Join(filepath.Dir(string(t.Spool)), shortName))
		if !strings.EqualFold(shortName, t.Spool.Host()) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// hostfile returns the path of the list of a parallel job's hosts. Only the master host has it.
func (t Task) hostfile() string { return filepath.Join(t.Spool.JobDir(t.Job), "pe_hostfile") }

// slotsOnMaster sums the lines of the first host, which has one for each of its queues.
func slotsOnMaster(hostfile string) (slots int) {
	master := ""
	for line := range strings.Lines(hostfile) {
		if fields := strings.Fields(line); len(fields) > 1 && (master == "" || master == fields[0]) {
			n, _ := strconv.Atoi(fields[1])
			master, slots = fields[0], slots+n
		}
	}
	return max(slots, 1)
}

// Fail leaves the reason where execd looks for it when a shepherd exits with StatusFailed.
func (t Task) Fail(reason string) {
	_ = os.WriteFile(filepath.Join(t.Dir, "error"), []byte(reason+"\n"), 0o644)
}

// StatusFailed is the exit status of a shepherd that puts its job in error, and not its queue.
const StatusFailed = 30
