package hooks

import "gpusensor/internal/host/usage"

// tellQacct adds the job's GPU time on all its hosts to its usage, and the energy of this host's cards.
func (h *hook) tellQacct(r *usage.Record) {
	cards := 0.0
	for i := range r.GPUs {
		cards += r.GPUs[i].Cards()
	}
	for _, booking := range r.Elsewhere {
		cards += float64(booking.Cards)
	}
	// A job that never started has no usage, and the record has the figures in any case.
	if _ = h.AddUsage("gpu_seconds", cards*r.Seconds); r.Energy != nil {
		_ = h.AddUsage("gpu_joules", *r.Energy)
	}
}
