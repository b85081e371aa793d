package hooks

import (
	"context"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
)

// hastenJobWithoutGPUs spares such a job most of the prolog's time. A job that is in doubt, or
// cannot be confined, is left to the prolog.
func (w wrapper) hastenJobWithoutGPUs(stored site.Site, queuesProlog cluster.Command, next shepherd) error {
	if !w.coversQueues || queuesProlog.Ours() { // which may have flags
		return nil
	}
	if asks, _ := w.Spool.Requests(w.Job, stored.CountNames()...); asks {
		return nil
	}
	// The site's own scripts run before the job is confined.
	if next.isSites || !strings.EqualFold(string(queuesProlog), "none") {
		return asRoot(w.startEarlyProlog)
	}
	return asRoot(w.replaceProlog)
}

// replaceProlog confines a job that is charged no GPU, and so spares it the time that the
// shepherd takes to start any prolog.
func (w wrapper) replaceProlog() error {
	h, owner, chargedNothing := w.checkChargedNothing()
	if !chargedNothing || h.admitWithoutGPUs(owner) != nil {
		return nil
	}
	return file.AsOwnerOf(w.Dir, func() error { return w.EditSettings(toNone, "prolog") })
}

// checkChargedNothing asks qmaster. It reports false unless that and the common directory
// answer at once: the wrapper has no guard to end it, as a prolog has.
func (w wrapper) checkChargedNothing() (h *hook, owner string, chargedNothing bool) {
	h, inTime := wait.For(probeTimeout, w.newHook)
	if !inTime {
		return nil, "", false
	}
	if asks, err := h.seemsToAskForGPUs(); asks || err != nil || h.siteError != nil {
		return nil, "", false
	}
	h.prepareGrant()
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	charge, err := h.askCharge(ctx)
	if err != nil || charge.Needs != nil {
		h.stopPriming()
		return nil, "", false
	}
	return h, charge.Owner, true
}

// admitWithoutGPUs does what is left of the prolog's work after checkChargedNothing. It hardly
// waits for the lock, since the prolog does that.
func (h *hook) admitWithoutGPUs(owner string) error {
	defer h.stopPriming()
	h.deadline = time.Now().Add(probeTimeout)
	err := h.grantNothing(owner)
	if err == nil {
		h.host.ForgetRefusals(h.Job)
	}
	return err
}
