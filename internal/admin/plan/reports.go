package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/list"
)

// Wait is for something that only the hosts' reports show.
type Wait struct {
	// What goes before the names of the hosts in "waiting for".
	What string
	// Hosts are those that are awaited now; nil if there is nothing to wait for.
	Hosts []string
	// IsAwaited takes a host as it is read later.
	IsAwaited func(cluster.Host) bool
}

// Among returns the wait for those of the hosts that are awaited.
func (w Wait) Among(hosts []cluster.Host) Wait {
	w.Hosts = nil
	for _, host := range hosts {
		if w.IsAwaited(host) {
			w.Hosts = append(w.Hosts, host.Name)
		}
	}
	return w
}

func (w Wanted) wait(what string, among site.Offers, isAwaited func(site.Offer) bool) Wait {
	return Wait{what, among.Where(isAwaited).Hosts(), func(host cluster.Host) bool {
		return isAwaited(w.Site.Offer(host))
	}}
}

func awaitsFirstReport(o site.Offer) bool { return o.Up && !o.Reporting }

// FirstReports is the wait for the sensors.
func (w Wanted) FirstReports() Wait {
	return w.wait("the first report of", w.view.targets, awaitsFirstReport)
}

// SiteFileForHooks is the wait for the hosts whose hooks go by the site file to show that they have it.
func (w Wanted) SiteFileForHooks() Wait {
	v, hooked := w.view, w.view.hookedHosts()
	return w.wait("the site file to reach", v.offers, func(o site.Offer) bool {
		return v.lacksSiteFile(o) && (hooked[o.Host] || v.isHooked(o.Host))
	})
}

// NewSiteFile is the wait for the hosts that have another site file than the one which this run has stored.
func (w Wanted) NewSiteFile() Wait {
	digest := w.view.Stored.Digest
	return w.wait("the site file to reach", w.view.offers, func(o site.Offer) bool {
		return digest != w.view.before.Digest && o.Up && o.Digest != "" && o.Digest != digest
	})
}

// Models is the wait until the scheduler can see those of the hosts that are split by model.
func (w Wanted) Models() Wait {
	return w.wait("the models of", w.view.targets, func(o site.Offer) bool {
		return o.Up && o.HidesModels() && !w.view.lacksSiteFile(o)
	})
}

// Targets returns the offers of the hosts to set up.
func (w Wanted) Targets() site.Offers { return w.view.targets }

// After returns the progress of a run that has begun to make the wanted settings.
func (p Progress) After(w Wanted) Progress {
	p.site, p.before, p.shareNotes = &w.Site, &w.view.before, w.view.shareNotes.all()
	return p
}

// Unheard returns the hosts that should have reported, and have not.
func (w Wanted) Unheard() []string { return list.Where(w.view.goal.Silent, w.view.covers) }

// lacksReportsForHooks reports whether a host that is to get hooks has not shown that it has the
// program. A hook whose program is missing puts queues in error.
func (v *view) lacksReportsForHooks() bool {
	if v.goal.Silent == nil {
		return false
	}
	hooked := v.hookedHosts()
	return slices.ContainsFunc(v.goal.Silent, func(host string) bool { return hooked[host] })
}

// silentHosts takes a host to have no cards if it has not reported, nothing counts any there, and
// the program works elsewhere. Later runs do not wait for it, unless it is named.
func (v *view) silentHosts() []string {
	anyReports := slices.ContainsFunc(v.offers, func(o site.Offer) bool { return o.Reporting })
	return v.offers.Where(func(o site.Offer) bool {
		isNewlySilent := slices.Contains(v.goal.Silent, o.Host) && v.goal.coversAll() && anyReports
		wasAwaited := isNewlySilent || slices.Contains(v.site.Silent, o.Host)
		return wasAwaited && !o.Reporting && o.Capacities == nil && o.Stored == site.Kind{}
	}).Hosts()
}

// noteTroubledHosts names those whose reports cannot be used.
func (v *view) noteTroubledHosts() {
	var down []string
	byError := map[string][]string{}
	for _, o := range v.targets {
		if !o.Reporting && !o.Up {
			down = append(down, o.Host)
		} else if o.Reporting && !o.Trusted() {
			byError[o.ErrorText()] = append(byError[o.ErrorText()], o.Host)
		}
	}
	if down != nil {
		v.notes.add("no report from %s: execd is not heard from; run setup again when it is", strings.Join(down, ", "))
	}
	for _, reason := range slices.Sorted(maps.Keys(byError)) {
		v.notes.add("no values taken from %s: %s", strings.Join(byError[reason], ", "), reason)
	}
}

// LoadInterval returns the load_report_time of a configuration.
func LoadInterval(configuration cluster.Object) time.Duration {
	seconds, err := syntax.Seconds(configuration.Get("load_report_time"))
	if err != nil || seconds > 3600 {
		return 40 * time.Second
	}
	return time.Duration(seconds) * time.Second
}

// TimeToConfigure is how long an execd may take to go by a changed configuration. It learns of that after
// its next load report, and does not show that it has.
func TimeToConfigure(global cluster.Object) time.Duration {
	return LoadInterval(global) + 3*time.Second
}
