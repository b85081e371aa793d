package hooks

import (
	"errors"
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/relay"
)

func (h *hook) layout() site.Layout { return h.site.LayoutOf(h.host.Name()) }

func (h *hook) warnOfSeveralInstances(g grant.Grant) {
	if len(g.Units) > 1 && slices.ContainsFunc(g.Units, func(u grant.Unit) bool { return u.Profile != "" }) {
		h.warn(fmt.Sprintf("job %s has a MIG instance among its %d GPUs, "+
			"and a CUDA process that sees one uses nothing else; "+
			"give each process one entry of CUDA_VISIBLE_DEVICES, as gpusensor exec does", h.Job, len(g.Units)))
	}
}

// limitShare has the driver hold the job to its share, if it has one and the driver can. The
// load sensor watches the share either way.
func (h *hook) limitShare(gpus *relay.GPUs) {
	g, _, _ := grant.Of(h.Spool, h.Job)
	share, hasShare := g.Share()
	if !hasShare {
		return
	}
	home := confine.Home(h.host.Cgroups(h.Job))
	if home == "" {
		return
	}
	limit := driver.MemoryLimit{CardUUID: share.ID, CgroupDir: string(home), Bytes: share.MemoryBytes}
	if err := gpus.LimitMemory(limit); err != nil && !errors.Is(err, driver.ErrCannotLimit) {
		h.warn(fmt.Sprintf("job %s is not held to its share by the driver, and is only watched: %v", h.Job, err))
	}
}
