package setup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/cluster"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
)

// awaited returns the hosts whose first report is still to come.
func awaited(hosts []cluster.Host) []cluster.Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h cluster.Host) bool { return h.Reports() || !h.Up() })
}

// defaultWait allows an interval for execd to learn of the sensor, one for the sensor to
// start the driver and one for a late report, and a margin.
func defaultWait(global cluster.Object) time.Duration {
	interval, err := units.Seconds(global.Get("load_report_time"))
	if err != nil || interval > 3600 {
		interval = 40
	}
	return time.Duration(3*interval+20) * time.Second
}

func (r Runner) awaitReports(ctx context.Context, want Setup) error {
	state, hosts, err := r.read(ctx, want)
	if err != nil {
		return err
	}
	pending := awaited(hosts)
	// A run that was interrupted may have made a configuration that execd has not noticed.
	if slices.ContainsFunc(pending, func(h cluster.Host) bool { return state.Local[h.Name] != nil }) {
		if err := r.Cluster.RewriteGlobal(ctx); err != nil {
			return err
		}
	}
	if want.Wait == 0 {
		want.Wait = defaultWait(state.Global)
	}
	deadline := time.Now().Add(want.Wait)
	var shown int
	var shownAt time.Time
	for len(pending) > 0 && time.Now().Before(deadline) {
		if len(pending) != shown || time.Since(shownAt) > 15*time.Second {
			r.say("waiting up to %v for the first report of %s", time.Until(deadline).Round(time.Second), text.Some(cluster.HostNames(pending)))
			shown, shownAt = len(pending), time.Now()
		}
		time.Sleep(min(500*time.Millisecond+time.Duration(len(pending))*10*time.Millisecond, 10*time.Second))
		if pending, err = r.Cluster.Hosts(ctx, cluster.HostNames(pending)); err != nil {
			return err
		}
		pending = awaited(pending)
	}
	return nil
}

// noteTroubledHosts names the hosts whose reports cannot be used.
func (p *plan) noteTroubledHosts(hosts []cluster.Host) {
	var down []string
	byError := map[string][]string{}
	for _, h := range hosts {
		if !h.Reports() && !h.Up() {
			down = append(down, h.Name)
		} else if reason := h.Load.Get("cuda.strerror"); h.Reports() && !h.Sound() {
			byError[reason] = append(byError[reason], h.Name)
		}
	}
	if down != nil {
		p.note("no report from %s: execd is not heard from; run setup again when it is", strings.Join(down, ", "))
	}
	for _, reason := range slices.Sorted(maps.Keys(byError)) {
		p.note("no values taken from %s: %s", strings.Join(byError[reason], ", "), reason)
	}
}
