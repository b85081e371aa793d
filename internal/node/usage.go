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

// Tally returns the job's tally, if it has one.
func (Node) Tally(id spool.JobID) (usage.Tally, bool) {
	tally, found, _ := statefile.Read[usage.Tally](jobFile(talliesDir, id))
	return tally, found
}

// EndUsage completes the job's record and leaves it for LogUsage.
func (n Node) EndUsage(id spool.JobID, devices []gpu.Device) (usage.Record, bool) {
	tally, found := n.Tally(id)
	if _ = os.Remove(jobFile(talliesDir, id)); !found {
		return usage.Record{}, false
	}
	if tally.End(devices); tally.Log == "" {
		return tally.Record, true
	}
	err := errors.New("too many wait for " + tally.Log)
	if len(unlogged()) < maxUnlogged {
		err = statefile.Write(filepath.Join(unloggedDir, fmt.Sprint(time.Now().UnixNano(), ".", id)), tally)
	}
	if err != nil {
		syslog.Printf("the usage record of job %s is lost: %v", id, err)
	}
	return tally.Record, true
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
		if tally, found := n.Tally(id); found {
			tally.Sample(devices)
			_ = n.BeginUsage(id, tally) // a sample less does no harm
		}
	}
}

// LogUsage moves completed records to their log. It has a lock of its own, so that a log
// which hangs holds up no job. What it cannot write, for a full disk or for want of root,
// waits for the next call.
func (Node) LogUsage() {
	_ = locked(logLockFile, time.Second, func() error {
		for _, path := range unlogged() {
			if tally, found, _ := statefile.Read[usage.Tally](path); !found || tally.Record.Append(tally.Log) == nil {
				_ = os.Remove(path)
			}
		}
		return nil
	})
}
