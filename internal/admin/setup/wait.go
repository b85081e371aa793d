package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

func awaitsFirstReport(o site.Offer) bool { return o.Up && !o.Reporting }

func loadInterval(global cluster.Object) time.Duration {
	seconds, err := syntax.Seconds(global.Get("load_report_time"))
	if err != nil || seconds > 3600 {
		return 40 * time.Second
	}
	return time.Duration(seconds) * time.Second
}

// defaultWait allows an interval for execd to learn of the sensor, one for the sensor to
// start the driver and one for a late report, and a margin.
func defaultWait(global cluster.Object) time.Duration {
	return 3*loadInterval(global) + 20*time.Second
}

// awaitReports returns the hosts that stay silent.
func (r Runner) awaitReports(ctx context.Context, want Setup) ([]string, error) {
	state, err := r.Cluster.State(ctx)
	if err != nil {
		return nil, err
	}
	awaited := func(hosts []cluster.Host) []cluster.Host {
		return slices.DeleteFunc(slices.Clone(hosts), func(h cluster.Host) bool { return !want.covers(h.Name) || !awaitsFirstReport(want.Site.Offer(h)) })
	}
	pending := awaited(state.Hosts)
	// An interrupted run may have made a configuration that execd has not noticed.
	if slices.ContainsFunc(pending, func(h cluster.Host) bool { return state.Local[h.Name] != nil }) {
		if err := r.Cluster.RewriteGlobal(ctx); err != nil {
			return nil, err
		}
	}
	pending, err = r.await(ctx, "the first report of", cmp.Or(want.Wait, defaultWait(state.Global)), pending, awaited)
	return cluster.HostNames(pending), err
}

// await reads the hosts again until unfinished leaves none or the time is up, and returns
// those that are left.
func (r Runner) await(ctx context.Context, what string, limit time.Duration, hosts []cluster.Host,
	unfinished func([]cluster.Host) []cluster.Host) (pending []cluster.Host, err error) {
	deadline := time.Now().Add(limit)
	var shown int
	var shownAt time.Time
	for pending = unfinished(hosts); len(pending) > 0 && time.Now().Before(deadline); pending = unfinished(pending) {
		if len(pending) != shown || time.Since(shownAt) > 15*time.Second {
			r.say("waiting up to %v for %s %s", time.Until(deadline).Round(time.Second), what, text.Some(cluster.HostNames(pending)))
			shown, shownAt = len(pending), time.Now()
		}
		time.Sleep(min(500*time.Millisecond+time.Duration(len(pending))*10*time.Millisecond, 10*time.Second))
		if pending, err = r.Cluster.Hosts(ctx, cluster.HostNames(pending)); err != nil {
			return nil, err
		}
	}
	return pending, nil
}

// noteTroubledHosts names the hosts whose reports cannot be used.
func (p *plan) noteTroubledHosts(offers site.Offers) {
	var down []string
	byError := map[string][]string{}
	for _, o := range offers {
		if !o.Reporting && !o.Up {
			down = append(down, o.Host)
		} else if o.Reporting && !o.Trusted() {
			byError[o.Error.Text] = append(byError[o.Error.Text], o.Host)
		}
	}
	if down != nil {
		p.note("no report from %s: execd is not heard from; run setup again when it is", strings.Join(down, ", "))
	}
	for _, reason := range slices.Sorted(maps.Keys(byError)) {
		p.note("no values taken from %s: %s", strings.Join(byError[reason], ", "), reason)
	}
}
