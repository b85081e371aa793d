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

	"gpusensor/internal/proc"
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
	} else if shepherd, ok := p.Shepherd(); ok {
		return d.find(func(t Task) bool { return shepherdOf(t.Dir) == shepherd })
	}
	return d.find(func(t Task) bool {
		ids := t.Setting("add_grp_id") // the first is Grid Engine's own
		return len(ids) > 0 && ids[0] != "0" && slices.Contains(p.Groups, ids[0])
	})
}

func (d Dir) find(matches func(Task) bool) (Task, bool) {
	ids, _ := d.Jobs()
	for _, id := range ids {
		dirs := []string{d.JobDir(id)}
		entries, _ := os.ReadDir(dirs[0])
		for _, entry := range entries {
			if entry.IsDir() {
				dirs = append(dirs, filepath.Join(dirs[0], entry.Name()))
			}
		}
		for _, dir := range dirs {
			if task := (Task{d, id, dir}); matches(task) && d.Runs(id) {
				return task, true
			}
		}
	}
	return Task{}, false
}

// Parallel reports whether this is a task of a parallel job and not the job itself.
func (t Task) Parallel() bool { return t.Dir != t.Spool.JobDir(t.Job) }

// Setting returns every value that the task's config file has for key. The file holds the
// submitter's arguments and paths unescaped, so all but one of them may be forged.
func (t Task) Setting(key string) []string {
	content, _ := os.ReadFile(filepath.Join(t.Dir, "config"))
	var values []string
	for line := range strings.SplitSeq(string(content), "\n") {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// Place returns the job's slots on this host, and whether this is its master host.
func (t Task) Place() (slots int, master bool, err error) {
	hostfile, err := os.ReadFile(filepath.Join(t.Spool.JobDir(t.Job), "pe_hostfile"))
	if err == nil {
		return mastersSlots(string(hostfile)), true, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, false, err
	}
	if !t.Parallel() {
		return 1, true, nil
	}
	// Taking the least means that a forged line gains nothing.
	var claimed []int
	for _, value := range t.Setting("host_slots") {
		if n, err := strconv.Atoi(value); err == nil && n > 0 {
			claimed = append(claimed, n)
		}
	}
	if claimed == nil {
		return 0, false, fmt.Errorf("%s/config has no host_slots", t.Dir)
	}
	return slices.Min(claimed), false, nil
}

// mastersSlots sums the lines of the first host, which has one for each of its queues.
func mastersSlots(hostfile string) (slots int) {
	master := ""
	for line := range strings.Lines(hostfile) {
		if fields := strings.Fields(line); len(fields) > 1 && (master == "" || master == fields[0]) {
			n, _ := strconv.Atoi(fields[1])
			master, slots = fields[0], slots+n
		}
	}
	return max(slots, 1)
}

// Export adds NAME=value lines to the task's environment, where the last of a name wins.
func (t Task) Export(variables []string) error {
	return t.Spool.AsOwner(func() error {
		file, err := os.OpenFile(filepath.Join(t.Dir, "environment"), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteString(strings.Join(variables, "\n") + "\n")
		return errors.Join(err, file.Close())
	})
}
