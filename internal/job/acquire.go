package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/confine"
	"gpusensor/internal/driver"
	"gpusensor/internal/grant"
	"gpusensor/internal/hint"
	"gpusensor/internal/node"
	"gpusensor/internal/qstat"
	"gpusensor/internal/source"
	"gpusensor/internal/syslog"
	"gpusensor/internal/text"
)

// The waits are chosen to end within the 120 s that Grid Engine allows a prolog.
const (
	qmasterPatience = 20 * time.Second
	driverPatience  = 60 * time.Second
	probePatience   = time.Second
)

var errTooFew = errors.New("too few GPUs are free")

// acquire gives the task its job's GPUs, choosing them if the job has none on this host
// yet. It may be repeated.
func (h *hook) acquire() error {
	if !h.hostIsManaged() {
		return nil
	}
	h.node.NoteHook()
	if os.Geteuid() == 0 && h.jobs.Confine != config.ConfineNever {
		h.priming.Go(confine.Prime)
	}
	defer h.priming.Wait()
	if _, granted, err := grant.Of(h.Spool, h.Job); err != nil {
		return err
	} else if granted {
		return h.enter(nil)
	}
	charge, err := h.charge()
	if err != nil {
		return err
	}
	if charge.Count == 0 {
		return h.enter(func([]grant.Grant) (grant.Grant, error) { return grant.Grant{JobID: h.Job, Owner: charge.Owner}, nil })
	}
	if h.configError != nil {
		return h.configError
	}
	return h.acquireGPUs(charge)
}

func (h *hook) acquireGPUs(charge qstat.Charge) error {
	options := h.driverOptions(driverPatience)
	options.Links = true
	gpus := source.New(h.config.Replay, options)
	defer gpus.Close()
	var deadline time.Time
	for {
		snapshot := gpus.Read()
		if snapshot.Fault.Code != 0 {
			return fmt.Errorf("cannot read the GPUs: %s", snapshot.Fault.Text)
		} else if snapshot.HasMIG() {
			return nil
		} else if deadline.IsZero() {
			deadline = time.Now().Add(min(h.jobs.Wait.Duration, qmasterPatience))
		}
		err := h.enter(func(live []grant.Grant) (grant.Grant, error) { return h.choose(snapshot.Devices, live, charge) })
		if !errors.Is(err, errTooFew) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (h *hook) driverOptions(patience time.Duration) driver.Options {
	settings, _ := h.config.Sensor() // a broken section is the sensor's to report
	options := settings.Driver()
	options.Timeout, options.StartTimeout = min(options.Timeout, patience), min(options.StartTimeout, patience)
	options.Env = slices.Concat(h.node.Env, []string{"MALLOC_ARENA_MAX=1"}) // as in package hookguard
	return options
}

// hostIsManaged reports whether the host has GPUs and no MIG. It asks the driver only if
// the sensor has never seen a GPU here, and then briefly.
func (h *hook) hostIsManaged() bool {
	if inventory := h.node.Inventory(); len(inventory.UUIDs) > 0 {
		return !inventory.MIG
	}
	snapshot := source.Once(h.config.Replay, h.driverOptions(probePatience))
	return !driver.Absent(snapshot) && !snapshot.HasMIG()
}

// charge asks qmaster, and bears with one that is briefly away.
func (h *hook) charge() (qstat.Charge, error) {
	slots, master, err := h.Place()
	if err != nil {
		return qstat.Charge{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), qmasterPatience)
	defer cancel()
	client := qstat.Client{Env: h.node.Env, Timeout: qmasterPatience}
	for deadline := time.Now().Add(qmasterPatience - time.Second); ; time.Sleep(500 * time.Millisecond) {
		charge, err := client.Charge(ctx, qstat.Place{Job: h.Job, Host: h.Spool.Host(), Slots: slots, Master: master}, h.node.Consumable)
		if err == nil || errors.Is(err, qstat.ErrBadRequest) || time.Now().After(deadline) {
			return charge, err
		}
	}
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

// enter puts the task under its job's grant. If there is none, makeGrant makes it.
func (h *hook) enter(makeGrant func(live []grant.Grant) (grant.Grant, error)) error {
	h.priming.Wait() // or it could move the task wrapper back out of the job's cgroup
	return h.node.Locked(node.LockPatience, func() error {
		live, sweepError := h.node.Sweep()
		g, granted, err := grant.Of(h.Spool, h.Job)
		if err == nil && !granted {
			g, err = h.newGrant(makeGrant, live, sweepError)
		}
		if err != nil {
			return err
		}
		confined, err := h.confine(g)
		if err != nil {
			return err
		}
		if h.jobs.BindCPUs {
			if err := h.bindCPUs(g); err != nil {
				syslog.Printf("job %s runs on any CPU: %v", h.Job, err)
			}
		}
		return h.Export(g.Variables(confined))
	})
}

func (h *hook) newGrant(makeGrant func([]grant.Grant) (grant.Grant, error), live []grant.Grant, sweepError error) (grant.Grant, error) {
	if makeGrant == nil {
		return grant.Grant{}, errors.New("the job has just released its GPUs")
	}
	g, err := makeGrant(live)
	if err != nil {
		return g, err
	}
	// An earlier run of this job may have left a cgroup with the rules for other GPUs.
	leftovers := h.node.Unconfine(h.Job, node.SweepPatience)
	if err := errors.Join(sweepError, leftovers); err != nil && len(g.GPUs) > 0 {
		return g, err
	}
	return g, g.Save(h.Spool)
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
