package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/qconf"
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
		return h.acquireOnUnmanagedHost()
	}
	h.host.NoteHook()
	if os.Geteuid() == 0 && h.jobs.Confine != config.ConfineNever {
		h.priming.Go(confine.Prime)
	}
	defer h.priming.Wait()
	if err := h.checkTasksWillBeConfined(); err != nil {
		return err
	}
	if _, granted, err := grant.Of(h.Spool, h.Job); err != nil {
		return err
	} else if granted {
		return h.joinGrant()
	}
	charge, err := h.charge()
	if err != nil {
		return err
	} else if charge.Count == 0 {
		return h.grantNothing(charge.Owner)
	}
	return h.acquireGPUs(charge)
}

// hostIsManaged reports whether the host hands out GPUs. It asks the driver only if the
// sensor has left no inventory that can be read, and then briefly.
func (h *hook) hostIsManaged() bool {
	inventory := h.host.Inventory()
	if len(inventory.UUIDs) == 0 {
		snapshot := source.Once(h.config.Replay, h.driverOptions(probePatience))
		if driver.Absent(snapshot) {
			return h.host.HasHadGPUs()
		}
		inventory = inventory.Updated(snapshot)
	}
	return !inventory.MIGLeftAlone() || h.jobs.Confine == config.ConfineOrRefuse
}

// acquireOnUnmanagedHost leaves a job untouched unless it was charged for GPUs here, as on a
// host that has lost both its driver and its inventory. qmaster is asked only if the job or
// the hardware suggests that, and its silence holds up only a job that asks for GPUs.
func (h *hook) acquireOnUnmanagedHost() error {
	requests, unreadable := h.Spool.Requests(h.Job, h.site.Count.Name)
	if !requests && unreadable == nil && (h.host.HasHadGPUs() || !driver.HasCards()) {
		return nil
	}
	if _, granted, _ := grant.Of(h.Spool, h.Job); granted {
		return h.joinGrant()
	}
	// A job may ask for GPUs on its master host and have tasks on hosts that never had any.
	mustKnow := requests && (!h.Parallel() || driver.HasCards())
	ask := h.chargeOnce
	if mustKnow {
		ask = h.charge
	}
	charge, err := ask()
	switch {
	case err != nil && mustKnow:
		return err
	case err == nil && charge.Count > 0:
		return h.acquireGPUs(charge)
	case requests:
		return h.checkTasksWillBeConfined()
	}
	return nil
}

func (h *hook) acquireGPUs(charge qstat.Charge) error {
	if err := errors.Join(h.configError, h.host.CheckRoom()); err != nil {
		return err
	}
	options := h.driverOptions(driverPatience)
	options.Links = true
	gpus := source.New(h.config.Replay, options)
	defer gpus.Close()

	wanted := demand{Charge: charge, mostCards: h.host.Inventory().Most}
	var capacityError error
	var meanwhile sync.WaitGroup
	meanwhile.Go(func() { wanted.capacity, capacityError = h.capacity(charge) })
	meanwhile.Go(h.readKernelLog)
	snapshot := gpus.Read()
	if meanwhile.Wait(); capacityError != nil {
		return capacityError
	}
	for deadline := time.Now().Add(h.patienceForCards()); ; snapshot = gpus.Read() {
		if snapshot.Fault.Code != 0 {
			return fmt.Errorf("cannot read the GPUs: %s", snapshot.Fault.Text)
		}
		if err := h.grantGPUs(wanted, snapshot); !errors.Is(err, errTooFew) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// patienceForCards is short for a qrsh that does not wait, so that it hears of a refusal.
func (h *hook) patienceForCards() time.Duration {
	if h.clientIsImpatient() {
		return min(h.jobs.Wait.Duration, time.Second)
	}
	return min(h.jobs.Wait.Duration, qmasterPatience)
}

func (h *hook) driverOptions(patience time.Duration) driver.Options {
	settings, _ := h.config.Sensor() // a broken section is the sensor's to report
	options := driver.Options{Timeouts: driver.Timeouts(settings.Timeouts())}
	options.Timeouts = driver.Timeouts{Read: min(options.Timeouts.Read, patience), Start: min(options.Timeouts.Start, patience)}
	options.Env = slices.Concat(h.host.Env, []string{"MALLOC_ARENA_MAX=1"}) // as in package hookguard
	return options
}

// charge asks qmaster, and bears with one that is briefly away.
func (h *hook) charge() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), qmasterPatience)
	defer cancel()
	for deadline := time.Now().Add(qmasterPatience - time.Second); ; time.Sleep(500 * time.Millisecond) {
		charge, err := h.askCharge(ctx)
		if err == nil || errors.Is(err, qstat.ErrBadRequest) || errors.Is(err, cell.ErrDenied) || time.Now().After(deadline) {
			return charge, err
		}
	}
}

func (h *hook) chargeOnce() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), qmasterPatience)
	defer cancel()
	return h.askCharge(ctx)
}

func (h *hook) askCharge(ctx context.Context) (qstat.Charge, error) {
	slots, master, err := h.Place()
	if err != nil {
		return qstat.Charge{}, err
	}
	charge, err := h.qstat().Charge(ctx, qstat.Part{Job: h.Job, Host: h.Spool.Host(), Place: site.Place{Slots: slots, Master: master}}, h.site)
	h.immediate = charge.Immediate
	return charge, err
}

func (h *hook) qstat() qstat.Client { return qstat.Client{Env: h.host.Env, Timeout: qmasterPatience} }

// capacity returns the ids that the host's RSMAP has, where there is one and qconf tells.
func (h *hook) capacity(charge qstat.Charge) (site.Capacity, error) {
	if charge.IDs == nil {
		return site.Capacity{}, nil
	}
	client := cluster.Client{Client: qconf.Client{Env: h.host.Env, Timeout: qmasterPatience}}
	hosts, err := client.Hosts(context.Background(), []string{charge.Host})
	if errors.Is(err, cell.ErrDenied) {
		return site.Capacity{}, nil
	} else if err != nil {
		return site.Capacity{}, err
	}
	return h.site.Offer(hosts[0]).Capacity, nil
}
