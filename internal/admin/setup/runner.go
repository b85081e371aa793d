package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// planner reads the cluster and returns what remains to be done.
type planner func(context.Context) (plan, error)

// Runner carries plans out.
type Runner struct {
	Cluster cluster.Client
	Out     io.Writer
	DryRun  bool
	// Confirm, unless nil, is asked before the first change.
	Confirm func() bool
	// Progress, unless nil, shows what is going on until its next call. "" shows nothing.
	Progress func(string)

	// Outcome, unless nil, is filled in.
	Outcome *Outcome
	// cautioned has the cautions that were shown. A plan that is made after a wait may have more.
	cautioned map[string]bool
}

func (r Runner) sayCautions(s step) {
	for _, caution := range s.cautions {
		if !r.cautioned[caution] {
			r.say("    caution: %s", caution)
		}
		r.cautioned[caution] = true
	}
}

func (r Runner) commonDir() string { return cell.Env(r.Cluster.Env).CommonDir() }

func (r Runner) qstat() qstat.Client {
	return qstat.Client{Env: r.Cluster.Env, Timeout: r.Cluster.Timeout}
}

func (r Runner) progress(line string) {
	if r.Progress != nil {
		r.Progress(line)
	}
}

func (r Runner) say(format string, args ...any) {
	r.progress("")
	_, _ = fmt.Fprintln(r.Out, text.Line(fmt.Sprintf(format, args...)))
}

func (r Runner) sayNotes(p plan) {
	for _, note := range p.notes {
		r.say("note: %s", note)
		r.Outcome.note(note)
	}
}

// showAndConfirm shows the plan and returns it if it is to be applied.
func (r Runner) showAndConfirm(ctx context.Context, makePlan planner) (p plan, proceed bool, err error) {
	p, err = makePlan(ctx)
	for _, line := range p.survey {
		r.say("%s", line)
	}
	if err != nil {
		return plan{}, false, err
	}
	if len(p.steps) == 0 {
		r.sayNotes(p)
		r.say("Nothing to change.")
		return p, false, p.unfinished
	}
	r.say("Plan:")
	for _, s := range p.steps {
		r.say("  %s", s.say)
		r.sayCautions(s)
	}
	if r.DryRun {
		r.Outcome.add(p.steps...)
		r.sayNotes(p)
		r.say("Dry run: nothing was changed.")
		return p, false, nil
	}
	if err := r.Cluster.RequireManager(ctx); err != nil || r.Confirm == nil {
		return p, err == nil, err
	}
	r.sayNotes(p)
	if !r.Confirm() {
		return p, false, errors.New("cancelled: " + r.Outcome.nothingChanged())
	}
	fresh, err := makePlan(ctx)
	if err == nil && !slices.EqualFunc(p.steps, fresh.steps, step.equal) {
		err = hint.Errorf("run it again to see the new plan", "the cluster changed while waiting for your answer; %s", r.Outcome.nothingChanged())
	}
	return fresh, err == nil, err
}

// apply takes the plan's steps up to a stage.
func (r Runner) apply(ctx context.Context, p *plan, upTo stage) error {
	steps := p.take(upTo)
	if err := r.keepRecord(p, steps); err != nil {
		return err
	}
	for _, s := range steps {
		if s.changes == nil {
			continue
		}
		r.progress(s.say)
		if err := r.makeChanges(ctx, s.changes); err != nil {
			r.progress("")
			err = fmt.Errorf("cannot %s: %w", s.say, err)
			if hint.Of(err) == "" {
				err = hint.With(err, "fix the cause and run the command again: it goes on where it stopped")
			}
			return err
		}
		r.say("done: %s", s.say)
		r.Outcome.add(s)
		r.sayCautions(s)
		if err := r.forgetUndone(p, s); err != nil {
			return err
		}
	}
	return nil
}

// forgetUndone takes out of the record what a step has just changed back.
func (r Runner) forgetUndone(p *plan, s step) error {
	if p.record == nil || !p.record.found || !slices.ContainsFunc(s.recorded, p.record.undoes) {
		return nil
	}
	for _, c := range s.recorded {
		if p.record.undoes(c) {
			p.record.forget(c.Address)
		}
	}
	return p.record.save(r.commonDir())
}

// keepRecord lets a manager who cannot write the record go on only where there is none. One
// that lacked some changes would be taken for complete.
func (r Runner) keepRecord(p *plan, steps []step) error {
	if p.record == nil || !slices.ContainsFunc(steps, func(s step) bool { return s.recorded != nil }) {
		return nil
	}
	for _, s := range steps {
		for _, c := range s.recorded {
			if !p.record.undoes(c) {
				p.record.add(c)
			}
		}
	}
	switch err := p.record.save(r.commonDir()); {
	case err == nil:
		p.record.found = true
	case p.record.found:
		return hint.Errorf("run this as root or as Grid Engine's admin user", "cannot add to the record of setup's changes: %w", err)
	default:
		r.say("note: these changes cannot be recorded, so uninstall will keep what it cannot be sure of: %v", err)
	}
	return nil
}

// finish takes the remaining steps and reads back, since qconf exits with 0 for some changes
// that it has not made.
func (r Runner) finish(ctx context.Context, p plan, makePlan planner) error {
	if err := r.apply(ctx, &p, afterSiteFile); err != nil {
		return err
	}
	left, err := makePlan(ctx)
	if err != nil {
		return err
	}
	r.sayNotes(p)
	for _, s := range left.steps {
		if s.changes != nil {
			return hint.Errorf("run the command again; if this stays, see qmaster's messages file", "after the changes this is still to do: %s", s.say)
		}
	}
	return nil
}

func (r Runner) carryOut(ctx context.Context, makePlan planner) error {
	defer r.progress("")
	r.cautioned = map[string]bool{}
	p, proceed, err := r.showAndConfirm(ctx, makePlan)
	if !proceed {
		return err
	}
	return r.finish(ctx, p, makePlan)
}
