package hooks

import (
	"slices"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/grant"
)

// bindCPUs holds the shepherd, and so the job, to the CPUs near its GPUs, if that is asked
// for, unless Grid Engine binds the job itself or they are fewer than its slots.
func (h *hook) bindCPUs(g grant.Grant) error {
	binds := func(value string) bool {
		return !slices.Contains([]string{"", "NULL", "NONE", "no_job_binding"}, value)
	}
	if !h.jobs.BindCPUs || len(g.Units) == 0 || slices.ContainsFunc(append(h.Setting("binding"), h.Setting("binding_to_use")...), binds) {
		return nil
	}
	topology, err := source.Topology(h.config.Replay)
	if err != nil {
		return err
	}
	allowed, err := cpus.Affinity(h.shepherd)
	if err != nil {
		return err
	}
	slots, _, err := h.Place()
	if near := topology.Near(g.NUMANodes()).Intersection(allowed); err == nil && near.Size() >= slots {
		return cpus.Bind(h.shepherd, near)
	}
	return err
}
