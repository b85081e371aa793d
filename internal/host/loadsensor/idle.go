package loadsensor

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/sys/wait"
)

// idleWatch carries out what tend has decided for jobs whose cards are idle. Only the head node sees all of a
// job's hosts and who waits, and only the job's master host can write to its output and knows what it does just now.
type idleWatch struct {
	wait.Background
	// notified are the jobs that are to be ended, whatever they do. It belongs to the background work.
	notified []spool.JobID
	// hasLooked says that the jobs have been searched for those, as after a restart.
	hasLooked bool
}

func (k *keeper) watchIdle(activity state.Activity) {
	w := &k.idle
	if !k.underExecd || activity.Units == nil || w.Running() {
		return
	}
	isIdle := map[spool.JobID]bool{}
	for _, use := range activity.Units {
		wasIdle, isKnown := isIdle[use.JobID]
		isIdle[use.JobID] = use.Idle && (wasIdle || !isKnown)
	}
	var jobs []spool.JobID
	for job, idle := range isIdle {
		if idle || !w.hasLooked || slices.Contains(w.notified, job) {
			jobs = append(jobs, job)
		}
	}
	if w.hasLooked = true; jobs == nil {
		return
	}
	w.Start(0, func() { // the common directory and a job's output may be on file servers that hang
		decided, _ := tended.In(k.host.Env.CommonDir()).IdleJobs().Load() // tend tells of a damaged one
		w.notified = nil
		for _, job := range jobs {
			if k.host.Spool.IsMasterOf(job) && k.handleIdle(job, decided[job.String()], isIdle[job], activity.At) {
				w.notified = append(w.notified, job)
			}
		}
	})
}

// handleIdle takes whether the job was idle here at that time, and reports whether it has been notified of its end.
func (k *keeper) handleIdle(job spool.JobID, decided tended.IdleJob, isIdle bool, at time.Time) (isNotified bool) {
	task, incidents := k.host.Spool.Tasks(job)[0], k.host.Incidents(job)
	first, isAlive := task.LiveFirstProcess()
	if !isAlive {
		return false
	} else if !incidents.EndsAt.IsZero() {
		if time.Now().After(incidents.EndsAt) {
			_ = task.Kill() // it has ended if that fails
			_ = syscall.Kill(first.PID, syscall.SIGKILL)
		}
		return true
	}
	// A job that has been requeued since is another run.
	if !isIdle || decided.Warning == "" || !decided.IsOf(task.Began()) {
		return false
	}
	if incidents.IdleWarning != decided.Warning {
		err := k.tellJob(job, decided.Warning)
		k.editIncidents(job, func(i *state.Incidents) { i.IdleWarning, i.ToldIdle = decided.Warning, err == nil })
		return false
	}
	if !(lastLook{decided, incidents, first, at}).allowsEnd(time.Now()) {
		return false
	}
	end := decided.End
	k.editIncidents(job, func(i *state.Incidents) { i.EndedIdle, i.EndsAt = end.Reason, time.Now().Add(end.Notice) })
	if k.host.Incidents(job).EndedIdle == "" {
		return false // the next report tries again, so that no job is ended without a word
	}
	k.host.Logf("job %s is ended, since %s", job, end.Reason)
	_ = k.tellJob(job, fmt.Sprintf("it is ended, since %s. It gets the notify signal now, and is killed after %v.",
		end.Reason, end.Notice))
	if err := task.Notify(); err != nil {
		k.host.Logf("job %s cannot be notified: %v", job, err)
	}
	return true
}

// lastLook is what the master host knows of a job that it has seen idle at a time.
type lastLook struct {
	decided   tended.IdleJob
	incidents state.Incidents
	first     proc.Process
	idleAt    time.Time
}

func (l lastLook) allowsEnd(now time.Time) bool {
	const justNow = 5 * time.Second
	isOrdered := l.decided.End != nil && !now.After(l.decided.End.Until)
	wasWarned := l.decided.Mailed || l.incidents.ToldIdle
	return isOrdered && wasWarned && now.Sub(l.idleAt) <= justNow && !l.first.IsStopped
}

// tellJob writes to the job's error file, or else to its owner's terminal.
func (k *keeper) tellJob(job spool.JobID, words string) error {
	line := fmt.Sprintf("gpusensor: job %s on %s: %s\n", job, k.host.Name(), words)
	err, inTime := wait.For(time.Second, func() error {
		first := k.firstProcesses(job)
		if first == nil {
			return errors.New("it has no process here")
		}
		if g, _, _ := grant.Of(k.host.Spool, job); g.Stderr.Path != "" && g.Stderr.UID == first[0].RealUID {
			return g.Stderr.Append(line)
		}
		return first[0].WriteToTerminal(line)
	})
	if !inTime {
		err = errors.New("it does not answer")
	}
	if err != nil {
		k.host.Logf("the error output of job %s cannot be written to: %v", job, err)
	}
	return err
}
