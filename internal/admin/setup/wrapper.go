package setup

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// needsWrapper reports whether the host is to have the task wrapper, if it gets hooks at all.
func (u *run) needsWrapper(o site.Offer) bool {
	inQueues := slices.ContainsFunc(o.Queues, func(queue string) bool { return slices.Contains(u.Told.Queues, queue) })
	if u.otherCountOn(o) != "" && !u.CoversQueues(o.Host) { // the site's jobs would lose their cards
		return false
	}
	return u.enforces() && u.covers(o.Host) && o.Reporting && (inQueues || o.HasGPUs() && (u.coversQueues() || u.Parallel))
}

// decideWrappers notes the site's own shepherd_cmd of each host, for the task wrapper to run.
func (u *run) decideWrappers() {
	own, inherited := map[string]string{}, cluster.Command(u.Global.Get(cluster.ShepherdCmd))
	for _, o := range u.offers {
		present := cluster.Command(u.Setting(o.Host, cluster.ShepherdCmd))
		hidesGlobal := u.record.added(Address{configurationKind, o.Host, cluster.ShepherdCmd})
		switch {
		case !present.Ours() && u.needsWrapper(o) && (u.coversQueues() || !u.HasWrapper(o.Host)):
			own[o.Host] = string(present)
		case present.Ours() && hidesGlobal && u.needsWrapper(o):
			own[o.Host] = string(inherited.SitesOwn())
		case present.Ours():
			own[o.Host] = u.site.Shepherds[o.Host]
		}
	}
	maps.DeleteFunc(own, func(_, command string) bool { return command == "" })
	u.site.Shepherds = nilIfEmpty(own)
	u.site.Strict = u.offers.Where(func(o site.Offer) bool {
		return u.stored.IsStrict(o.Host) || u.needsWrapper(o) && !u.coversQueues() && !u.CoversQueues(o.Host)
	}).Hosts()
}

// HidingGlobalShepherd returns the hosts whose task wrapper stands for the global shepherd_cmd, and runs another.
func HidingGlobalShepherd(commonDir string, c cluster.Configurations, stored site.Site) (hosts []string) {
	r, _ := loadRecord(commonDir, false)
	inherited := string(cluster.Command(c.Global.Get(cluster.ShepherdCmd)).SitesOwn())
	for _, host := range slices.Sorted(maps.Keys(c.Local)) {
		isOurs := cluster.Command(c.Local[host].Get(cluster.ShepherdCmd)).Ours()
		if isOurs && r.added(Address{configurationKind, host, cluster.ShepherdCmd}) && stored.ShepherdOf(host) != inherited {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// planWrappers puts the task wrapper into the configuration of each of the hosts that needs it, and
// never into the global one: a host without cards need not have the program.
func (u *run) planWrappers(p *plan, hosts map[string]bool) {
	e := newEdit(u.Configurations)
	link := filepath.Join(filepath.Dir(u.Path), cluster.ShepherdName)
	usesLink := false
	for _, o := range u.targets {
		if !hosts[o.Host] || !u.needsWrapper(o) {
			continue
		}
		u.hooked = append(u.hooked, o.Host)
		present := cluster.Command(u.Setting(o.Host, cluster.ShepherdCmd))
		path := u.Path
		if !u.coversQueues() && !u.CoversQueues(o.Host) {
			path, usesLink = link, true
		}
		if callsLink := path == link && !present.Ours() && u.HasWrapper(o.Host); string(present) != path && !callsLink {
			e.setLocal(o.Host, cluster.ShepherdCmd, path)
		}
	}
	if usesLink {
		p.addLink(u.Path, link)
	}
	before := len(p.steps)
	if p.write(e); len(p.steps) == before {
		return
	}
	u.newWrapper = true
	if usesLink {
		p.caution("no job can start on a host that lacks the link %s beside the program; the packages have it", cluster.ShepherdName)
	} else {
		p.caution("from then on a job there, in any queue, can open only the cards that it requests; --observe shows first which jobs use others")
	}
	for _, command := range slices.Compact(slices.Sorted(maps.Values(u.site.Shepherds))) {
		p.caution("the task wrapper goes on to run the site's own shepherd_cmd, %s", command)
	}
}

// checkPromiseHolds fails for hosts on which the task wrapper could not keep jobs to their cards.
func (u *run) checkPromiseHolds(hosts site.Offers) error {
	const leaveOut = "  leave them open: gpusensor setup --hosts OTHERS"
	if old := hosts.Where(func(o site.Offer) bool { return o.Reporting && o.Confinement == "" }).Hosts(); old != nil {
		return hint.Errorf("choose one:\n  install this version there, wait for their next report, and run setup again\n"+leaveOut,
			"jobs cannot be kept to their cards on %s, whose gpusensor is older than this one", text.Some(old))
	}
	failing := hosts.Where(site.Offer.CannotConfine)
	if failing == nil {
		return nil
	}
	return hint.Errorf("choose one:\n  mend that as gpusensor doctor says there, and run setup again\n"+
		"  run their jobs unconfined: write \"jobs: {confine: true}\" in their configuration, and run setup again\n"+leaveOut,
		"jobs cannot be kept to their cards on %s: %s", text.Some(failing.Hosts()), failing[0].Confinement)
}

// addLink makes one of the program's other names, if this host has the program but not that.
func (p *plan) addLink(program, link string) {
	if _, err := os.Stat(link); err == nil {
		return
	}
	if _, err := os.Stat(program); err != nil {
		return
	}
	p.changeUnrecorded("link "+link+" to "+cluster.ProgramName, Change{Address{Kind: linkKind, Object: link}, "", cluster.ProgramName})
}
