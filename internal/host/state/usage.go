package state

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
)

// A tally is the usage of a running job so far. Whoever changes one holds the lock.

// maxUnlogged bounds the records that wait in /run for a log that cannot be written.
const maxUnlogged = 5000

// BeginUsage starts to count a job's use of its GPUs.
func (h Host) BeginUsage(id spool.JobID, tally usage.Tally) error {
	return file.WriteState(h.jobFile(talliesDir, id), tally)
}

// BeginTasklessUsage is BeginUsage for a job that has no task here, unless one has started meanwhile.
// It takes the lock.
func (h Host) BeginTasklessUsage(id spool.JobID, tally usage.Tally) error {
	return h.Locked(time.Second, func() error {
		if h.isGranted(id) || h.HasTally(id) || !h.Spool.Runs(id) {
			return nil
		}
		return h.BeginUsage(id, tally)
	})
}

// EndTasklessUsage ends that for a task which no hook has seen. It takes the lock.
func (h Host) EndTasklessUsage(id spool.JobID) error {
	return h.Locked(time.Second, func() error {
		if !h.isGranted(id) {
			h.EndUsage(id, nil)
		}
		return nil
	})
}

func (h Host) isGranted(id spool.JobID) bool {
	_, granted, _ := grant.Of(h.Spool, id)
	return granted
}

// HasTally reports whether the job's use is being counted.
func (h Host) HasTally(id spool.JobID) bool { return mayExist(h.jobFile(talliesDir, id)) }

// EndUsage completes the job's record and leaves it for LogUsage. It needs no more room in
// /run than the tally has.
func (h Host) EndUsage(id spool.JobID, devices []gpu.Device) (usage.Record, bool) {
	path := h.jobFile(talliesDir, id)
	defer func() { _ = os.Remove(path) }()
	tally, found, err := file.ReadState[usage.Tally](path)
	if found {
		tally.End(devices)
		h.addIncidents(id, &tally)
	}
	switch {
	case !found || tally.Log == "":
	case tally.Record.NoTask && h.Spool.Runs(id) && tally.Record.Seconds < usage.TaskGrace.Seconds():
	case len(h.unlogged()) >= maxUnlogged:
		err = errors.New("too many wait for " + tally.Log)
	default:
		if err = file.WriteState(path, tally); err == nil {
			name := fmt.Sprint(time.Now().UnixNano(), ".", id)
			err = os.Rename(path, filepath.Join(h.path(unloggedDir), name))
		}
	}
	if err != nil {
		h.Logf("the usage record of job %s is lost: %v", id, err)
	}
	return tally.Record, found
}

// OverdueUsage counts the records that have waited for their log for over a minute.
func (h Host) OverdueUsage() (count int) {
	for _, path := range h.unlogged() {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
			count++
		}
	}
	return count
}

func (h Host) unlogged() []string {
	paths, _ := filepath.Glob(h.path(unloggedDir) + "/[0-9]*")
	return paths
}

// HasUsage reports whether SettleUsage, SampleUsage or LogUsage has anything to do.
func (h Host) HasUsage() bool {
	return hasEntries(h.path(talliesDir)) || hasEntries(h.path(unloggedDir))
}

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// SettleUsage ends the tallies of jobs that had no epilog here.
func (h Host) SettleUsage(devices []gpu.Device) {
	for _, id := range h.ended(talliesDir) {
		h.EndUsage(id, devices)
	}
}

// Tallied returns the jobs whose use is being counted.
func (h Host) Tallied() []spool.JobID {
	ids, _ := spool.JobsIn(h.path(talliesDir))
	return ids
}

// SampleUsage is [usage.Tally.Sample] for a job that has a tally.
func (h Host) SampleUsage(id spool.JobID, devices []gpu.Device, periods map[string]usage.Period) {
	tally, found, _ := file.ReadState[usage.Tally](h.jobFile(talliesDir, id))
	if !found {
		return
	}
	tally.Sample(devices, periods)
	h.addIncidents(id, &tally)
	_ = h.BeginUsage(id, tally) // a lost sample does no harm
	if slow := tally.Record.Slowdowns(); slow != nil && h.Spool.Runs(id) {
		incidents := h.Incidents(id)
		incidents.Slow = slow
		h.SaveIncidents(id, incidents)
	}
}

// addIncidents copies what happened to the job's cards. The tally keeps what it has if the job's directory is gone.
func (h Host) addIncidents(id spool.JobID, tally *usage.Tally) {
	incidents, r := h.Incidents(id), &tally.Record
	if len(incidents.Cards) > 0 {
		r.Incidents = incidents.Cards
	}
	for i, g := range r.GPUs {
		r.GPUs[i].Failed = g.Failed || slices.Contains(incidents.Failed, g.Index)
	}
	r.EndedIdle = cmp.Or(incidents.EndedIdle, r.EndedIdle)
}

// UsageStamp changes when a record is completed, and again when it is logged.
func (h Host) UsageStamp() file.Stamp { return file.StampOf(h.path(unloggedDir)) }

// PendingUsage returns the records that are not yet in their log: those of running jobs so far,
// and those that wait. It looks in the order in which a record moves, so it needs no lock.
func (h Host) PendingUsage() (pending []usage.Tally) {
	for _, id := range h.Tallied() {
		if tally, found, _ := file.ReadState[usage.Tally](h.jobFile(talliesDir, id)); found && tally.Log != "" {
			tally.Record = tally.SoFar()
			pending = append(pending, tally)
		}
	}
	for _, path := range h.unlogged() {
		if tally, found, _ := file.ReadState[usage.Tally](path); found {
			pending = append(pending, tally)
		}
	}
	return pending
}

// LogUsage moves completed records to their log. It has a lock of its own, so that a log
// which hangs holds up no job. A record that it cannot write, as on a full disk or without
// root, waits for the next call; the error says why.
func (h Host) LogUsage() (failure error) {
	_ = locked(h.path(logLockFile), time.Second, func() error {
		for _, path := range h.unlogged() {
			tally, found, err := file.ReadState[usage.Tally](path)
			if err != nil {
				h.Logf("a usage record is lost: %v", err)
			} else if found {
				if err := tally.Record.Append(tally.Log); err != nil {
					failure = err
					continue
				}
			}
			_ = os.Remove(path)
		}
		return nil
	})
	return failure
}
