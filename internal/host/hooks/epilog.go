package hooks

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/relay"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
)

// Epilog takes the job's GPUs back, tells it what went wrong with them, and requeues it if that
// has made it fail. What it cannot clean up is left to a later sweep, so it fails only outside a job.
func Epilog(options Options, out, warnings io.Writer) (status int, err error) {
	h, err := findHook(options)
	if errors.Is(err, ErrNotInAJob) {
		return 1, err
	}
	if err == nil {
		h.ownsStatus = statusReachesShepherd()
		status, err = h.epilog(out, warnings)
	}
	if err != nil {
		syslog.Printf("epilog: %s", hint.Line(err))
	}
	return status, nil
}

func (h *hook) epilog(out, warnings io.Writer) (status int, err error) {
	g, granted, _ := grant.Of(h.Spool, h.Job)
	hadGPUs := granted && len(g.Units) > 0
	// A parallel job has no grant on a master host without GPUs.
	failed := (granted || h.OtherHosts() != nil) && h.FailedByItself() && h.isFirstEpilog()
	if hadGPUs {
		h.noteLastXIDs()
	}
	if hadGPUs && failed { // a read makes the sensor note the driver's events for the jobs that have a grant
		gpus := h.openGPUs(probeTimeout)
		gpus.Read()
		gpus.Close()
	}
	err = h.release()
	if hadGPUs && h.host.HasLogins() {
		_ = h.host.Locked(5*time.Second, func() error { // or the next prolog or report does it
			h.host.UpdateLogins()
			return nil
		})
	}
	var snapshot gpu.Snapshot
	var gpus *relay.GPUs
	if hadGPUs {
		// The cards are read after the release: inside the job's cgroup they have other indices,
		// and the sensor completes the tally of a job that no longer has a grant.
		gpus = h.openGPUs(3 * time.Second)
		defer gpus.Close()
		snapshot = gpus.Read()
		h.noteFailedCards(g, snapshot)
	}
	printLines(warnings, h.incidentLines())
	if summary := h.endUsage(snapshot.Devices); summary != "" {
		_, _ = fmt.Fprintln(out, summary)
	}
	if hadGPUs {
		h.awaitLowerQuota(g, snapshot, gpus)
	}
	if failed { // last, so that a qdel during the wait is seen
		line, requeue := h.rerunAfterFault(hadGPUs)
		if line != "" {
			printLines(warnings, []string{line})
		}
		if requeue {
			status = StatusRequeue
		}
	}
	h.host.ForgetIncidents(h.Job) // a job may have two epilogs
	return status, err
}

// isFirstEpilog is true once in each run of the job, which may have two epilogs, and with KEEP_ACTIVE
// the directory of its last run.
func (h *hook) isFirstEpilog() bool {
	path, run := filepath.Join(h.Dir, "gpusensor.epilog"), strconv.Itoa(h.shepherd)
	if noted, _, _ := file.ReadState[string](path); noted == run {
		return false
	}
	_ = file.AsOwnerOf(h.Dir, func() error { return file.WriteState(path, run) }) // or a rerun counts twice
	return true
}

// release kills the processes that the job left on its GPUs, and then ends its grant.
func (h *hook) release() error {
	err := h.host.Unconfine(h.Job, h.shepherd, 5*time.Second)
	if err != nil && !errors.Is(err, state.ErrLeftovers) {
		return err
	}
	return grant.Release(h.Spool, h.Job)
}
