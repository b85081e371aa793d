package job

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/grant"
	"gpusensor/internal/hint"
	"gpusensor/internal/node"
	"gpusensor/internal/qstat"
	"gpusensor/internal/syslog"
	"gpusensor/internal/text"
)

var errTooFew = errors.New("too few GPUs are free")

// enter puts the task under its job's grant. If there is none, it makes one for the charge.
func (h *hook) enter(charge *qstat.Charge, devices []gpu.Device) error {
	h.priming.Wait() // or it could move the task wrapper back out of the job's cgroup
	return h.node.Locked(node.LockPatience, func() error {
		live, sweepError := h.node.Sweep()
		g, granted, err := grant.Of(h.Spool, h.Job)
		switch {
		case err != nil || granted:
		case charge == nil:
			err = errors.New("the job has just released its GPUs")
		case sweepError != nil && charge.Count > 0:
			err = sweepError
		default:
			g, err = h.newGrant(*charge, devices, live)
		}
		if err != nil {
			return err
		}
		confined, err := h.confine(g)
		if err != nil {
			return err
		}
		if err := h.bindCPUs(g); err != nil {
			syslog.Printf("job %s runs on any CPU: %v", h.Job, err)
		}
		if err := h.Export(g.Variables(confined)); err != nil {
			return err
		}
		if !granted && len(g.GPUs) > 0 {
			h.beginUsage(g, devices)
		}
		return nil
	})
}

func (h *hook) newGrant(charge qstat.Charge, devices []gpu.Device, live []grant.Grant) (g grant.Grant, err error) {
	// An earlier run of this job may have left a cgroup with the rules for other GPUs.
	leftovers := h.node.Unconfine(h.Job, node.SweepPatience)
	if charge.Count == 0 {
		g = grant.Grant{JobID: h.Job, Owner: charge.Owner}
	} else if leftovers != nil {
		return g, leftovers
	} else if g, err = h.choose(devices, live, charge); err != nil {
		return g, err
	}
	return g, g.Save(h.Spool)
}

func (h *hook) choose(devices []gpu.Device, live []grant.Grant, charge qstat.Charge) (grant.Grant, error) {
	drains, err := h.node.Drains()
	if err != nil {
		return grant.Grant{}, err
	}
	cards := node.Cards(devices, drains, live)
	free := node.Free(cards)
	chosen := grant.Choose(devices, free, charge.Count, grant.Identify(devices, charge.IDs))
	if chosen == nil {
		reasons := []string{fmt.Sprintf("it needs %d and %d can be had", charge.Count, len(free))}
		for _, card := range cards {
			if reason := card.Unavailable(); reason != "" {
				reasons = append(reasons, fmt.Sprintf("GPU %d: %s", card.Index, text.Line(reason)))
			}
		}
		return grant.Grant{}, fmt.Errorf("%w: %s", errTooFew, strings.Join(reasons, "; "))
	}
	g := grant.Grant{JobID: h.Job, Owner: charge.Owner, ByUUID: h.jobs.VisibleDevices.ByUUID,
		Gaps: slices.ContainsFunc(devices, func(d gpu.Device) bool { return d.Lost.Code != 0 })}
	for _, index := range chosen {
		g.GPUs = append(g.GPUs, grant.Describe(devices, index))
	}
	return g, nil
}

func (h *hook) confine(g grant.Grant) (confined bool, err error) {
	if h.jobs.Confine == config.ConfineNever {
		return h.node.Confined(h.Job, h.shepherd), nil
	}
	switch err := h.node.Confine(g, h.shepherd); {
	case err == nil:
		return true, nil
	case h.jobs.Confine == config.ConfineOrRefuse:
		return false, hint.Errorf("run gpusensor doctor on this host", "confinement is required, but %w", err)
	case os.Geteuid() == 0:
		syslog.Printf("job %s runs unconfined: %v", h.Job, err)
	}
	return h.node.Confined(h.Job, h.shepherd), nil
}
