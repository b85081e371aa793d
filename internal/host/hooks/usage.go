package hooks

import (
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/syslog"
)

// beginUsage never holds a job up.
func (h *hook) beginUsage(g grant.Grant, devices []gpu.Device) {
	settings, err := h.config.Usage()
	if err != nil {
		syslog.Printf("usage is recorded as by default: %v", err)
	}
	h.host.SettleUsage(devices) // before their GPUs count energy for this job
	h.host.EndUsage(h.Job, nil) // of an earlier run of this job
	if err := h.host.BeginUsage(h.Job, usage.Begin(h.Spool.Host(), g, devices, settings.Log)); err != nil {
		h.warn("job %s will have no usage record: %v", h.Job, err)
	}
}

// endUsage returns the line for the job's output, or "".
func (h *hook) endUsage(devices []gpu.Device) (summary string) {
	if !h.host.HasTally(h.Job) {
		return ""
	}
	_ = h.host.Locked(5*time.Second, func() error { // or the sensor ends it
		record, ended := h.host.EndUsage(h.Job, devices)
		if settings, _ := h.config.Usage(); ended && settings.Summary {
			summary = record.Summary()
		}
		return nil
	})
	logged := make(chan struct{})
	go func() {
		_ = h.host.LogUsage() // the sensor tries again, and says why
		close(logged)
	}()
	select {
	case <-logged:
	case <-time.After(3 * time.Second): // the sensor takes over
	}
	return summary
}
