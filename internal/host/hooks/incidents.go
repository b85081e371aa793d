package hooks

import (
	"fmt"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// readKernelLog finds the XIDs that have come since the sensor's last report.
func (h *hook) readKernelLog() {
	if h.config.Replay != "" {
		return
	}
	if log, err := kernellog.Open(); err == nil {
		defer log.Close()
		logged := log.Read()
		h.loggedXIDs = h.host.UnhandledXIDs(logged, log.End)
	}
}

// noteLoggedXIDs drains cards and tells jobs for what readKernelLog found. The caller holds the lock.
func (h *hook) noteLoggedXIDs(snapshot gpu.Snapshot) error {
	if len(h.loggedXIDs) == 0 {
		return nil
	}
	settings, _ := h.config.Sensor()
	inventory := h.host.Inventory().Updated(snapshot)
	return h.host.NoteXIDs(inventory.FromKernelLog(h.loggedXIDs, settings.HardwareXIDs))
}

// noteLastXIDs must run before the grant is released. A job that an XID has killed ends before
// the sensor's next report, and would never learn of it otherwise.
func (h *hook) noteLastXIDs() {
	h.readKernelLog()
	if len(h.loggedXIDs) == 0 {
		return
	}
	if err := h.host.Locked(5*time.Second, func() error { return h.noteLoggedXIDs(gpu.Snapshot{}) }); err != nil {
		h.host.Logf("epilog of job %s: %v", h.Job, err)
	}
}

// noteFailedCards records which of the job's cards have failed. A slow driver or an unreadable
// recording says nothing about them.
func (h *hook) noteFailedCards(g grant.Grant, snapshot gpu.Snapshot) {
	failures := state.CardFailures(g, snapshot.Devices)
	code := snapshot.Fault.Code
	if code == driver.CodeTimeout || code == driver.CodeBadInput {
		return
	}
	if code != 0 {
		failures = nil
		for _, held := range g.Units {
			failures = append(failures,
				state.CardIncident{Card: held.Card, Sentence: "the driver failed: " + snapshot.Fault.Text})
		}
	}
	if failures != nil {
		_ = h.host.Locked(5*time.Second, func() error {
			h.host.NoteCardFaults(h.Job, failures...)
			return nil
		})
	}
}

// visibleHosts returns the job's other hosts, whose spool directories may be seen from here, and then this one.
func (h *hook) visibleHosts() (hosts []state.Host) {
	for _, other := range h.OtherHosts() {
		hosts = append(hosts, state.Host{Spool: h.Spool.Beside(other.Name)})
	}
	return append(hosts, h.host)
}

// incidentLines returns the incidents that are not yet in the job's output.
func (h *hook) incidentLines() (lines []string) {
	for _, host := range h.visibleHosts() {
		incidents := host.Incidents(h.Job)
		tell := func(sentence string) {
			lines = append(lines, fmt.Sprintf("job %s on %s: %s", h.Job, host.Name(), sentence))
		}
		for _, sentence := range slices.Concat(incidents.Cards, incidents.Slow) {
			tell(sentence)
		}
		if incidents.Trespass != "" {
			tell(incidents.Trespass)
		}
		if incidents.UnwatchedShare != "" {
			tell(incidents.UnwatchedShare)
		}
		if incidents.OverShare != "" && !incidents.ToldOverShare {
			tell(incidents.OverShare)
		}
		if incidents.Ended {
			tell("it was ended, since confinement is required and " + incidents.Unconfined)
		} else if incidents.Unconfined != "" && !incidents.Told {
			tell("it was not kept to its own GPUs: " + incidents.Unconfined)
		}
	}
	return lines
}
