package setup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// pass is what one Scope of an Intent asks for.
type pass struct {
	Complexes
	// Consumable is that of the configuration.
	Consumable string
	// Told has the counts that the administrator has named. Its Queues, unless nil, are the only ones that get the hooks.
	survey.Told
	// Path is where the program is on the hosts.
	Path string
	// UsageDir, unless empty, is the shared folder for usage records, or NoUsageDir.
	UsageDir string
	// LeavesUsageDir plans nothing for that folder, and so never waits for its file server.
	LeavesUsageDir bool
	// Hosts are nil for all.
	Hosts []string
	// Observe makes the hooks only record what they would do, and SensorOnly adds none.
	Observe, SensorOnly bool
	// Parallel puts the task wrapper on the GPU hosts outside the Queues too.
	Parallel bool
	// Replays says that the cover has other scopes, which may have been set up already.
	Replays bool
	// Policy, unless nil, is what the server JSV is installed for.
	Policy *policy.Policy
	Parts
	// Wait bounds each wait for reports; 0 derives it from load_report_time.
	Wait time.Duration
}

// run is one run of a pass.
type run struct {
	pass
	// state is as it was last read, and then as the plan so far will leave it.
	state
	survey survey.Survey
	// site is as it is to be. The counts are chosen once, before anything is changed.
	site    site.Site
	decided bool
	// before is the site as it was stored when the run began, and hadSensor says that some host had the sensor then.
	before    site.Site
	hadSensor bool
	// offers are those of all hosts, and targets those of the hosts to set up.
	offers, targets site.Offers
	// silent are the hosts that did not report in time, and lackFile those that did not show the site file.
	silent, lackFile []string
	// movesSensor says that some host reports through a program at another path.
	movesSensor bool
	// hooked are the hosts that the plan's hooks run on.
	hooked []string
	// tookAllSteps says that the last plan has been applied.
	tookAllSteps bool
	// newWrapper says that this run has changed some host's shepherd_cmd.
	newWrapper bool
	// shareNotes outlast a plan: the next starts from the shares as this one has left them.
	shareNotes plan
}

// Setup gives the cluster what the intent asks for, and adds that to the stored one.
func (r Runner) Setup(ctx context.Context, intent Intent, options Options) error {
	defer r.progress("")
	r.cautioned = map[string]bool{}
	passes, err := r.resolve(ctx, intent.passes(options))
	if err != nil {
		return err
	}
	var last *run
	var hadSensor bool
	for i, want := range passes {
		last = &run{pass: want}
		err = r.runPass(ctx, last)
		hadSensor = hadSensor || last.hadSensor
		// Hosts that have not reported do not undo what the others have got.
		isInForce := err == nil || last.tookAllSteps && slices.ContainsFunc(last.targets, site.Offer.Trusted)
		if isInForce && i == len(passes)-1 && !r.DryRun {
			r.storeIntent(last.state, intent, hadSensor)
		}
		if err != nil {
			return err
		}
	}
	if !r.DryRun {
		r.say("%s", last.leftOpen())
	}
	return nil
}

// resolve replaces the names and @groups of hosts by execution hosts.
func (r Runner) resolve(ctx context.Context, passes []pass) (_ []pass, err error) {
	for i := range passes {
		want := &passes[i]
		if want.Hosts != nil {
			if want.Hosts, err = r.Cluster.Resolve(ctx, want.Hosts); err != nil {
				return nil, err
			}
		}
		if want.ModelHosts != nil {
			if want.ModelHosts, err = r.Cluster.Resolve(ctx, want.ModelHosts); err != nil {
				return nil, err
			}
		}
		if want.Shares, err = r.resolveShares(ctx, *want); err != nil {
			return nil, err
		}
	}
	return passes, nil
}

// runPass installs the sensor, waits for its reports and then makes the changes that need them.
func (r Runner) runPass(ctx context.Context, u *run) (err error) {
	want := u.pass
	makePlan := func(ctx context.Context) (plan, error) {
		if u.state, err = r.read(ctx, want.Consumable); err != nil || u.intentError != nil {
			return plan{}, cmp.Or(err, u.intentError)
		}
		if want.ByModel != nil || len(want.Shares) > 0 || u.stored.Parents != nil {
			if u.queueStates, err = r.qstat().Instances(ctx); err != nil {
				return plan{}, err
			}
		}
		return u.plan()
	}
	p, proceed, err := r.showAndConfirm(ctx, makePlan)
	if !proceed {
		return err
	}
	for _, next := range []struct {
		stage stage
		await func(context.Context, *run) (waited bool, err error)
	}{{atOnce, r.awaitReports}, {afterReports, r.awaitSiteFile}} {
		if err := r.apply(ctx, &p, next.stage); err != nil {
			return err
		}
		waited, err := next.await(ctx, u)
		if waited && err == nil {
			if p, err = makePlan(ctx); err != nil {
				r.say("Setup stops before the hooks, so jobs start as they did.")
			}
		}
		if err != nil {
			return err
		}
	}
	if err := r.finish(ctx, p, makePlan); err != nil {
		return err
	}
	if u.tookAllSteps = true; p.unfinished != nil {
		return p.unfinished
	}
	if err := r.awaitModels(ctx, u); err != nil {
		return err
	}
	if unheard := u.unheard(); len(unheard) > 0 {
		return hint.Errorf("check there that `echo | "+want.Path+"` prints a report, then run setup again",
			"no report from %s", strings.Join(unheard, ", "))
	}
	if err := r.awaitEffect(ctx, u); err != nil {
		return err
	}
	r.say("Set up: %s.", summary(u.targets))
	return nil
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

func (want pass) coversAll() bool { return want.Hosts == nil }

// covers leaves out the hosts that are taken to have neither cards nor the program.
func (u *run) covers(host string) bool {
	return u.coversAll() && !slices.Contains(u.site.Silent, host) || slices.Contains(u.Hosts, host)
}

// enforces reports whether the hooks are to hand out cards, and coversQueues whether in every queue.
func (want pass) enforces() bool     { return !want.SensorOnly && !want.Observe }
func (want pass) coversQueues() bool { return want.enforces() && want.Queues == nil }
