package hooks

import (
	"slices"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/grant"
)

// bindCPUs binds the shepherd, and so the job, to the CPUs near its GPUs if the configuration
// asks for that. It does nothing if Grid Engine binds the job itself, or if those CPUs are
// fewer than the job's slots.
func (h *hook) bindCPUs(g grant.Grant) error {
	if !h.jobs.BindCPUs || len(g.Units) == 0 || h.boundByGridEngine() {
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
	place, err := h.Place()
	if err != nil {
		return err
	}
	near := topology.Near(g.NUMANodes()).Intersection(allowed)
	if near.Size() < place.Slots {
		return nil
	}
	return cpus.Bind(h.shepherd, near)
}

// boundByGridEngine reports whether the job has a core binding, in either flavour's setting.
func (h *hook) boundByGridEngine() bool {
	unbound := []string{"", "NULL", "NONE", "no_job_binding"}
	values := slices.Concat(h.Setting("binding"), h.Setting("binding_to_use"))
	return slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(unbound, value) })
}
