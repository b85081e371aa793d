package accounting

import (
	"slices"
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/list"
)

// taskless finds the time for which parallel jobs held cards on a host before they started a task
// there, where that host has no record of it, as for a job that ended between two load reports.
// The job's master host has its bookings.
type taskless struct {
	Masters []usage.Record `json:"masters,omitempty"`
	// Runs are those of parallel jobs on any host, by taskOf.
	Runs map[int64][]hostRun `json:"runs,omitempty"`
}

type hostRun struct {
	Host string `json:"host"`
	Period
}

func taskOf(r *usage.Record) int64 { return int64(r.Job)<<31 | int64(r.Task) }

func (u *taskless) note(r *usage.Record) {
	if r.Elsewhere != nil {
		u.Masters = append(u.Masters, usage.Record{
			Version: r.Version, Job: r.Job, Task: r.Task, User: r.User, Labels: r.Labels,
			Start: r.Start, Seconds: r.Seconds, Running: r.Running, Elsewhere: r.Elsewhere,
		})
	} else if r.Parallel {
		u.addRuns(taskOf(r), hostRun{shortName(r.Host), Period{r.Start, r.End()}})
	}
}

func (u *taskless) addRuns(task int64, runs ...hostRun) {
	if u.Runs == nil {
		u.Runs = map[int64][]hostRun{}
	}
	u.Runs[task] = append(u.Runs[task], runs...)
}

// add takes in what another has noted.
func (u *taskless) add(other taskless) {
	u.Masters = append(u.Masters, other.Masters...)
	for task, runs := range other.Runs {
		u.addRuns(task, runs...)
	}
}

// takeEnded moves the tasks to another that have not been heard of since then, nor are among the running ones.
func (u *taskless) takeEnded(since time.Time, running []usage.Record) (ended taskless) {
	isOpen := map[int64]bool{}
	for _, r := range slices.Concat(running, u.Masters) {
		isOpen[taskOf(&r)] = isOpen[taskOf(&r)] || r.Running || r.End().After(since)
	}
	for task, runs := range u.Runs {
		endsLater := func(run hostRun) bool { return run.Until.After(since) }
		isOpen[task] = isOpen[task] || slices.ContainsFunc(runs, endsLater)
		if !isOpen[task] {
			ended.addRuns(task, runs...)
			delete(u.Runs, task)
		}
	}
	hasEnded := func(r usage.Record) bool { return !isOpen[taskOf(&r)] }
	ended.Masters = list.Where(u.Masters, hasEnded)
	u.Masters = slices.DeleteFunc(u.Masters, hasEnded)
	return ended
}

// records returns one for each such time, once all hosts' records have been noted.
func (u *taskless) records() (records []usage.Record) {
	for _, master := range u.Masters {
		for _, booking := range master.Elsewhere {
			r, hasTask := master, false
			r.Host, r.Hosts, r.Elsewhere, r.NoTask = booking.Host, 0, nil, true
			host := shortName(r.Host)
			for _, run := range u.Runs[taskOf(&r)] {
				// The hosts' clocks differ, and so do the ages of a running job's figures.
				isEarlier := run.Until.Before(master.Start.Add(-usage.TaskGrace))
				isLater := !master.Running && run.Since.After(master.End().Add(usage.TaskGrace))
				if run.Host == host && !isEarlier && !isLater {
					r.Seconds, r.Running, hasTask = min(r.Seconds, run.Since.Sub(r.Start).Seconds()), false, true
				}
			}
			if !hasTask || r.Seconds >= usage.TaskGrace.Seconds() {
				r.GPUs = make([]usage.GPU, booking.Cards)
				records = append(records, r)
			}
		}
	}
	return records
}
