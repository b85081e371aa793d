package hooks

import (
	"errors"
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

// grantMaker makes a job's grant under the lock, from the other jobs' or the error in reading them.
type grantMaker func(live []grant.Grant, liveError error) (grant.Grant, error)

// joinGrant puts the task under the grant that its job has already.
func (h *hook) joinGrant() error {
	return h.enter(func([]grant.Grant, error) (grant.Grant, error) {
		return grant.Grant{}, errors.New("the job has just released its GPUs")
	}, func(grant.Grant) {})
}

// grantNothing keeps a job that asked for no GPU away from all of them.
func (h *hook) grantNothing(owner string) error {
	return h.enter(func([]grant.Grant, error) (grant.Grant, error) {
		_ = h.clearEarlierRun() // whatever stays has no GPU that this run must not have
		return grant.Grant{JobID: h.Job, Owner: owner}, nil
	}, func(grant.Grant) {})
}

// grantGPUs gives the job cards from the snapshot.
func (h *hook) grantGPUs(wanted demand, snapshot gpu.Snapshot) error {
	devices := snapshot.Devices
	return h.enter(func(live []grant.Grant, liveError error) (grant.Grant, error) {
		if err := errors.Join(liveError, h.clearEarlierRun(), h.noteLoggedXIDs(snapshot)); err != nil {
			return grant.Grant{}, err
		}
		drains, err := h.host.Drains()
		if err != nil {
			return grant.Grant{}, err
		}
		chosen, err := wanted.pick(devices, state.Bookings{Drains: drains, Grants: live})
		g := grant.Grant{JobID: h.Job, Owner: wanted.Owner, Units: chosen, ByUUID: h.jobs.VisibleDevices.ByUUID,
			Gaps: slices.ContainsFunc(devices, func(d gpu.Device) bool { return d.Lost.Code != 0 || d.MIG })}
		return g, err
	}, func(g grant.Grant) {
		h.warnOfMixedModels(g, devices)
		h.beginUsage(g, devices)
	})
}

// enter puts the task under its job's grant. If there is none it makes one, and calls begin
// once the task is under it.
func (h *hook) enter(makeGrant grantMaker, begin func(grant.Grant)) error {
	h.priming.Wait() // or it could move the task wrapper back out of the job's cgroup
	return h.host.Locked(state.LockPatience, func() error {
		live, liveError := h.host.Sweep()
		g, granted, err := grant.Of(h.Spool, h.Job)
		if err == nil && !granted {
			if g, err = makeGrant(live, liveError); err == nil {
				g.ConfineRequired = h.jobs.Confine == config.ConfineOrRefuse
				err = g.Save(h.Spool)
			}
		}
		if err != nil {
			return err
		}
		confined, err := h.confine(g)
		if err != nil {
			return err
		}
		if err := h.bindCPUs(g); err != nil {
			h.warn("job %s runs on any CPU: %v", h.Job, err)
		}
		if err := h.Export(g.Variables(confined)); err != nil {
			return err
		}
		if !granted {
			begin(g)
		}
		return nil
	})
}

// clearEarlierRun removes what a run of this job before a requeue may have left: a cgroup
// with the rules for other GPUs, and its incidents.
func (h *hook) clearEarlierRun() error {
	h.host.ForgetIncidents(h.Job)
	return h.host.Unconfine(h.Job, h.shepherd, state.SweepPatience)
}

func (h *hook) warnOfMixedModels(g grant.Grant, devices []gpu.Device) {
	var models []string
	for _, unit := range g.Units {
		if model := text.Line(devices[unit.Card].Name); !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	if len(models) > 1 {
		h.warn("job %s gets GPUs of different models on %s: %s", h.Job, h.Spool.Host(), text.Some(models))
	}
}

// warn tells the job's output and syslog of a promise that is not kept.
func (h *hook) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	h.warnings = append(h.warnings, warning)
	syslog.Print(warning)
}
