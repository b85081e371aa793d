// Package setup puts gpusensor into a cluster and takes it out again.
//
// Every change goes one way: read, plan, show, apply, read back. A plan depends only on
// what was read, so an interrupted run is completed by running it again.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

type step struct {
	say string
	do  func(context.Context, cluster.Client) error
	// cautions are shown with the plan.
	cautions []string
	// late steps wait for the hosts' reports.
	late bool
}

type plan struct {
	steps []step
	// notes tell of what is left as it is.
	notes []string
}

// caution adds a warning to the last step.
func (p *plan) caution(format string, args ...any) {
	last := &p.steps[len(p.steps)-1]
	last.cautions = append(last.cautions, fmt.Sprintf(format, args...))
}

func (p *plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// run adds a step that is one call of qconf.
func (p *plan) run(say string, args ...string) {
	p.steps = append(p.steps, step{say: say, do: func(ctx context.Context, c cluster.Client) error {
		_, err := c.Run(ctx, args...)
		return err
	}})
}

// load adds a step that gives qconf a file.
func (p *plan) load(say, option, name, content string) {
	p.steps = append(p.steps, step{say: say, do: func(ctx context.Context, c cluster.Client) error {
		return c.Load(ctx, option, name, content)
	}})
}

// later adds the steps of other as late ones.
func (p *plan) later(other plan) {
	for _, s := range other.steps {
		s.late = true
		p.steps = append(p.steps, s)
	}
	for _, note := range other.notes {
		p.note("%s", note)
	}
}

// planner reads the cluster and returns what remains to be done.
type planner func(context.Context) (plan, error)

// Runner carries plans out.
type Runner struct {
	Cluster cluster.Client
	Out     io.Writer
	DryRun  bool
	// Confirm, unless nil, is asked before the first change.
	Confirm func() bool
}

func (r Runner) say(format string, args ...any) {
	_, _ = fmt.Fprintln(r.Out, text.Line(fmt.Sprintf(format, args...)))
}

func (r Runner) sayNotes(p plan) {
	for _, note := range p.notes {
		r.say("note: %s", note)
	}
}

// showAndConfirm shows the plan and returns it if it is to be applied.
func (r Runner) showAndConfirm(ctx context.Context, makePlan planner) (p plan, proceed bool, err error) {
	if p, err = makePlan(ctx); err != nil {
		return plan{}, false, err
	}
	if len(p.steps) == 0 {
		r.sayNotes(p)
		r.say("Nothing to change.")
		return p, false, nil
	}
	r.say("Plan:")
	for _, s := range p.steps {
		r.say("  %s", s.say)
		for _, caution := range s.cautions {
			r.say("    caution: %s", caution)
		}
	}
	if r.DryRun {
		r.sayNotes(p)
		r.say("Dry run: nothing was changed.")
		return p, false, nil
	}
	if err := r.Cluster.RequireManager(ctx); err != nil || r.Confirm == nil {
		return p, err == nil, err
	}
	r.sayNotes(p)
	if !r.Confirm() {
		return p, false, errors.New("cancelled: nothing was changed")
	}
	// qconf replaces whole objects, so what others changed meanwhile must be read first.
	fresh, err := makePlan(ctx)
	if err == nil && !slices.EqualFunc(p.steps, fresh.steps, func(a, b step) bool { return a.say == b.say }) {
		err = hint.Errorf("run it again to see the new plan", "the cluster changed while waiting for your answer; nothing was changed")
	}
	return fresh, err == nil, err
}

func (r Runner) apply(ctx context.Context, steps []step) error {
	for _, s := range steps {
		if s.do == nil {
			continue
		}
		if err := s.do(ctx, r.Cluster); err != nil {
			err = fmt.Errorf("cannot %s: %w", s.say, err)
			if hint.Of(err) == "" {
				err = hint.With(err, "fix the cause and run the command again: it goes on where it stopped")
			}
			return err
		}
		r.say("done: %s", s.say)
	}
	return nil
}

// finish applies the steps and reads back, since qconf exits with 0 for some changes that
// it has not made.
func (r Runner) finish(ctx context.Context, p plan, makePlan planner) error {
	if err := r.apply(ctx, p.steps); err != nil {
		return err
	}
	left, err := makePlan(ctx)
	if err != nil {
		return err
	}
	r.sayNotes(p)
	for _, s := range left.steps {
		if s.do != nil {
			return hint.Errorf("run the command again; if this stays, see qmaster's messages file", "after the changes this is still to do: %s", s.say)
		}
	}
	return nil
}

func (r Runner) carryOut(ctx context.Context, makePlan planner) error {
	p, proceed, err := r.showAndConfirm(ctx, makePlan)
	if !proceed {
		return err
	}
	return r.finish(ctx, p, makePlan)
}
