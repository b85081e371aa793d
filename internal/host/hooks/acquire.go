package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/relay"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// acquire gives the task its job's GPUs, choosing them if the job has none on this host
// yet. It is safe to call again.
func (h *hook) acquire() error {
	if !h.hostIsManaged() {
		return h.acquireOnUnmanagedHost()
	}
	h.prepareGrant()
	defer h.stopPriming()
	if err := h.checkTasksWillBeConfined(); err != nil {
		return err
	}
	_, granted, err := grant.Of(h.Spool, h.Job)
	if err != nil {
		return err
	}
	if granted {
		return h.joinGrant()
	}
	gpus := h.openGPUs(driverTimeout)
	defer gpus.Close()
	var meanwhile sync.WaitGroup
	// Without a sensor to ask, the driver starts while qstat runs. Not so for a parallel task, whose
	// job may be charged no GPU on this host.
	if requests, _ := h.seemsToAskForGPUs(); requests && !h.Parallel() {
		meanwhile.Go(gpus.Prefetch)
		meanwhile.Go(func() { _ = h.askOrders() }) // acquireGPUs tries again
	}
	charge, err := h.chargeWithRetries()
	meanwhile.Wait()
	if err != nil {
		return err
	}
	h.warnOfHostsWithoutGPUs(charge)
	if charge.Needs == nil {
		if h.siteError != nil {
			return h.siteError // the job may have asked by a count that is not known here
		}
		return h.grantNothing(charge.Owner)
	}
	return h.acquireGPUs(charge, gpus)
}

// prepareGrant is for a host that hands out GPUs. The caller must call stopPriming.
func (h *hook) prepareGrant() {
	h.host.NoteHook()
	if os.Geteuid() == 0 && h.jobs.Confine != config.ConfineNever {
		h.stopPriming = confine.Prime()
	}
}

// warnOfHostsWithoutGPUs tells a job on several hosts if only this one gives it cards.
func (h *hook) warnOfHostsWithoutGPUs(charge qstat.Charge) {
	var others []string
	for _, other := range h.OtherHosts() {
		others = append(others, other.Name)
	}
	var cause string
	switch {
	case others == nil || charge.Needs == nil || h.Parallel():
		return
	case charge.MasterOnly != "":
		cause = charge.MasterOnly + " is charged once for the whole job"
	case !h.Wrapped():
		cause = "gpusensor's task wrapper is not installed"
	default:
		return
	}
	h.warn(fmt.Sprintf("job %s is given GPUs only on %s, and none on %s, since %s",
		h.Job, h.host.Name(), text.Some(others), cause))
}

// hostIsManaged reports whether the host hands out GPUs. It asks the driver only if the
// sensor has left no inventory that can be read, and then briefly.
func (h *hook) hostIsManaged() bool {
	if h.Covered() || !h.layout().IsZero() {
		return true
	}
	inventory := h.host.Inventory()
	if len(inventory.UUIDs) == 0 {
		snapshot := source.Once(h.config.Replay, h.driverOptions(probeTimeout))
		if driver.Absent(snapshot) {
			return h.host.HasHadGPUs()
		}
		inventory = inventory.Updated(snapshot)
	}
	return !inventory.MIGLeftAlone() || h.jobs.Confine == config.ConfineOrRefuse
}

// acquireOnUnmanagedHost leaves a job untouched unless it was charged for GPUs here, as on a
// host that has lost both its driver and its inventory. qmaster is asked only if the job or
// the hardware suggests that, and only a job that asks for GPUs is refused if there is no answer.
func (h *hook) acquireOnUnmanagedHost() error {
	requests, unreadable := h.seemsToAskForGPUs()
	if !requests && unreadable == nil && !h.hasCardsButNoInventory() {
		return nil
	}
	if _, granted, _ := grant.Of(h.Spool, h.Job); granted {
		return h.joinGrant()
	}
	// A job may ask for GPUs on its master host and have tasks on hosts that never had any.
	mustKnow := requests && (!h.Parallel() || driver.HasCards())
	ask := h.chargeOnce
	if mustKnow {
		ask = h.chargeWithRetries
	}
	charge, err := ask()
	switch {
	case err != nil && mustKnow:
		return err
	case err == nil && charge.Needs != nil:
		gpus := h.openGPUs(driverTimeout)
		defer gpus.Close()
		return h.acquireGPUs(charge, gpus)
	case requests:
		return h.checkTasksWillBeConfined()
	}
	return nil
}

