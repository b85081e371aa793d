package setup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// defaultWait allows an interval for execd to learn of the sensor, one for the sensor to
// start the driver and one for a late report, and a margin.
func defaultWait(configuration cluster.Object) time.Duration {
	return 3*plan.LoadInterval(configuration) + 20*time.Second
}

func (u *run) waitLimit() time.Duration { return cmp.Or(u.goal.Wait, defaultWait(u.state.Global)) }

// awaitReports waits for the sensors' first reports, and notes the hosts that stay silent. It fails
// if one of those had reported through the program at another path.
func (u *run) awaitReports(ctx context.Context) (hasWaited bool, err error) {
	wait := u.plan.FirstReports()
	former, moved := u.plan.FormerReports()
	if former != nil {
		pause := 2*plan.LoadInterval(u.state.Global) + 2*time.Second
		u.say("waiting %v for the reports of the former sensor to lapse", pause)
		time.Sleep(pause)
		wait.Hosts = text.Distinct(wait.Hosts, former)
	}
	// An interrupted run without a record may have made a configuration that execd has not noticed.
	hasOwn := func(host string) bool { return u.state.Local[host] != nil }
	if slices.ContainsFunc(wait.Hosts, hasOwn) && !slices.ContainsFunc(u.Outcome.taken, writesGlobal) {
		if _, err := u.Cluster.RewriteGlobal(ctx); err != nil {
			return false, err
		}
	}
	u.goal.Silent, err = u.await(ctx, wait, u.waitLimit())
	isSilent := func(host string) bool { return slices.Contains(u.goal.Silent, host) }
	if lost := list.Where(moved, isSilent); lost != nil {
		u.isRefused, err = true, u.noReportFrom(lost)
	}
	return wait.Hosts != nil, err
}

func writesGlobal(step plan.Step) bool {
	c := step.Changes[0]
	return c.Kind == plan.NoticeKind || c.Kind == plan.ConfigurationKind && c.Object == plan.Global
}

func (u *run) noReportFrom(hosts []string) error {
	return hint.Errorf("check there that `echo | "+u.goal.Path+"` prints a report, then run setup again",
		"no report from %s", strings.Join(hosts, ", "))
}

// awaitSiteFile notes the hosts that need it and do not show it.
func (u *run) awaitSiteFile(ctx context.Context) (hasWaited bool, err error) {
	wait := u.plan.SiteFileForHooks()
	u.goal.WithoutSiteFile, err = u.await(ctx, wait, u.waitLimit())
	return wait.Hosts != nil, err
}

func (u *run) awaitModels(ctx context.Context) error {
	hidden, err := u.await(ctx, u.plan.Models(), u.waitLimit())
	if hidden != nil {
		u.say("note: a load value still hides the models of %s, so no job that names one starts there; "+
			"restart execd there", text.Some(hidden))
	}
	return err
}

// awaitEffect waits until the hosts go by what was set up, so that the next job is covered.
func (u *run) awaitEffect(ctx context.Context) error {
	inForce := time.Now().Add(plan.TimeToConfigure(u.state.Global))
	_, err := u.await(ctx, u.plan.NewSiteFile(), u.waitLimit())
	if left := time.Until(inForce); err == nil && u.changesWrapper && left > 0 {
		u.say("waiting %v for execd to read its configuration", left.Round(time.Second))
		time.Sleep(left)
	}
	return err
}

// await reads the hosts again until none is awaited or the time is up, and returns those that still are.
func (r Runner) await(ctx context.Context, wait plan.Wait, limit time.Duration) ([]string, error) {
	if wait.Hosts == nil {
		return nil, nil
	}
	r.say("waiting up to %v for %s %s", limit, wait.What, text.Some(wait.Hosts))
	quiet := r.Cluster
	quiet.Progress = nil
	for deadline := time.Now().Add(limit); ; {
		start := time.Now()
		hosts, err := quiet.Hosts(ctx, wait.Hosts)
		if wait = wait.Among(hosts); err != nil || wait.Hosts == nil || time.Now().After(deadline) {
			return wait.Hosts, err
		}
		timeLeft := time.Until(deadline).Round(time.Second)
		r.progress(fmt.Sprintf("%v left for %s", timeLeft, text.Count(len(wait.Hosts), "host")))
		time.Sleep(max(500*time.Millisecond, time.Since(start))) // which leaves qmaster half of its time
	}
}

// awaitUnreported waits until no host reports the complexes, since qmaster counts a load value as a use.
func (r Runner) awaitUnreported(ctx context.Context, complexes []string) error {
	if complexes == nil {
		return nil
	}
	hosts, err := r.Cluster.AllHosts(ctx)
	var reported string // by the last host that was looked at and has any
	wait := plan.Wait{What: "the sensor to stop on", IsAwaited: func(h cluster.Host) bool {
		i := slices.IndexFunc(h.Load, func(e cluster.Entry) bool { return slices.Contains(complexes, e.Name) })
		if i >= 0 {
			reported = h.Load[i].Name
		}
		return i >= 0
	}}.Among(hosts)
	if wait.Hosts == nil {
		return err
	}
	// An interrupted run may have removed a configuration that execd still goes by.
	global, err := r.Cluster.RewriteGlobal(ctx)
	if err != nil {
		return err
	}
	left, err := r.await(ctx, wait, defaultWait(global))
	if left == nil {
		return err
	}
	// execd reports only what has changed since qmaster last answered it, and so can fail to take a value back.
	// qmaster keeps that over a plain restart of execd, and drops it only once it takes the host for stopped.
	return hint.Errorf("take any other sensor for these names out of load_sensor, "+
		"or wait for max_unheard if a host is down, "+
		"or else run qconf -ke "+strings.Join(left, ",")+", which leaves the jobs running, and start execd there; "+
		"then run this again",
		"they are still reported by %s, such as %s", strings.Join(left, ", "), reported)
}
