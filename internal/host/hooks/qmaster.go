package hooks

import (
	"context"
	"errors"
	"slices"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/usage"
	"gpusensor/qconf"
)

// chargeWithRetries asks qmaster what the job was charged here, and keeps asking while qmaster
// is briefly away.
func (h *hook) chargeWithRetries() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), h.within(qmasterTimeout))
	defer cancel()
	deadline := time.Now().Add(h.within(qmasterTimeout) - time.Second)
	for {
		charge, err := h.askCharge(ctx)
		permanent := errors.Is(err, site.ErrBadRequest) ||
			errors.Is(err, spool.ErrForged) || errors.Is(err, cell.ErrDenied)
		if err == nil || permanent || time.Now().After(deadline) {
			return charge, err
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (h *hook) chargeOnce() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), h.within(qmasterTimeout))
	defer cancel()
	return h.askCharge(ctx)
}

func (h *hook) askCharge(ctx context.Context) (qstat.Charge, error) {
	place, err := h.Place()
	if err != nil {
		return qstat.Charge{}, err
	}
	requests, _ := h.requestsCount()
	part := qstat.Part{Job: h.Job, Host: h.host.Name(), Place: place, Others: h.OtherHosts(), SeemsToRequest: requests}
	charge, err := h.qstat().Charge(ctx, part, h.site)
	h.immediate, h.titles, h.elsewhere = charge.Immediate, charge.Titles, nil
	for i, cards := range charge.CardsElsewhere {
		if cards > 0 {
			h.elsewhere = append(h.elsewhere, usage.Booking{Host: part.Others[i].Name, Cards: cards})
		}
	}
	return charge, err
}

// clientTimeout gives qstat or qconf a second even when the hook's time is up.
func (h *hook) clientTimeout() time.Duration { return max(h.within(qmasterTimeout), time.Second) }

func (h *hook) qstat() qstat.Client {
	return qstat.Client{Env: h.host.Env, Timeout: h.clientTimeout()}
}

// offer returns the host's capacities with their RSMAP ids. It is zero if the job was granted
// no ids, or if this host may not use qconf.
func (h *hook) offer(charge qstat.Charge) (site.Offer, error) {
	if !slices.ContainsFunc(charge.Needs, func(need site.Need) bool { return charge.IDs[need.Count.Name] != nil }) {
		return site.Offer{}, nil
	}
	client := cluster.Client{Client: qconf.Client{Env: h.host.Env, Timeout: h.clientTimeout()}}
	hosts, err := client.Hosts(context.Background(), []string{charge.Host})
	if errors.Is(err, cell.ErrDenied) {
		return site.Offer{}, nil
	} else if err != nil {
		return site.Offer{}, err
	}
	return h.site.Offer(hosts[0]), nil
}

// askOrders comes before each grant, so that a drain from another host holds at once.
func (h *hook) askOrders() (err error) {
	if !h.hasOrders {
		h.orders, err = h.host.AskOrders(h.host.Inventory(), h.clientTimeout())
		h.hasOrders = err == nil
	}
	return err
}
