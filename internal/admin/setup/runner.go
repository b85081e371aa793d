package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// planner reads the cluster and returns what remains to be done.
type planner func(context.Context) (plan.Plan, error)

// Runner carries plans out.
type Runner struct {
	Cluster cluster.Client
	Out     io.Writer
	DryRun  bool
	// Confirm, unless nil, is asked before the first change.
	Confirm func() bool
	// Progress, unless nil, shows what is going on until its next call. "" shows nothing.
	Progress func(string)
	// Outcome is filled in.
	Outcome *Outcome
}

func (r Runner) commonDir() string    { return cell.Env(r.Cluster.Env).CommonDir() }
func (r Runner) reader() model.Reader { return model.Reader{Client: r.Cluster} }

func (r Runner) progress(line string) {
	if r.Progress != nil {
		r.Progress(line)
	}
}

func (r Runner) say(format string, args ...any) {
	r.progress("")
	_, _ = fmt.Fprintln(r.Out, text.Line(fmt.Sprintf(format, args...)))
}

// sayCautions says each once. A plan that is made after a wait may have more than the one that was shown.
func (r Runner) sayCautions(step plan.Step) {
	for _, caution := range step.Cautions {
		if !slices.Contains(r.Outcome.cautions, caution) {
			r.say("    caution: %s", caution)
			r.Outcome.cautions = append(r.Outcome.cautions, caution)
		}
	}
}

func (r Runner) sayNotes(p plan.Plan) {
	for _, note := range p.Notes {
		r.say("note: %s", note)
		r.Outcome.note(note)
	}
}

// showAndConfirm shows a plan, and returns it if it is to be applied.
func (r Runner) showAndConfirm(ctx context.Context, makePlan planner) (p plan.Plan, proceed bool, err error) {
	p, err = makePlan(ctx)
	for _, line := range p.Survey {
		r.say("%s", line)
	}
	if err != nil {
		return p, false, err
	}
	if len(p.Steps) == 0 {
		r.sayNotes(p)
		r.say("Nothing to change.")
		return p, false, p.Unfinished
	}
	r.say("Plan:")
	for _, step := range p.Steps {
		r.say("  %s", step.Summary)
		r.sayCautions(step)
	}
	if r.DryRun {
		r.Outcome.add(p.Steps...)
		r.sayNotes(p)
		r.say("Dry run: nothing was changed.")
		return p, false, nil
	}
	if err = r.Cluster.RequireManager(ctx); err != nil || r.Confirm == nil {
		return p, err == nil, err
	}
	r.sayNotes(p)
	if !r.Confirm() {
		return p, false, errors.New("cancelled: " + r.Outcome.nothingChanged())
	}
	fresh, err := makePlan(ctx)
	if err == nil && !slices.EqualFunc(p.Steps, fresh.Steps, plan.Step.Equal) {
		err = hint.Errorf("run it again to see the new plan",
			"the cluster changed while waiting for your answer; %s", r.Outcome.nothingChanged())
	}
	return fresh, err == nil, err
}

// reviseRecord saves at once, since the run may have nothing else to record.
func (r Runner) reviseRecord(state *plan.State) error {
	if !state.ReviseRecord() || r.DryRun || !state.MayWrite {
		return nil
	}
	return state.Record.Save(r.commonDir())
}

// apply takes the plan's steps up to a stage, and leaves it the rest.
func (r Runner) apply(ctx context.Context, p *plan.Plan, upTo plan.Stage) error {
	due := slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool { return step.Stage > upTo })
	p.Steps = p.Steps[len(due):]
	if err := r.record(p.Record, due); err != nil {
		return err
	}
	for _, step := range due {
		if step.Changes == nil {
			continue
		}
		r.progress(step.Summary)
		if err := r.makeChanges(ctx, step.Changes); err != nil {
			r.progress("")
			if err = fmt.Errorf("cannot %s: %w", step.Summary, err); hint.Of(err) != "" {
				return err
			}
			return hint.With(err, "fix the cause and run the command again: it goes on where it stopped")
		}
		r.say("done: %s", step.Summary)
		r.Outcome.add(step)
		r.sayCautions(step)
		if p.Record.Found && p.Record.Confirm(step) {
			if err := p.Record.Save(r.commonDir()); err != nil {
				return err
			}
		}
	}
	return nil
}

// record lets a manager who cannot write the record go on only where there is none. One that
// lacked some changes would be taken for complete.
func (r Runner) record(record *plan.Record, steps []plan.Step) error {
	if !record.Expect(steps) {
		return nil
	}
	switch err := record.Save(r.commonDir()); {
	case err == nil:
		record.Found = true
	case record.Found:
		return hint.Errorf("run this as root or as Grid Engine's admin user",
			"cannot add to the record of setup's changes: %w", err)
	default:
		r.say("note: these changes cannot be recorded, so uninstall will keep what it cannot be sure of: %v", err)
	}
	return nil
}

// finish takes the remaining steps and reads back, since qconf exits with 0 for some changes
// that it has not made.
func (r Runner) finish(ctx context.Context, p plan.Plan, makePlan planner) error {
	if err := r.apply(ctx, &p, plan.AfterSiteFile); err != nil {
		return err
	}
	left, err := makePlan(ctx)
	if err != nil {
		return err
	}
	r.sayNotes(p)
	for _, step := range left.Steps {
		if step.Changes != nil {
			return hint.Errorf("run the command again; if this stays, see qmaster's messages file",
				"after the changes this is still to do: %s", step.Summary)
		}
	}
	return nil
}

// carryOutAtOnce is for plans that wait for no reports.
func (r Runner) carryOutAtOnce(ctx context.Context, makePlan planner) error {
	defer r.progress("")
	p, proceed, err := r.showAndConfirm(ctx, makePlan)
	if !proceed {
		return err
	}
	return r.finish(ctx, p, makePlan)
}
