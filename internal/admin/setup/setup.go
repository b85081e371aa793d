// Package setup carries out what package plan works out.
//
// Every change goes one way: read, plan, show, record, apply, read back.
package setup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// run is the pursuit of one goal.
type run struct {
	Runner
	goal plan.Goal
	// state is as it was last read, and plan the last that could be made.
	state plan.State
	plan  plan.Plan
	// isRefused says that the run cannot go on with the hosts as they have turned out to be.
	isRefused bool
	// changesWrapper says that some plan has changed a host's task wrapper.
	changesWrapper bool
	// isInForce says that the steps have been taken, even if some hosts have not reported.
	isInForce bool
}

// Setup gives the cluster what the intent asks for, and adds that to the stored one.
func (r Runner) Setup(ctx context.Context, intent plan.Intent, options plan.Options) error {
	return r.withLock(func() error { return r.setUp(ctx, intent, options) })
}

func (r Runner) setUp(ctx context.Context, intent plan.Intent, options plan.Options) error {
	defer r.progress("")
	goals, err := Resolve(ctx, r.Cluster, intent.Goals(options))
	if err != nil {
		return err
	}
	wasSetUp := false
	var start checkpoint
	options = goals[0].Options
	for i, goal := range goals {
		goal.Options = options
		u := &run{Runner: r, goal: goal}
		shown, proceed, err := r.showAndConfirm(ctx, func(ctx context.Context) (plan.Plan, error) {
			p, err := u.makePlan(ctx)
			if i == 0 {
				options = u.goal.Options // so that all scopes get the same path
				wasSetUp = u.state.SensorPath() != ""
			}
			// Beside other steps, the intent is stored without a word.
			if err == nil && i == len(goals)-1 && len(p.Steps) == 0 && !r.Outcome.Changed && p.Unfinished == nil {
				if changes := u.remembered(intent, wasSetUp); u.state.Alters(changes) {
					p.Steps = []plan.Step{{Summary: "store what this run asks for, which tend and later runs go by", Changes: changes}}
				}
			}
			return p, err
		})
		if i == 0 || slices.ContainsFunc(r.Outcome.taken[start.steps:], isForHooks) {
			start = checkpoint{u.state, len(r.Outcome.taken)}
		}
		storesIntent := proceed && len(u.plan.Steps) == 0
		if storesIntent {
			r.sayNotes(shown)
			err = r.apply(ctx, &shown, plan.AtOnce)
		} else if proceed {
			err = u.carryOut(ctx)
		}
		if u.isRefused && !r.DryRun {
			u.takeBack(ctx, start, err)
			return err
		}
		isLast := i == len(goals)-1 && !r.DryRun
		if isLast && !storesIntent && (err == nil || u.isInForce) {
			u.remember(intent, wasSetUp)
		}
		if err != nil {
			return err
		} else if isLast {
			r.say("%s", u.plan.LeftOpen())
		}
	}
	return nil
}

func (u *run) makePlan(ctx context.Context) (_ plan.Plan, err error) {
	if u.state, err = u.readForSetup(ctx, &u.goal); err == nil {
		err = u.reviseRecord(&u.state)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	wanted, err := plan.Want(u.goal, u.state)
	if u.isRefused = err != nil; u.isRefused {
		return plan.Plan{Wanted: wanted}, err
	}
	u.plan = plan.Diff(u.state, wanted)
	u.changesWrapper = u.changesWrapper || slices.ContainsFunc(u.plan.Changes, plan.Change.IsWrapper)
	return u.plan, nil
}

// planAgain goes on from the last plan.
func (u *run) planAgain(ctx context.Context) (plan.Plan, error) {
	u.goal.Progress = u.goal.After(u.plan.Wanted)
	return u.makePlan(ctx)
}

// carryOut installs the sensor, waits for its reports and then makes the changes that need them.
func (u *run) carryOut(ctx context.Context) error {
	waitAfter := []func(context.Context) (bool, error){plan.AtOnce: u.awaitReports, plan.AfterReports: u.awaitSiteFile}
	for stage, await := range waitAfter {
		if err := u.apply(ctx, &u.plan, plan.Stage(stage)); err != nil {
			return err
		}
		if hasWaited, err := await(ctx); err != nil {
			return err
		} else if !hasWaited {
			continue
		}
		if _, err := u.planAgain(ctx); err != nil {
			return err
		}
	}
	last := u.plan
	err := u.finish(ctx, last, u.planAgain)
	if u.isRefused = false; err != nil { // the hooks are in, and stay
		return err
	}
	u.isInForce = slices.ContainsFunc(u.plan.Targets(), site.Offer.Trusted)
	if last.Unfinished != nil {
		return last.Unfinished
	}
	if err := u.awaitModels(ctx); err != nil {
		return err
	}
	if unheard := u.plan.Unheard(); unheard != nil {
		return u.noReportFrom(unheard)
	}
	if err := u.awaitEffect(ctx); err != nil {
		return err
	}
	u.say("Set up: %s.", summary(u.plan.Targets()))
	return nil
}

func (u *run) remember(intent plan.Intent, wasSetUp bool) {
	if err := u.changeFiles(u.remembered(intent, wasSetUp)); err != nil {
		u.say("note: setup --export may lack what this run was asked for: %v", err)
	}
}

// remembered returns the change that adds the intent to the stored one, unless that has it all.
func (u *run) remembered(intent plan.Intent, wasSetUp bool) []plan.Change {
	// Beside its groups, the intent gets the hosts that those stand for.
	shares := map[string][]int{}
	maps.Copy(shares, u.goal.Shares)
	for name, cards := range intent.Share {
		if strings.HasPrefix(name, "@") {
			shares[name] = cards
		}
	}
	intent.Share = shares
	return u.state.Remember(intent, wasSetUp)
}

func summary(offers site.Offers) string {
	withCards := offers.Where(func(o site.Offer) bool { return o.Trusted() && o.Cards > 0 })
	cards := 0
	for _, offer := range withCards {
		cards += offer.Cards
	}
	line := text.Count(cards, "GPU") + " on " + text.Count(len(withCards), "host")
	if uncounted := withCards.Where(func(o site.Offer) bool { return o.Capacities == nil }).Hosts(); uncounted != nil {
		line += "; those of " + text.Some(uncounted) + " are only reported, and not counted or handed out"
	}
	return line
}
