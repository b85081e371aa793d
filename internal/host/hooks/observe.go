package hooks

import (
	"context"
	"errors"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
)

// Observe is the prolog in observe mode. It changes nothing for the job, and only notes what it
// asks for. The load sensor works out the rest, so that a slow driver cannot delay the job.
func Observe(options Options) error {
	h, err := findHook(options)
	if errors.Is(err, ErrNotInAJob) {
		return err
	}
	if err == nil {
		err = h.observe()
	}
	if err != nil {
		syslog.Printf("a job is not observed: %s", hint.Line(err))
	}
	return nil
}

func (h *hook) observe() error {
	if requests, _ := h.requestsCount(); !requests && !h.host.HasHadGPUs() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), qrshTimeout-time.Second)
	defer cancel()
	charge, err := h.askCharge(ctx)
	seen := state.Observation{
		JobID: h.Job, Owner: charge.Owner, Needs: charge.Needs, Request: charge.Request, Place: charge.Place,
	}
	switch {
	case errors.Is(err, site.ErrBadRequest), errors.Is(err, cell.ErrDenied), errors.Is(err, spool.ErrForged):
		seen.Refusal = err.Error()
	case err != nil:
		return err
	case h.siteError != nil:
		seen.Refusal = h.siteError.Error()
	case h.configError != nil && charge.Needs != nil:
		seen.Refusal = h.configError.Error()
	}
	return h.host.SaveObservation(seen)
}
