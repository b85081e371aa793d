package loadsensor

import (
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/pick"
)

// faultedJobs is for the epilogs of parallel jobs on other hosts, which wait for it. The cards
// were read after began.
func (k *keeper) faultedJobs(jobs []spool.JobID, began time.Time) (faulted attribute.FaultedJobs) {
	for _, id := range jobs {
		if k.host.Spool.IsMasterOf(id) {
			continue
		}
		if faulted.At = began; k.host.Incidents(id).Fault {
			faulted.Jobs = append(faulted.Jobs, id.String())
		}
	}
	return faulted
}

// withoutTasksFailedUnits returns the grants without the units that have failed under a job of
// another master host. No epilog waits here until qmaster has heard of those, so they stop
// counting as usable at once. Otherwise the requeued job would be sent back to them.
func (k *keeper) withoutTasksFailedUnits(supply pick.Supply) []grant.Grant {
	grants := slices.Clone(supply.Bookings.Grants)
	for i, g := range grants {
		if slices.ContainsFunc(g.Units, supply.HasLost) && !k.host.Spool.IsMasterOf(g.JobID) &&
			k.host.Incidents(g.JobID).Fault {
			grants[i].Units = slices.DeleteFunc(slices.Clone(g.Units), supply.HasLost)
		}
	}
	return grants
}
