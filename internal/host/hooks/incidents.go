package hooks

import (
	"fmt"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
)

// readKernelLog finds the XIDs that have come since the sensor's last report.
func (h *hook) readKernelLog() {
	if h.config.Replay != "" {
		return
	}
	if log, err := kernellog.Open(); err == nil {
		defer log.Close()
		logged := log.Read()
		h.loggedXIDs = h.host.Unseen(logged, log.End)
	}
}

// noteLoggedXIDs is for the holder of the lock.
func (h *hook) noteLoggedXIDs(snapshot gpu.Snapshot) error {
	if len(h.loggedXIDs) == 0 {
		return nil
	}
	settings, _ := h.config.Sensor()
	return h.host.NoteXIDs(h.host.Inventory().Updated(snapshot).FromKernelLog(h.loggedXIDs, settings.HardwareXIDs))
}

// noteLastXIDs comes while the job still has its grant: one that an XID has killed ends
// before the sensor's next report.
func (h *hook) noteLastXIDs() {
	if h.readKernelLog(); len(h.loggedXIDs) == 0 {
		return
	}
	if err := h.host.Locked(5*time.Second, func() error { return h.noteLoggedXIDs(gpu.Snapshot{}) }); err != nil {
		syslog.Printf("epilog of job %s: %v", h.Job, err)
	}
}

// noteFailedCards takes a driver that is merely slow for no failure.
func (h *hook) noteFailedCards(g grant.Grant, snapshot gpu.Snapshot) {
	failures := state.CardFailures(g, snapshot.Devices)
	if code := snapshot.Fault.Code; code == driver.CodeTimeout || code == driver.CodeBadInput {
		return
	} else if code != 0 {
		failures = []string{"the driver failed: " + snapshot.Fault.Text}
	}
	if failures != nil {
		_ = h.host.Locked(5*time.Second, func() error {
			h.host.NoteCardIncidents(h.Job, failures...)
			return nil
		})
	}
}

// incidentLines returns what the job's output has yet to be told, of this host and of the
// others whose spool directory can be seen from here.
func (h *hook) incidentLines() (lines []string) {
	for _, dir := range append(h.OtherHosts(), h.Spool) {
		incidents := state.Host{Spool: dir}.Incidents(h.Job)
		tell := func(sentence string) {
			lines = append(lines, fmt.Sprintf("job %s on %s: %s", h.Job, dir.Host(), sentence))
		}
		for _, sentence := range incidents.Cards {
			tell(sentence)
		}
		if incidents.Ended {
			tell("it was ended, since confinement is required and " + incidents.Unconfined)
		} else if incidents.Unconfined != "" && !incidents.Told {
			tell("it was not kept to its own GPUs: " + incidents.Unconfined)
		}
	}
	return lines
}
