package plan

import (
	"maps"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// needsWrapper reports whether the host is to have the task wrapper, if it gets hooks at all.
func (v *view) needsWrapper(o site.Offer) bool {
	inQueues := slices.ContainsFunc(o.Queues, func(queue string) bool { return slices.Contains(v.goal.Queues, queue) })
	if v.otherCountOn(o) != "" && !v.CoversQueues(o.Host) { // the site's jobs would lose their cards
		return false
	}
	isAskedFor := inQueues || o.HasGPUs() && (v.goal.coversQueues() || v.goal.Parallel)
	return isAskedFor && v.goal.enforces() && v.covers(o.Host) && o.Reporting
}

// ownShepherds returns the site's own shepherd_cmd of each host, for the task wrapper to run.
func (v *view) ownShepherds() map[string]string {
	own, inherited := map[string]string{}, cluster.Command(v.Global.Get(cluster.ShepherdCmd))
	for _, o := range v.offers {
		present := cluster.Command(v.Setting(o.Host, cluster.ShepherdCmd))
		where := Address{ConfigurationKind, o.Host, cluster.ShepherdCmd}
		hidesGlobal := v.Record.added(where)
		switch {
		case !present.Ours() && v.needsWrapper(o) && (v.goal.coversQueues() || !v.HasWrapper(o.Host)):
			own[o.Host] = string(present)
		case present.Ours() && hidesGlobal && v.needsWrapper(o):
			own[o.Host] = string(inherited.SitesOwn())
		case present.Ours():
			own[o.Host] = v.site.Shepherds[o.Host]
			if v.Stored.Digest == "" { // the site file is lost
				original := cluster.Object{}.With(where.Entry, v.Record.originalOr(where, string(present), ""))
				own[o.Host] = string(cluster.Command(original.Get(where.Entry)).SitesOwn())
			}
		}
	}
	maps.DeleteFunc(own, func(_, command string) bool { return command == "" })
	return nilIfEmpty(own)
}

// wrapsSomeQueues reports whether the host's task wrapper is not to add the hooks to all of its queues.
func (v *view) wrapsSomeQueues(host string) bool {
	return !v.goal.coversQueues() && !v.CoversQueues(host)
}

// hostsThatMustConfine returns the site's ConfiningHosts.
func (v *view) hostsThatMustConfine() []string {
	return v.offers.Where(func(o site.Offer) bool {
		return v.needsWrapper(o) && v.wrapsSomeQueues(o.Host) || v.Stored.MustConfine(o.Host)
	}).Hosts()
}

// wrapperSettings put the task wrapper into the configuration of each of the hosts that needs it, and
// never into the global one: a host without cards need not have the program.
func (v *view) wrapperSettings(hosts site.Offers) (settings Settings) {
	link, usesLink := beside(v.goal.Path, cluster.ShepherdName), false
	for _, o := range hosts.Where(v.needsWrapper) {
		path, present := v.goal.Path, cluster.Command(v.Setting(o.Host, cluster.ShepherdCmd))
		if v.wrapsSomeQueues(o.Host) {
			path, usesLink = link, true
		}
		if callsLink := path == link && !present.Ours() && v.HasWrapper(o.Host); string(present) != path && !callsLink {
			settings.set(Address{ConfigurationKind, o.Host, cluster.ShepherdCmd}, path)
		}
	}
	if usesLink {
		settings.caution("no job can start on a host that lacks the link %s beside the program; the packages have it",
			cluster.ShepherdName)
	} else {
		settings.caution("from then on a job there, in any queue, can open only the cards that it requests; " +
			"--observe shows first which jobs use others")
	}
	for _, command := range slices.Compact(slices.Sorted(maps.Values(v.site.Shepherds))) {
		settings.caution("the task wrapper goes on to run the site's own shepherd_cmd, %s", command)
	}
	if usesLink {
		settings.set(Address{Kind: LinkKind, Object: link}, cluster.ProgramName)
	}
	return settings
}

// checkHostsConfine fails for those on which the task wrapper could not keep jobs to their cards.
func checkHostsConfine(hosts site.Offers) error {
	const leaveOut = "  leave them open: gpusensor setup --hosts OTHERS"
	if old := hosts.Where(func(o site.Offer) bool { return o.Reporting && o.Confinement == "" }).Hosts(); old != nil {
		return hostsError{hint.Errorf(
			"choose one:\n  install this version there, wait for their next report, and run setup again\n"+leaveOut,
			"jobs cannot be kept to their cards on %s, whose gpusensor is older than this one", text.Some(old)), old}
	}
	unable := hosts.Where(site.Offer.CannotConfine)
	if unable == nil {
		return nil
	}
	const choices = "choose one:\n  mend that as gpusensor doctor says there, and run setup again\n" +
		"  run their jobs unconfined: write \"jobs: {confine: true}\" in their configuration, and run setup again\n"
	err := hint.Errorf(choices+leaveOut,
		"jobs cannot be kept to their cards on %s: %s", text.Some(unable.Hosts()), unable[0].Confinement)
	return hostsError{err, unable.Hosts()}
}
