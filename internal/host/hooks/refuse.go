package hooks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// qrshTimeout is the longest prolog that a qrsh without "-now n" is sure to wait for.
const qrshTimeout = 3 * time.Second

// clientWillNotWait reports whether a qrsh or qlogin wants the job to start now or never.
func (h *hook) clientWillNotWait() bool {
	return !h.Parallel() && h.immediate && h.Client() != spool.NoClient
}

// verdict is what happens to a job that cannot have its GPUs.
type verdict struct {
	status int
	// outcome completes the sentence "job 7.1 on node01 ...".
	outcome string
	cause   error
}

// judge requeues a job, unless trying again cannot help, its client will not wait, or this
// host has been refusing it for too long.
func (h *hook) judge(cause error) verdict {
	const inError = "goes into error"
	switch {
	case errors.Is(cause, site.ErrBadRequest), errors.Is(cause, state.ErrNotPrivileged),
		errors.Is(cause, spool.ErrForged):
		return verdict{StatusJobError, inError, cause}
	case errors.Is(cause, syscall.EFBIG):
		cause = errors.New("its h_fsize is too low for its prolog, and cannot be lifted on this host; " +
			"submit it again with -l h_fsize=16M or more")
		return verdict{StatusJobError, inError, cause}
	case h.clientWillNotWait():
		if hint.Of(cause) == "" {
			cause = hint.With(cause, "try again, or add -now n to wait")
		}
		return verdict{StatusJobError, inError, cause}
	}
	limit := h.jobs.GiveUpAfter.Duration
	if giveUp := h.host.NoteRefusal(h.Job, h.started, time.Now(), limit); !giveUp {
		return verdict{StatusRequeue, "is requeued", cause}
	}
	if h.Client() == spool.NoClient {
		cause = hint.With(cause, fmt.Sprintf("once that is fixed, qmod -cj %d lets the job try again", h.Job.Number))
	}
	return verdict{StatusJobError, fmt.Sprintf("%s after %v of refusals", inError, limit), cause}
}

// refuse returns the prolog's exit status for a job that cannot have its GPUs, and the error
// for the job's output.
func (h *hook) refuse(cause error) (status int, err error) {
	h.deadline = h.deadline.Add(refuseTime)
	v := h.judge(cause)
	// A qrsh would wait for ever for a job that is in error, so such a job is ended instead.
	mustEnd := v.status == StatusJobError && h.Client() != spool.NoClient
	if mustEnd {
		v.outcome = "is refused"
	}
	err = fmt.Errorf("job %s on %s %s: %w", h.Job, h.host.Name(), v.outcome, v.cause)
	h.host.Log(hint.Line(err))
	if !mustEnd {
		h.host.NoteRequeue(h.Job, jobsStderr())
		return v.status, err
	}
	if h.tellClient(err) {
		return 0, nil
	}
	if failure := h.qstat().Delete(context.Background(), h.Job); failure != nil {
		h.host.Logf("job %s cannot be deleted, so its qrsh waits: %v", h.Job, failure)
	}
	return v.status, err
}

// tellClient replaces the command of a qrsh by one that prints the refusal and exits with 1,
// since a hook's own output never reaches a qrsh. If it reports true, the task may start.
func (h *hook) tellClient(refusal error) bool {
	const wordSeparator = "\xff" // qrsh_starter's
	if h.Client() != spool.RemoteCommand || !h.HasVariable("QRSH_COMMAND") {
		return false
	}
	words := []string{"-c", `printf '%s\n' "$@" >&2; exit 1`, "sh", "gpusensor: " + text.Cut(refusal.Error(), 900)}
	if remedy := hint.Of(refusal); remedy != "" {
		words = append(words, "hint: "+text.Cut(remedy, 300))
	}
	// The submitter's environment can make even that shell run other code, so it is confined too.
	err := h.host.Locked(h.within(state.LockTimeout), func() error {
		g, granted, _ := grant.Of(h.Spool, h.Job)
		if !granted {
			g = grant.Grant{JobID: h.Job}
		}
		if _, err := h.confine(g); err != nil {
			return err
		}
		return h.Export([]string{
			"CUDA_VISIBLE_DEVICES=", "QRSH_WRAPPER=/bin/sh",
			"QRSH_COMMAND=" + strings.Join(words, wordSeparator),
		})
	})
	return err == nil
}
