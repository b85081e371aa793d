package hooks

import (
	"context"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/relay"
)

// reportTimeout allows for two load intervals of the default length, and leaves the epilog
// within the 120 s that Grid Engine gives it.
const reportTimeout = 85 * time.Second

// reportDeadline ends the epilog's waits for load reports. It leaves time to requeue the job.
func (h *hook) reportDeadline() time.Time {
	return h.started.Add(min(reportTimeout, h.ScriptTimeout()-refuseTime))
}

// awaitLowerQuota keeps a job whose unit has gone out of service from ending until qmaster has
// heard of that. The unit counted as usable while the job held it, so the next job would be sent
// to it. The grant is released already.
func (h *hook) awaitLowerQuota(released grant.Grant, snapshot gpu.Snapshot, gpus *relay.GPUs) {
	if !h.site.HasQuota(h.host.Name()) {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), h.reportDeadline())
	defer cancel()
	for ; h.quotaIsTooHigh(ctx, released, snapshot); snapshot = gpus.Read() {
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			h.host.Logf("job %s ends before qmaster has heard that its GPU is out of service, "+
				"so the next job may be requeued", h.Job)
			return
		}
	}
}

// quotaIsTooHigh is false where that cannot be told, since the prolog still has the last word.
func (h *hook) quotaIsTooHigh(ctx context.Context, released grant.Grant, snapshot gpu.Snapshot) bool {
	bookings, err := h.host.BookingsFor(snapshot)
	if err != nil || snapshot.Fault.Code == driver.CodeTimeout {
		return false
	}
	supply := pick.Supply{Site: h.site, Bookings: bookings, Cards: bookings.Cards(snapshot.Devices)}
	if !slices.ContainsFunc(released.Units, supply.HasLost) {
		return false
	}
	pools := h.site.Pools(bookings.Layout)
	reported, err := h.qstat().Usable(ctx, h.host.Name(), pools)
	isTooHigh := func(pool site.QuotaPool) bool { return reported[pool.LoadValue] > supply.Usable(pool) }
	return err == nil && slices.ContainsFunc(pools, isTooHigh)
}
