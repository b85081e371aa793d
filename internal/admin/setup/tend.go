package setup

import (
	"context"
	"slices"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
)

// Tend takes the steps that need nobody's consent, given the cluster as it has just been read, with its
// supplies. It returns the plan for that state, also with an error.
func (r Runner) Tend(
	ctx context.Context, goals []plan.Goal, state plan.State, lock Lock,
) (first plan.Tended, err error) {
	if !state.SharesWithQmaster {
		return first, hint.Errorf("run it on qmaster's host", "%s is on a disk of this host's own", r.commonDir())
	}
	if _, isSetUp := state.Intent(); !isSetUp || state.SetUpAt.IsZero() {
		return first, hint.Errorf("run gpusensor setup", "none of the hosts that setup was asked for is left")
	}
	if state.Stored.Digest == "" { // without it, the queues of shared cards would pass for left over
		return first, hint.Errorf("put it back from a backup, or run gpusensor setup with the flags that it has had",
			"%s is gone, and only that has all that setup was asked for", site.Path(r.commonDir()))
	}
	memory, began := lock.Memory(), state.Now
	if err := r.reviseRecord(&state); err != nil {
		return first, err
	}
	if state.HasCopies() {
		if state.Reservations, err = r.reader().Qstat().Reservations(ctx); err != nil {
			return first, err
		}
	}
	if first, err = plan.Tend(goals, state, memory); err != nil {
		return first, err
	} else if r.DryRun {
		return first, r.Take(ctx, first.Plan)
	} else if first.Steps == nil {
		return first, lock.Remember(first.Memory)
	}
	var last []plan.Step
	for range 2 * (len(goals) + 1) {
		if state, err = r.read(ctx, goals[0].Consumable); err != nil {
			return first, err
		}
		state.Now = began // the time that these steps take is none that execd has had
		t, err := plan.Tend(goals, state, memory)
		if err != nil {
			return first, err
		}
		if memory, err = t.Memory, lock.Remember(t.Memory); err != nil || t.Steps == nil {
			return first, err
		} else if slices.EqualFunc(t.Steps, last, plan.Step.Equal) {
			// qconf exits with 0 for some changes that it has not made.
			return first, hint.Errorf("see qmaster's messages file",
				"after the changes this is still to do: %s", last[0].Summary)
		}
		if last, err = t.Steps, r.apply(ctx, &t.Plan, plan.AfterSiteFile); err != nil {
			return first, err
		}
	}
	return first, nil // the hosts keep changing, and the next run goes on
}

// Take takes the steps of a plan that needs nobody's consent, and no record.
func (r Runner) Take(ctx context.Context, p plan.Plan) error {
	if r.DryRun {
		r.Outcome.add(p.Steps...)
		return nil
	}
	return r.apply(ctx, &p, plan.AfterSiteFile)
}
