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

// A checkpoint beside the log keeps the pending records, in case /run loses them.

// recoveredFile says that /run has what the checkpoint has. It goes when /run is emptied.
const recoveredFile = "recovered"

func (h Host) checkpoint(log string) string {
	return filepath.Join(filepath.Dir(log), "pending."+h.Spool.Host()+".json")
}

// SaveUsage brings the checkpoint up to date, after taking back from it whatever /run has lost.
// The log's directory may hang.
func (h Host) SaveUsage(log string) error {
	saved, _, err := file.ReadState[[]usage.Tally](h.checkpoint(log))
	if err != nil {
		h.Logf("the saved usage of running jobs is lost: %v", err)
	}
	pending := h.PendingUsage()
	// The mark is looked for after the records, so that a loss in between is noticed.
	wasEmptied := !mayExist(h.path(recoveredFile))
	lost := map[uint64]usage.Tally{}
	for _, tally := range saved {
		lost[tally.Record.Identity()] = tally
	}
	for _, tally := range pending {
		delete(lost, tally.Record.Identity())
	}
	for identity, tally := range lost {
		if resumed, err := h.resumeTally(tally); err != nil {
			return err
		} else if resumed {
			pending = append(pending, tally)
			delete(lost, identity)
		}
	}
	if wasEmptied {
		ended, err := h.recoverEnded(lost, log)
		if err == nil {
			err = os.WriteFile(h.path(recoveredFile), nil, 0o644)
		}
		if err != nil {
			return err
		}
		pending = append(pending, ended...)
	}
	if pending == nil {
		return file.Remove(h.checkpoint(log))
	}
	if err := os.MkdirAll(filepath.Dir(log), 0o755); err != nil {
		return err
	}
	return file.WriteState(h.checkpoint(log), pending)
}

// resumeTally puts it back if its job still holds those GPUs.
func (h Host) resumeTally(tally usage.Tally) (resumed bool, err error) {
	id := spool.JobID{Number: tally.Record.Job, Task: tally.Record.Task}
	stillRuns := func() bool {
		g, granted, _ := grant.Of(h.Spool, id)
		holds := granted && len(g.Units) > 0
		if tally.Record.NoTask {
			holds = !granted
		}
		return tally.Record.Running && holds && h.Spool.Runs(id) && !h.HasTally(id)
	}
	if !stillRuns() {
		return false, nil
	}
	err = h.Locked(time.Second, func() error {
		if resumed = stillRuns(); !resumed {
			return nil
		}
		h.Logf("the usage of job %s was removed from %s, and goes on from when it was last saved", id, h.RunDir)
		tally.Record.Running = false
		return h.BeginUsage(id, tally)
	})
	return resumed, err
}

// recoverEnded leaves for LogUsage those that are not in the log, as after a reboot. Such a job
// counts until it was last sampled.
func (h Host) recoverEnded(lost map[uint64]usage.Tally, log string) (recovered []usage.Tally, err error) {
	if len(lost) == 0 {
		return nil, nil
	}
	logs, err := usage.Logs(log)
	for _, path := range slices.Backward(logs) {
		if len(lost) > 0 { // what cannot be read at worst makes a copy, which counts once
			found := func(r usage.Record) error { delete(lost, r.Identity()); return nil }
			_ = usage.ReadFile(path, found, func(error) {})
		}
	}
	for _, tally := range lost {
		r := &tally.Record
		r.CutShort, r.Running = r.CutShort || r.Running, false
		name := fmt.Sprint(r.Start.UnixNano(), ".", spool.JobID{Number: r.Job, Task: r.Task})
		err = errors.Join(err, file.WriteState(filepath.Join(h.path(unloggedDir), name), tally))
		recovered = append(recovered, tally)
	}
	return recovered, err
}

// RestartTallies begins a tally for each job that holds GPUs and has none, since /run lost that before
// it was saved. The record then lacks the job's labels.
func (h Host) RestartTallies(devices []gpu.Device, log string) error {
	lacking := func() (grants []grant.Grant) {
		live, _, _ := grant.List(h.Spool)
		return slices.DeleteFunc(live, func(g grant.Grant) bool { return len(g.Units) == 0 || h.HasTally(g.JobID) })
	}
	if len(devices) == 0 || len(lacking()) == 0 {
		return nil
	}
	return h.Locked(time.Second, func() (failure error) {
		for _, g := range lacking() {
			if slices.ContainsFunc(g.Units, func(u grant.Unit) bool { return u.Card >= len(devices) }) {
				continue
			}
			tally := usage.Begin(h.Name(), g, usage.Labels{}, devices, log)
			tally.Record.Start = cmp.Or(grant.Since(h.Spool, g.JobID), tally.Record.Start).UTC()
			h.Logf("the usage of job %s so far was removed from %s; its time still counts, without its project and queue",
				g.JobID, h.RunDir)
			failure = errors.Join(failure, h.BeginUsage(g.JobID, tally))
		}
		return failure
	})
}
