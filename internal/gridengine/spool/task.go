package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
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

// Place returns the job's part on this host.
func (t Task) Place() (site.Place, error) {
	hostfile, err := os.ReadFile(t.hostfile())
	if err == nil {
		return placeOnMaster(string(hostfile)), nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return site.Place{}, err
	}
	place := site.Place{Slots: 1, Master: true}
	if t.Parallel() {
		place = site.Place{Slots: t.hostSlots()}
	}
	if place.Slots == 0 {
		return site.Place{}, fmt.Errorf("%s/config has neither host_slots nor pe_slots", t.Dir)
	}
	queue, err := t.onlySetting("queue")
	place.Queues, place.FirstQueue = map[string]int{queue: place.Slots}, queue
	return place, err
}

// Owner returns the name of the job's owner.
func (t Task) Owner() (string, error) { return t.onlySetting("job_owner") }

// onlySetting fails for a setting that the job's own text gives a second value.
func (t Task) onlySetting(key string) (string, error) {
	switch values := slices.Compact(t.Setting(key)); len(values) {
	case 0:
		return "", nil
	case 1:
		return values[0], nil
	}
	return "", hint.With(ErrForged, "put text of several lines in a file or a job script, and submit the job again")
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

// placeOnMaster sums the lines of the first host, which has one for each of its queues:
// the host, the slots and the queue instance.
func placeOnMaster(hostfile string) site.Place {
	place, master := site.Place{Master: true, Queues: map[string]int{}}, ""
	for line := range strings.Lines(hostfile) {
		fields := append(strings.Fields(line), "")
		if len(fields) > 2 && (master == "" || master == fields[0]) {
			master = fields[0]
			slots, _ := strconv.Atoi(fields[1])
			queue, _, _ := strings.Cut(fields[2], "@")
			place.Slots += slots
			place.Queues[queue] += slots
			place.FirstQueue = cmp.Or(place.FirstQueue, queue)
		}
	}
	place.Slots = max(place.Slots, 1)
	return place
}

// Fail leaves the reason where execd looks for it when a shepherd exits with StatusFailed.
func (t Task) Fail(reason string) {
	_ = os.WriteFile(filepath.Join(t.Dir, "error"), []byte(reason+"\n"), 0o644)
}

// StatusFailed is the exit status of a shepherd that puts its job in error, and not its queue.
const StatusFailed = 30
