package tend

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/policy"
)

// round is the part of a run that looks after users and their jobs.
type round struct {
	Options
	ctx      context.Context
	runner   setup.Runner
	state    plan.State
	observed *events.Observation
	journal  *events.Journal
	rules    *policy.Policy
	dir      tended.Dir
	now      time.Time

	standing tended.Standing
	failure  error
	// mails counts those that have been sent.
	// mailError is the last failure, and mailWaste the time that all have taken.
	mails     int
	mailError error
	mailWaste time.Duration
}

// run does all that it can, whatever fails.
func (r *round) run() error {
	r.failed("", r.shareHours())
	r.failed("cannot look after idle cards", r.watchIdle())
	return r.failure
}

func (r *round) reader() model.Reader { return model.Reader{Client: r.Cluster} }

// failed keeps an error, unless that is nil.
func (r *round) failed(what string, err error) {
	if err != nil && what != "" {
		err = fmt.Errorf("%s: %w", what, err)
	}
	r.failure = errors.Join(r.failure, err)
}

func (r *round) note(e events.Event) {
	e.Time = r.now.Truncate(time.Second)
	r.journal.Add(e)
}

// problem is for the administrator, who is told once that it has begun, and once that it is over.
func (r *round) problem(name, message, remedy string) {
	r.observed.Problems = append(r.observed.Problems, events.Event{Name: name, Message: message, Remedy: remedy})
}

// mostMails bounds those to users in one run.
const mostMails = 100

var errTooManyMails = errors.New("too many mails for one run")

// address matches one that no mailer takes for an option, a file or a command.
var address = regexp.MustCompile(`^\w[\w.+=-]*(@\w[\w.-]*)?$`)

// mail writes to a user through the cell's mailer. One that refuses an address may take the next, so it is
// given up for this run only once its failures have taken a while.
func (r *round) mail(to, subject, body string) error {
	const mostWaste = 5 * time.Second
	start := time.Now()
	switch {
	case !address.MatchString(to):
		return fmt.Errorf("%.60q is no address", to)
	case r.DryRun:
		return nil
	case r.mails >= mostMails:
		return errTooManyMails
	case r.mailWaste > mostWaste:
		return r.mailError
	}
	if err := (events.Message{Subject: subject, Text: body}).Mail(r.ctx, r.observed.Cell.Mailer, to); err != nil {
		r.mailError, r.mailWaste = err, r.mailWaste+time.Since(start)
		return err
	}
	r.mails++
	return nil
}
