// Package tend is one round of looking after a cluster: read it, make the changes that are safe, note
// what has happened, and tell the administrator.
package tend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/syslog"
)

// Options say which cluster to tend.
type Options struct {
	doctor.Options
	DryRun bool
	Out    io.Writer
}

// Run returns at once if another run is under way. Whatever fails, it does the rest.
func Run(ctx context.Context, options Options) error {
	commonDir := cell.Env(options.Cluster.Env).CommonDir()
	if files, _ := plan.LoadFiles(commonDir, site.DefaultCount, cluster.State{}); files.SetUpAt.IsZero() {
		return hint.Errorf("run gpusensor setup first", "there is nothing to tend: %s has no record of a setup", commonDir)
	}
	var lock setup.Lock
	if options.DryRun {
		lock = setup.OpenWithoutLocking(commonDir)
		defer lock.Release()
	} else {
		var err error
		if lock, err = setup.TakeLock(commonDir); errors.Is(err, setup.ErrTaken) {
			_, _ = fmt.Fprintf(options.Out, "Nothing was done: %v.\n", err)
			return nil
		} else if err != nil {
			return err
		}
		defer lock.Release()
		if err := lock.Remember(lock.Memory()); err != nil {
			return err
		}
	}
	found := doctor.ExamineCluster(ctx, options.Options)
	runner := setup.Runner{Cluster: options.Cluster, Out: io.Discard, DryRun: options.DryRun, Outcome: setup.NewOutcome()}
	changed, failure := plan.Tended{}, found.Err
	if failure == nil {
		changed, failure = runner.Tend(ctx, found.Goals, found.State, lock)
	}
	// One that cannot be read is left as it is, since it has the history.
	journal, err := events.Load(commonDir)
	journal.Add(actions(runner.Outcome)...)
	observed := observationOf(found, changed)
	hasFiles := found.State.SharesWithQmaster && found.State.Stored.Digest != ""
	if found.Err == nil && found.Policy != nil && hasFiles { // doctor has findings for the others
		failure = errors.Join(failure, new(round{
			Options: options, ctx: ctx, runner: runner, state: found.State, observed: &observed, journal: &journal,
			rules: found.Policy, dir: tended.In(commonDir), now: found.State.Now,
		}).run())
	} else {
		observed.Unjudged = []string{"records-lacking", "owners-not-mailed"}
	}
	if addFailure(&observed, found, failure); err == nil {
		journal.Observe(observed)
	}
	options.show(journal.Fresh)
	if err == nil && !options.DryRun {
		err = tell(ctx, &journal, found.Events, commonDir)
	}
	return errors.Join(failure, err)
}

// show prints the events of this run, and logs them.
func (o Options) show(fresh []events.Event) {
	for _, e := range fresh {
		if !o.DryRun {
			syslog.Print(e.Line())
		}
	}
	summary := events.History{Events: fresh}.Text()
	if fresh == nil {
		summary = "Nothing to do.\n"
	} else if o.DryRun {
		summary += "Dry run: nothing was changed, noted or told.\n"
	}
	_, _ = io.WriteString(o.Out, summary)
}

// tell saves the journal first, so that a run that is killed tells something twice rather than not at all.
func tell(ctx context.Context, journal *events.Journal, settings *config.Events, commonDir string) error {
	if settings != nil {
		journal.Command = settings.Command
	}
	if err := journal.Save(commonDir); err != nil || !journal.IsDue(time.Now()) {
		return err
	}
	err := events.NewMessage(journal.Unsent).Send(ctx, journal.Command, journal.Cell)
	if err == nil {
		journal.Unsent, journal.SendError = nil, ""
	} else {
		journal.SendError = err.Error()
		err = hint.Errorf("the next run tries again", "cannot tell the administrator: %w", err)
	}
	return errors.Join(err, journal.Save(commonDir))
}
