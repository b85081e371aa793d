package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/spool"
	"gpusensor/internal/statefile"
	"gpusensor/internal/syslog"
	"gpusensor/internal/usage"
)

// The functions here that change a tally are for the holder of the lock.

// maxUnlogged bounds the records that wait in memory for a log that cannot be written.
const maxUnlogged = 5000

// BeginUsage starts to count a job's use of its GPUs.
func (Node) BeginUsage(id spool.JobID, tally usage.Tally) error {
	return statefile.Write(jobFile(talliesDir, id), tally)
}

// HasTally reports whether the job's use is being counted.
func (Node) HasTally(id spool.JobID) bool { return exists(jobFile(talliesDir, id)) }

// EndUsage completes the job's record and leaves it for LogUsage. It needs no more room in
// /run than the tally has.
func (n Node) EndUsage(id spool.JobID, devices []gpu.Device) (usage.Record, bool) {
	path := jobFile(talliesDir, id)
	defer func() { _ = os.Remove(path) }()
	tally, found, err := statefile.Read[usage.Tally](path)
	if found {
		tally.End(devices)
	}
	switch {
	case !found || tally.Log == "":
	case len(unlogged()) >= maxUnlogged:
		err = errors.New("too many wait for " + tally.Log)
	default:
		if err = statefile.Write(path, tally); err == nil {
			err = os.Rename(path, filepath.Join(unloggedDir, fmt.Sprint(time.Now().UnixNano(), ".", id)))
		}
	}
	if err != nil {
		syslog.Printf("the usage record of job %s is lost: %v", id, err)
	}
	return tally.Record, found
}

// OverdueUsage counts the records that have waited for their log for over a minute.
func (Node) OverdueUsage() (count int) {
	for _, path := range unlogged() {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
			count++
		}
	}
	return count
}

func unlogged() []string {
	paths, _ := filepath.Glob(unloggedDir + "/[0-9]*")
	return paths
}

// HasUsage reports whether SettleUsage, SampleUsage or LogUsage has anything to do.
func (Node) HasUsage() bool { return hasEntries(talliesDir) || hasEntries(unloggedDir) }

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// SettleUsage ends the tallies of jobs that had no epilog here.
func (n Node) SettleUsage(devices []gpu.Device) {
	for _, id := range n.ended(talliesDir) {
		n.EndUsage(id, devices)
	}
}

// SampleUsage adds a reading to the tallies of the running jobs.
func (n Node) SampleUsage(devices []gpu.Device) {
	ids, _ := spool.JobsIn(talliesDir)
	for _, id := range ids {
		if tally, found, _ := statefile.Read[usage.Tally](jobFile(talliesDir, id)); found {
			tally.Sample(devices)
			_ = n.BeginUsage(id, tally) // a sample less does no harm
		}
	}
}

// LogUsage moves completed records to their log. It has a lock of its own, so that a log
// which hangs holds up no job. What it cannot write, for a full disk or for want of root,
// waits for the next call; the error says why.
func (Node) LogUsage() (failure error) {
	_ = locked(logLockFile, time.Second, func() error {
		for _, path := range unlogged() {
			tally, found, err := statefile.Read[usage.Tally](path)
			if err != nil {
				syslog.Printf("a usage record is lost: %v", err)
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
