package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/confine"
	"gpusensor/internal/driver"
	"gpusensor/internal/grant"
	"gpusensor/internal/qstat"
	"gpusensor/internal/source"
)

// The waits are chosen to end within the 120 s that Grid Engine allows a prolog.
const (
	qmasterPatience = 20 * time.Second
	driverPatience  = 60 * time.Second
	probePatience   = time.Second
)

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
		return h.enter(nil, nil)
	}
	charge, err := h.charge()
	if err != nil {
		return err
	}
	if charge.Count == 0 {
		return h.enter(&charge, nil)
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
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(min(h.jobs.Wait.Duration, qmasterPatience))
		}
		err := h.enter(&charge, snapshot.Devices)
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
		charge, err := client.Charge(ctx, qstat.Place{Job: h.Job, Host: h.Spool.Host(), Slots: slots, Master: master}, h.config.Consumable)
		if err == nil || errors.Is(err, qstat.ErrBadRequest) || time.Now().After(deadline) {
			return charge, err
		}
	}
}
