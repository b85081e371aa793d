package hooks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

// QrshPatience is the longest prolog that a qrsh without "-now n" is sure to wait for.
const QrshPatience = 3 * time.Second

// clientIsImpatient reports whether a qrsh or qlogin wants the job to start now or never.
func (h *hook) clientIsImpatient() bool {
	return !h.Parallel() && h.immediate && h.Client() != spool.NoClient
}

// refuse returns the prolog's exit status for a job that cannot have its GPUs, and what to
// tell its output.
func (h *hook) refuse(cause error) (status int, err error) {
	status, fate := StatusRequeue, "is requeued"
	switch limit := h.jobs.GiveUpAfter.Duration; {
	case errors.Is(cause, qstat.ErrBadRequest) || errors.Is(cause, state.ErrNotPrivileged) || errors.Is(cause, spool.ErrForged):
		status, fate = StatusJobError, "goes into error"
	case errors.Is(cause, syscall.EFBIG):
		status, fate = StatusJobError, "goes into error"
		cause = errors.New("its h_fsize is too low for its prolog, and cannot be lifted on this host; submit it again with -l h_fsize=16M or more")
	case h.clientIsImpatient():
		if status = StatusJobError; hint.Of(cause) == "" {
			cause = hint.With(cause, "try again, or add -now n to wait")
		}
	case h.host.Refuse(h.Job, h.arrived, limit):
		status, fate = StatusJobError, fmt.Sprintf("goes into error after %v of refusals", limit)
		if h.Client() == spool.NoClient {
			cause = hint.With(cause, fmt.Sprintf("once that is mended, qmod -cj %d lets the job try again", h.Job.Number))
		}
	}
	// A qrsh would wait for ever for a job that is in error.
	ended := status == StatusJobError && h.Client() != spool.NoClient
	if ended {
		fate = "is refused"
	}
	err = fmt.Errorf("job %s on %s %s: %w", h.Job, h.Spool.Host(), fate, cause)
	syslog.Print(hint.Line(err))
	if ended && h.tellClient(err) {
		return 0, nil
	} else if ended {
		if failure := h.qstat().Delete(context.Background(), h.Job); failure != nil {
			syslog.Printf("job %s cannot be deleted, so its qrsh waits: %v", h.Job, failure)
		}
	}
	return status, err
}

// tellClient replaces the command of a qrsh by one that prints the refusal and exits with 1,
// since a hook's own output never reaches a qrsh. It reports whether the task may start.
func (h *hook) tellClient(refusal error) bool {
	const wordSeparator = "\xff" // qrsh_starter's
	if h.Client() != spool.RemoteCommand || !h.Exports("QRSH_COMMAND") {
		return false
	}
	words := []string{"-c", `printf '%s\n' "$@" >&2; exit 1`, "sh", "gpusensor: " + text.Cut(refusal.Error(), 900)}
	if remedy := hint.Of(refusal); remedy != "" {
		words = append(words, "hint: "+text.Cut(remedy, 300))
	}
	// The submitter's environment can make even that shell run other code, so it is confined too.
	return h.host.Locked(state.LockPatience, func() error {
		g, granted, _ := grant.Of(h.Spool, h.Job)
		if !granted {
			g = grant.Grant{JobID: h.Job}
		}
		if _, err := h.confine(g); err != nil {
			return err
		}
		return h.Export([]string{"CUDA_VISIBLE_DEVICES=", "QRSH_WRAPPER=/bin/sh", "QRSH_COMMAND=" + strings.Join(words, wordSeparator)})
	}) == nil
}
