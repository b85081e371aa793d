package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

func awaitsFirstReport(o site.Offer) bool { return o.Up && !o.Reporting }

func loadInterval(configuration cluster.Object) time.Duration {
	seconds, err := syntax.Seconds(configuration.Get("load_report_time"))
	if err != nil || seconds > 3600 {
		return 40 * time.Second
	}
	return time.Duration(seconds) * time.Second
}

// defaultWait allows an interval for execd to learn of the sensor, one for the sensor to
// start the driver and one for a late report, and a margin.
func defaultWait(configuration cluster.Object) time.Duration {
	return 3*loadInterval(configuration) + 20*time.Second
}

func (u *run) waitLimit() time.Duration { return cmp.Or(u.Wait, defaultWait(u.Global)) }

// hostsWhere turns a question about a host's offer into one about the host.
func (u *run) hostsWhere(holds func(site.Offer) bool) func(cluster.Host) bool {
	return func(host cluster.Host) bool { return holds(u.site.Offer(host)) }
}

// awaitReports waits for the sensors' first reports, and notes the hosts that stay silent.
func (r Runner) awaitReports(ctx context.Context, u *run) (waited bool, err error) {
	pending := u.targets.Where(awaitsFirstReport).Hosts()
	if u.movesSensor && !u.SensorOnly {
		pause := 2*loadInterval(u.Global) + 2*time.Second
		r.say("waiting %v for the reports of the former sensor to lapse", pause)
		time.Sleep(pause)
		pending = u.targets.Hosts()
	}
	if pending == nil {
		return false, nil
	}
	// An interrupted run may have made a configuration that execd has not noticed.
	if slices.ContainsFunc(pending, func(host string) bool { return u.Local[host] != nil }) {
		if err := r.Cluster.RewriteGlobal(ctx); err != nil {
			return false, err
		}
	}
	u.silent, err = r.await(ctx, "the first report of", u.waitLimit(), pending, u.hostsWhere(awaitsFirstReport))
	return true, err
}

// decideSilent takes a host to have no cards if it has not reported, nothing counts any there, and
// the program works elsewhere. Later runs do not wait for it, unless it is named.
func (u *run) decideSilent() {
	anyReports := slices.ContainsFunc(u.offers, func(o site.Offer) bool { return o.Reporting })
	u.site.Silent = u.offers.Where(func(o site.Offer) bool {
		wasAwaited := slices.Contains(u.site.Silent, o.Host) || slices.Contains(u.silent, o.Host) && u.coversAll() && anyReports
		return wasAwaited && !o.Reporting && o.Capacities == nil && o.Stored == site.Kind{}
	}).Hosts()
}

// unheard returns the hosts that should have reported, and have not.
func (u *run) unheard() []string {
	return slices.DeleteFunc(slices.Clone(u.silent), func(host string) bool { return !u.covers(host) })
}

// awaitEffect waits until the hosts go by what was set up, so that the next job is covered. execd
// learns of a change to its configuration after its next load report, and does not show that it has.
func (r Runner) awaitEffect(ctx context.Context, u *run) (err error) {
	start := time.Now()
	hasOldFile := func(o site.Offer) bool { return o.Up && o.Digest != "" && o.Digest != u.stored.Digest }
	if pending := u.offers.Where(hasOldFile).Hosts(); pending != nil && u.stored.Digest != u.before.Digest {
		_, err = r.await(ctx, "the site file to reach", u.waitLimit(), pending, u.hostsWhere(hasOldFile))
	}
	if left := loadInterval(u.Global) + 3*time.Second - time.Since(start); err == nil && u.newWrapper && left > 0 {
		r.say("waiting %v for execd to read its configuration", left.Round(time.Second))
		time.Sleep(left)
	}
	return err
}

// awaitModels waits until the scheduler can see the models of the hosts that are split by model.
func (r Runner) awaitModels(ctx context.Context, u *run) error {
	awaited := func(o site.Offer) bool { return o.Up && o.HidesModels() && !u.lacksSiteFile(o) }
	pending := u.targets.Where(awaited).Hosts()
	if pending == nil {
		return nil
	}
	pending, err := r.await(ctx, "the models of", u.waitLimit(), pending, u.hostsWhere(awaited))
	if len(pending) > 0 {
		r.say("note: a load value still hides the models of %s, so no job that names one starts there; restart execd there", text.Some(pending))
	}
	return err
}

// await reads the hosts again until none is awaited or the time is up, and returns those that still are.
func (r Runner) await(ctx context.Context, what string, limit time.Duration, pending []string, awaited func(cluster.Host) bool) ([]string, error) {
	deadline := time.Now().Add(limit)
	r.say("waiting up to %v for %s %s", limit, what, text.Some(pending))
	quiet := r.Cluster
	quiet.Progress = nil
	for {
		start := time.Now()
		hosts, err := quiet.Hosts(ctx, pending)
		if err != nil {
			return nil, err
		}
		pending = cluster.HostNames(slices.DeleteFunc(hosts, func(host cluster.Host) bool { return !awaited(host) }))
		if len(pending) == 0 || time.Now().After(deadline) {
			return pending, nil
		}
		r.progress(fmt.Sprintf("%v left for %s", time.Until(deadline).Round(time.Second), text.Count(len(pending), "host")))
		time.Sleep(max(500*time.Millisecond, time.Since(start))) // which leaves qmaster half of its time
	}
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

// awaitUnreported waits until no host reports the complexes, since qmaster counts a load value as a use.
func (r Runner) awaitUnreported(ctx context.Context, complexes []string) error {
	if complexes == nil {
		return nil
	}
	reportsAny := func(h cluster.Host) bool {
		return slices.ContainsFunc(h.Load, func(e cluster.Entry) bool { return slices.Contains(complexes, e.Name) })
	}
	hosts, err := r.Cluster.AllHosts(ctx)
	if hosts = slices.DeleteFunc(hosts, func(h cluster.Host) bool { return !reportsAny(h) }); len(hosts) == 0 {
		return err
	}
	configurations, err := r.Cluster.Configurations(ctx)
	if err != nil {
		return err
	}
	// An interrupted run may have removed a configuration that execd still goes by.
	if err := r.Cluster.RewriteGlobal(ctx); err != nil {
		return err
	}
	left, err := r.await(ctx, "the sensor to stop on", defaultWait(configurations.Global), cluster.HostNames(hosts), reportsAny)
	if len(left) == 0 {
		return err
	}
	return hint.Errorf("take any other sensor for these names out of load_sensor, or wait for max_unheard if a host is down, "+
		"or restart an execd that was once killed with qconf -ke; then run this again", "they are still reported by %s", strings.Join(left, ", "))
}
