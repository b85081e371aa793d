package hooks

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

// beginUsage starts the job's usage record. A failure does not stop the job.
func (h *hook) beginUsage(g grant.Grant, place site.Place, devices []gpu.Device) {
	settings, err := h.config.Usage()
	if err != nil {
		h.host.Logf("usage is recorded with the default settings: %v", err)
	}
	h.host.SettleUsage(devices) // so that ended jobs are not charged this job's energy
	h.host.EndUsage(h.Job, nil) // of an earlier run of this job
	tally := usage.Begin(h.host.Name(), g, h.usageLabels(place), devices, settings.Log)
	tally.Record.Elsewhere = h.elsewhere
	if err := h.host.BeginUsage(h.Job, tally); err != nil {
		h.warn(fmt.Sprintf("job %s will have no usage record: %v", h.Job, err))
	}
}

// usageLabels has the project and the name from qmaster, since a job's arguments can imitate
// those in its spool directory.
func (h *hook) usageLabels(place site.Place) usage.Labels {
	labels := usage.Labels{
		Project: text.Cut(h.titles.Project, 100), Name: text.Cut(h.titles.Name, 100),
		Array:    slices.ContainsFunc(h.Setting("ja_task_id"), func(task string) bool { return task != "0" }),
		Parallel: h.Parallel(), Submitted: max(h.titles.Submitted.Unix(), 0),
	}
	if others := h.OtherHosts(); others != nil {
		labels.Parallel, labels.Hosts = true, 1+len(others)
	}
	if len(place.Queues) > 0 {
		labels.Queue = slices.MaxFunc(slices.Sorted(maps.Keys(place.Queues)), func(a, b string) int { return place.Queues[a] - place.Queues[b] })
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
		if settings, _ := h.config.Usage(); ended && settings.Summary {
			summary = record.Summary()
		}
		return nil
	})
	_, _ = wait.For(3*time.Second, h.host.LogUsage) // else the sensor takes over, and says why
	return summary
}
