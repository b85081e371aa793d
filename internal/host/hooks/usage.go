package hooks

import (
	"fmt"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/wait"
)

// beginUsage starts the job's usage record. A failure does not stop the job.
func (h *hook) beginUsage(g grant.Grant, place site.Place, devices []gpu.Device) {
	settings, err := h.config.Usage()
	if err != nil {
		h.host.Logf("usage is recorded with the default settings: %v", err)
	}
	h.host.SettleUsage(devices) // so that ended jobs are not charged this job's energy
	h.host.EndUsage(h.Job, nil) // of an earlier run of this job, or of the time before its first task here
	tally := usage.Begin(h.host.Name(), g, h.usageLabels(place), devices, settings.Log)
	tally.Record.Elsewhere = h.elsewhere
	if err := h.host.BeginUsage(h.Job, tally); err != nil {
		h.warn(fmt.Sprintf("job %s will have no usage record: %v", h.Job, err))
	}
}

// usageLabels has the project and the name from qmaster, since a job's arguments can imitate
// those in its spool directory.
func (h *hook) usageLabels(place site.Place) usage.Labels {
	labels := usage.LabelsOf(h.titles, place)
	labels.Array = slices.ContainsFunc(h.Setting("ja_task_id"), func(task string) bool { return task != "0" })
	labels.Parallel = h.Parallel()
	if others := h.OtherHosts(); others != nil {
		labels.Parallel, labels.Hosts = true, 1+len(others)
	}
	return labels
}

// endUsage completes and logs the job's usage record. It returns the summary for the job's
// output, or "".
func (h *hook) endUsage(devices []gpu.Device) (summary string) {
	if !h.host.HasTally(h.Job) {
		return ""
	}
	_ = h.host.Locked(5*time.Second, func() error { // without the lock, the sensor ends it later
		record, ended := h.host.EndUsage(h.Job, devices)
		if ended {
			h.tellQacct(&record)
		}
		if settings, _ := h.config.Usage(); ended && settings.Summary {
			summary = record.Summary()
		}
		return nil
	})
	_, _ = wait.For(3*time.Second, h.host.LogUsage) // else the sensor takes over, and says why
	return summary
}
