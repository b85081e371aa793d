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
	"time"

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

// IsMasterOf reports whether the job itself runs on this host. On a parallel job's other hosts its
// directory holds only those of its tasks.
func (d Dir) IsMasterOf(id JobID) bool { return Task{Dir: d.JobDir(id)}.has("config") }

// HasTask reports whether a parallel task of the job runs on this host.
func (d Dir) HasTask(id JobID) bool { return len(d.Tasks(id)) > 1 }

// Shepherd returns the process id of the task's shepherd, or 0.
func (t Task) Shepherd() int { return shepherdOf(t.Dir) }

// FirstProcess returns the id of the process that the shepherd started after the prolog, or 0.
func (t Task) FirstProcess() int { return pidIn(filepath.Join(t.Dir, "job_pid")) }

// Began returns when that was started; the present if that is not known.
func (t Task) Began() time.Time {
	if info, err := os.Stat(filepath.Join(t.Dir, "job_pid")); err == nil {
		return info.ModTime()
	}
	return time.Now()
}

// Group returns the id of the group that all of the task's processes have, or "".
func (t Task) Group() string {
	if ids := t.Setting("add_grp_id"); len(ids) > 0 && ids[0] != "0" { // the first is Grid Engine's own
		return ids[0]
	}
	return ""
}

// The marks that the task wrapper leaves in a task's directory.
const (
	wrappedFile = "gpusensor.wrapped"
	coveredFile = "gpusensor.covered"
)

// MarkWrapped records that the task wrapper has started the task's shepherd, and whether it covers all queues.
func (t Task) MarkWrapped(coversQueues bool) {
	_ = os.WriteFile(filepath.Join(t.Dir, wrappedFile), nil, 0o644)
	if coversQueues {
		_ = os.WriteFile(filepath.Join(t.Dir, coveredFile), nil, 0o644)
	}
}

// Wrapped reports whether MarkWrapped was called.
func (t Task) Wrapped() bool { return t.has(wrappedFile) }

// Covered reports whether MarkWrapped was called by a wrapper that covers all queues.
func (t Task) Covered() bool { return t.has(coveredFile) }

func (t Task) has(name string) bool {
	_, err := os.Stat(filepath.Join(t.Dir, name))
	return err == nil
}

// Parallel reports whether this is a task of a parallel job and not the job itself.
func (t Task) Parallel() bool { return t.Dir != t.Spool.JobDir(t.Job) }

// Place returns the job's part on this host.
func (t Task) Place() (site.Place, error) {
	hostfile, err := os.ReadFile(t.hostfile())
	if err == nil {
		master := append(HostsIn(string(hostfile)), Host{})[0].Place
		master.Master, master.Slots = true, max(master.Slots, 1)
		return master, nil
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
	return "", hint.With(ErrForged, forgedRemedy)
}

// HostName returns Grid Engine's name for the task's host, or "".
func (t Task) HostName() string {
	name, _ := t.onlySetting("host")
	return name
}

// Host is one of a parallel job's hosts, by its name without the domain.
type Host struct {
	Name string
	site.Place
	// FullName is as Grid Engine has it.
	FullName string
}

// OtherHosts returns those of a parallel job. It returns none except on the job's master host.
func (t Task) OtherHosts() []Host {
	hostfile, _ := os.ReadFile(t.hostfile())
	if hosts := HostsIn(string(hostfile)); len(hosts) > 1 {
		return hosts[1:]
	}
	return nil
}

// hostfile returns the path of the list of a parallel job's hosts. Only the master host has it.
func (t Task) hostfile() string { return filepath.Join(t.Spool.JobDir(t.Job), "pe_hostfile") }

// HostsIn sums the lines of each host, the master first. A host has a line for each of its queues:
// the host, the slots and the queue instance.
func HostsIn(hostfile string) (hosts []Host) {
	places := map[string]int{}
	for line := range strings.Lines(hostfile) {
		fields := append(strings.Fields(line), "")
		if len(fields) <= 2 {
			continue
		}
		if _, known := places[fields[0]]; !known {
			name, _, _ := strings.Cut(fields[0], ".")
			places[fields[0]] = len(hosts)
			hosts = append(hosts, Host{name, site.Place{Queues: map[string]int{}}, fields[0]})
		}
		host := &hosts[places[fields[0]]]
		slots, _ := strconv.Atoi(fields[1])
		queue, _, _ := strings.Cut(fields[2], "@")
		host.Slots += slots
		host.Queues[queue] += slots
		host.FirstQueue = cmp.Or(host.FirstQueue, queue)
	}
	return hosts
}

// Fail leaves the reason where execd looks for it when a shepherd exits with StatusFailed.
func (t Task) Fail(reason string) {
	_ = os.WriteFile(filepath.Join(t.Dir, "error"), []byte(reason+"\n"), 0o644)
}

// StatusFailed is the exit status of a shepherd that puts its job in error, and not its queue.
const StatusFailed = 30
