package setup

import (
	"context"

	"gpusensor/internal/admin/plan"
)

// checkpoint is how far a run can be taken back: to its start, or to the last hooks that it has added.
type checkpoint struct {
	state plan.State
	// steps is the number that had been taken by then.
	steps int
}

func isForHooks(step plan.Step) bool { return step.Stage == plan.AfterSiteFile }

// takeBack is for a run that was stopped by what only the sensors could tell.
func (u *run) takeBack(ctx context.Context, to checkpoint, cause error) {
	if to.steps > 0 {
		u.say("note: the scopes of the cover that were set up before this one stay")
	}
	taken := u.Outcome.taken[to.steps:]
	if len(taken) == 0 {
		return
	}
	u.say("Taking back this run's changes: %v", cause)
	undo := func(ctx context.Context) (plan.Plan, error) {
		state, err := u.readForSetup(ctx, &u.goal)
		if err != nil {
			return plan.Plan{}, err
		}
		state.UsageFolder = checkFolderForRecords(folderMadeBy(taken))
		return plan.Diff(state, plan.WantUndone(taken, to.state, state)), nil
	}
	p, err := undo(ctx)
	if err == nil {
		err = u.finish(ctx, p, undo)
	}
	if err != nil {
		u.say("note: not all were taken back: %v", err)
	}
}

// folderMadeBy returns that for usage records, or "".
func folderMadeBy(steps []plan.Step) string {
	for _, step := range steps {
		if c := step.Changes[0]; c.Kind == plan.FolderKind {
			return c.Object
		}
	}
	return ""
}
