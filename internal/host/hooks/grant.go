package hooks

import (
	"errors"
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// joinGrant gives the task the grant that its job has already.
func (h *hook) joinGrant() error {
	return h.host.Locked(h.within(state.LockTimeout), func() error {
		_, _ = h.host.Sweep() // other jobs' grants do not matter here
		if joined, err := h.joinIfGranted(); joined || err != nil {
			return err
		}
		return errors.New("the job has just released its GPUs")
	})
}

// grantNothing keeps a job that asked for no GPU away from all of them.
func (h *hook) grantNothing(owner string) error {
	return h.host.Locked(h.within(state.LockTimeout), func() error {
		_, _ = h.host.Sweep() // other jobs' grants do not matter here
		if joined, err := h.joinIfGranted(); joined || err != nil {
			return err
		}
		_ = h.clearEarlierRun() // a cgroup that stays allows no GPU either
		return h.saveAndApply(grant.Grant{JobID: h.Job, Owner: owner})
	})
}

// grantGPUs gives the job cards from the snapshot.
func (h *hook) grantGPUs(owner string, wanted pick.Entitlement, snapshot gpu.Snapshot) error {
	return h.host.Locked(h.within(state.LockTimeout), func() error {
		others, sweepError := h.host.Sweep()
		if joined, err := h.joinIfGranted(); joined || err != nil {
			return err
		}
		if err := errors.Join(sweepError, h.clearEarlierRun(), h.noteLoggedXIDs(snapshot)); err != nil {
			return err
		}
		drains, err := h.host.Drains()
		if err != nil {
			return err
		}
		devices := snapshot.Devices
		units, err := wanted.Units(snapshot, state.Bookings{Drains: drains, Grants: others, Layout: h.layout()})
		if err != nil {
			return err
		}
		g := grant.Grant{
			JobID: h.Job, Owner: owner, Units: units,
			ByUUID:           h.jobs.VisibleDevices.ByUUID,
			UncertainIndices: slices.ContainsFunc(devices, shiftsCUDAIndices),
		}
		if err := h.saveAndApply(g); err != nil {
			return err
		}
		h.host.UpdateLogins()
		h.warnOfMixedModels(g, devices)
		h.warnOfSeveralInstances(g)
		h.beginUsage(g, wanted.Place, devices)
		return nil
	})
}

// shiftsCUDAIndices reports whether the card can make CUDA number the cards differently from NVML.
func shiftsCUDAIndices(d gpu.Device) bool { return d.Lost.Code != 0 || d.MIG }

// joinIfGranted applies the job's grant if it has one, which another of its tasks may have
// made while this one waited for the lock. The caller holds the lock.
func (h *hook) joinIfGranted() (joined bool, err error) {
	g, granted, err := grant.Of(h.Spool, h.Job)
	if err != nil || !granted {
		return false, err
	}
	return true, h.apply(g)
}

// saveAndApply records a new grant and applies it. The caller holds the lock.
func (h *hook) saveAndApply(g grant.Grant) error {
	_, hasShare := g.Share()
	g.ConfineRequired, g.EndsOverShare, g.Stderr = h.mustConfine(), hasShare && h.jobs.OverShare.End, h.stderr
	if err := g.Save(h.Spool); err != nil {
		return err
	}
	return h.apply(g)
}

// apply gives the task the grant's cgroup, CPUs and variables. The caller holds the lock.
func (h *hook) apply(g grant.Grant) error {
	confined, err := h.confine(g)
	if err != nil {
		return err
	}
	if err := h.bindCPUs(g); err != nil {
		h.warn(fmt.Sprintf("job %s runs on any CPU: %v", h.Job, err))
	}
	variables := g.Variables(confined)
	if _, hasShare := g.Share(); !hasShare && h.HasVariable(grant.ShareVariable) { // as from qsub -V inside a job
		variables = append(variables, grant.ShareVariable+"=")
	}
	return h.Export(variables)
}

// clearEarlierRun removes what this job may have left before it was requeued: its incidents,
// and a cgroup with the rules for other GPUs.
func (h *hook) clearEarlierRun() error {
	h.host.ForgetIncidents(h.Job)
	return h.host.Unconfine(h.Job, h.shepherd, state.KillTimeout)
}

func (h *hook) warnOfMixedModels(g grant.Grant, devices []gpu.Device) {
	var models []string
	for _, unit := range g.Units {
		if model := text.Line(devices[unit.Card].Name); !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	if len(models) > 1 {
		h.warn(fmt.Sprintf("job %s gets GPUs of different models on %s: %s", h.Job, h.host.Name(), text.Some(models)))
	}
}
