package hooks

import (
	"context"
	"errors"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// chargeWithRetries asks qmaster what the job was charged here, and keeps asking while qmaster
// is briefly away.
func (h *hook) chargeWithRetries() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), qmasterTimeout)
	defer cancel()
	deadline := time.Now().Add(qmasterTimeout - time.Second)
	for {
		charge, err := h.askCharge(ctx)
		permanent := errors.Is(err, qstat.ErrBadRequest) || errors.Is(err, cell.ErrDenied)
		if err == nil || permanent || time.Now().After(deadline) {
			return charge, err
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (h *hook) chargeOnce() (qstat.Charge, error) {
	ctx, cancel := context.WithTimeout(context.Background(), qmasterTimeout)
	defer cancel()
	return h.askCharge(ctx)
}

func (h *hook) askCharge(ctx context.Context) (qstat.Charge, error) {
	slots, master, err := h.Place()
	if err != nil {
		return qstat.Charge{}, err
	}
	part := qstat.Part{Job: h.Job, Host: h.Spool.Host(), Place: site.Place{Slots: slots, Master: master}}
	charge, err := h.qstat().Charge(ctx, part, h.site)
	h.immediate = charge.Immediate
	return charge, err
}

func (h *hook) qstat() qstat.Client { return qstat.Client{Env: h.host.Env, Timeout: qmasterTimeout} }

// capacity returns the host's capacity with its RSMAP ids. It is zero if the count is not an
// RSMAP, or if this host may not use qconf.
func (h *hook) capacity(charge qstat.Charge) (site.Capacity, error) {
	if charge.IDs == nil {
		return site.Capacity{}, nil
	}
	client := cluster.Client{Client: qconf.Client{Env: h.host.Env, Timeout: qmasterTimeout}}
	hosts, err := client.Hosts(context.Background(), []string{charge.Host})
	if errors.Is(err, cell.ErrDenied) {
		return site.Capacity{}, nil
	} else if err != nil {
		return site.Capacity{}, err
	}
	return h.site.Offer(hosts[0]).Capacity, nil
}