// seemsToAskForGPUs goes by execd's record of the job and by its slots, which may be cards.
// Only qmaster can tell for certain.
func (h *hook) seemsToAskForGPUs() (bool, error) {
	requests, err := h.requestsCount()
	place, _ := h.Place()
	return requests || (site.ScopedRequest{}).At(h.site, place).AsksForGPUs(), err
}

// hasCardsButNoInventory reports whether the PCI bus has cards that the load sensor never saw.
func (h *hook) hasCardsButNoInventory() bool { return !h.host.HasHadGPUs() && driver.HasCards() }

// acquireGPUs grants the job what it was charged for. If too few cards are free it tries again
// for a while, since an ending job may be about to release some.
func (h *hook) acquireGPUs(charge qstat.Charge, gpus *relay.GPUs) error {
	if err := errors.Join(h.configError, h.siteError, h.host.CheckRoom()); err != nil {
		return err
	}
	wanted := pick.Entitlement{
		Site: h.site, Needs: charge.Needs, Request: charge.Request, IDs: charge.IDs,
		MostCards: h.host.Inventory().Most, Place: charge.Place,
	}
	if h.clientWillNotWait() { // it is still there to show the refusal then
		gpus.SetDeadline(h.started.Add(qrshTimeout - time.Second/2))
	}
	var capacityError, ordersError error
	var meanwhile sync.WaitGroup
	meanwhile.Go(func() { wanted.Offer, capacityError = h.offer(charge) })
	meanwhile.Go(func() { ordersError = h.askOrders() })
	meanwhile.Go(h.readKernelLog)
	snapshot := gpus.Read()
	meanwhile.Wait()
	if err := cmp.Or(capacityError, ordersError); err != nil {
		return err
	}
	uuids := h.host.Inventory().Updated(snapshot).UUIDs
	if err := h.host.Obey(h.orders, uuids, h.within(state.LockTimeout)); err != nil {
		return err
	}
	deadline := time.Now().Add(h.cardTimeout())
	for {
		if snapshot.Fault.Code != 0 {
			return fmt.Errorf("cannot read the GPUs: %s", snapshot.Fault.Text)
		}
		err := h.grantGPUs(charge.Owner, wanted, snapshot)
		if err == nil {
			h.limitShare(gpus)
		}
		if !errors.Is(err, pick.ErrTooFew) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
		snapshot = gpus.Read()
	}
}

// cardTimeout is how long to wait for cards to become free. It is short for a qrsh that will
// not wait, so that the qrsh is still there to show the refusal.
func (h *hook) cardTimeout() time.Duration {
	if h.clientWillNotWait() {
		return min(h.jobs.Wait.Duration, time.Second)
	}
	return h.within(min(h.jobs.Wait.Duration, qmasterTimeout))
}

// openGPUs does not start the driver yet. What it returns must be closed.
func (h *hook) openGPUs(limit time.Duration) *relay.GPUs {
	options := h.driverOptions(limit)
	options.Links = true
	gpus := relay.Open(h.host.SocketPath(), source.New(h.config.Replay, options))
	gpus.SetDeadline(h.deadline)
	return gpus
}

// driverOptions returns the configured timeouts, cut to limit.
func (h *hook) driverOptions(limit time.Duration) driver.Options {
	settings, _ := h.config.Sensor() // the load sensor reports a broken section
	configured := settings.Timeouts()
	return driver.Options{
		Timeouts:  driver.Timeouts{Read: min(configured.Read, limit), Start: min(configured.Start, limit)},
		Residents: settings.Residents,
		Env:       slices.Concat(h.host.Env, []string{"MALLOC_ARENA_MAX=1"}), // as in package hookguard
	}
}
