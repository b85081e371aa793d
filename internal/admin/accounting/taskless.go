package accounting

import (
	"strings"

	"gpusensor/internal/host/usage"
)

// taskless finds the time for which parallel jobs held cards on a host before they started a task
// there, where that host has no record of it, as for a job that ended between two load reports.
// The job's master host has its bookings.
type taskless struct {
	masters []usage.Record
	runs    map[taskOnHost][]Period
}

type taskOnHost struct {
	job, task int
	host      string
}

// note copies what it keeps of the record.
func (u *taskless) note(r *usage.Record) {
	if r.Elsewhere != nil {
		labels := r.Labels
		labels.Project, labels.Queue = strings.Clone(r.Project), strings.Clone(r.Queue)
		labels.Name, labels.Department = strings.Clone(r.Name), strings.Clone(r.Department)
		u.masters = append(u.masters, usage.Record{
			Version: r.Version, Job: r.Job, Task: r.Task, User: strings.Clone(r.User), Labels: labels,
			Start: r.Start, Seconds: r.Seconds, Running: r.Running, Elsewhere: r.Elsewhere,
		})
	} else if r.Parallel {
		if u.runs == nil {
			u.runs = map[taskOnHost][]Period{}
		}
		at := taskOnHost{r.Job, r.Task, strings.Clone(shortName(r.Host))}
		u.runs[at] = append(u.runs[at], Period{r.Start, r.End()})
	}
}

// records returns one for each such time, once all hosts' records have been noted.
func (u *taskless) records() (records []usage.Record) {
	for _, master := range u.masters {
		for _, booking := range master.Elsewhere {
			r, hasTask := master, false
			r.Host, r.Hosts, r.Elsewhere, r.NoTask = booking.Host, 0, nil, true
			for _, run := range u.runs[taskOnHost{r.Job, r.Task, shortName(r.Host)}] {
				// The hosts' clocks differ, and so do the ages of a running job's figures.
				isEarlier := run.Until.Before(master.Start.Add(-usage.TaskGrace))
				isLater := !master.Running && run.Since.After(master.End().Add(usage.TaskGrace))
				if !isEarlier && !isLater {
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
