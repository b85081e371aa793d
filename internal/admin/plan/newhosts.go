package plan

import (
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// partsForNewHosts is what --by-model and --share have asked of hosts that may not be there yet. The site
// file has only what they have come to.
type partsForNewHosts struct {
	// ByModel is for all hosts, and ByModelGroups for the members of those.
	ByModel       bool     `json:"by_model,omitempty"`
	ByModelGroups []string `json:"by_model_groups,omitempty"`
	// GroupShares has the cards to share on each member of a @group, but for the Unshared hosts,
	// which were last given none.
	GroupShares map[string][]int `json:"group_shares,omitempty"`
	Unshared    []string         `json:"unshared,omitempty"`
	CopyQueues  []string         `json:"copy_queues,omitempty"`
}

func isGroup(name string) bool { return strings.HasPrefix(name, "@") }

// with adds a run's intent. After by_model is taken back for any host, new ones get it no more.
func (p partsForNewHosts) with(in Intent) partsForNewHosts {
	if in.ByModel != nil {
		hosts := in.ByModel.Hosts
		if hosts == nil {
			hosts = in.Cover.Hosts()
		}
		p.ByModel = in.ByModel.On && (p.ByModel || hosts == nil)
		if p.ByModelGroups = text.Distinct(p.ByModelGroups, list.Where(hosts, isGroup)); !in.ByModel.On || p.ByModel {
			p.ByModelGroups = nil
		}
	}
	shares := map[string][]int{}
	maps.Copy(shares, p.GroupShares)
	maps.Copy(shares, in.Share)
	named := slices.Collect(maps.Keys(in.Share))
	hasNone := func(name string) bool { return !isGroup(name) && len(in.Share[name]) == 0 }
	p.Unshared = text.Distinct(without(p.Unshared, named), list.Where(named, hasNone))
	maps.DeleteFunc(shares, func(name string, cards []int) bool { return !isGroup(name) || len(cards) == 0 })
	if p.GroupShares = nilIfEmpty(shares); in.HandsOutParts() && in.CopyQueues != nil {
		p.CopyQueues = slices.Concat(in.CopyQueues, without(p.CopyQueues, in.CopyQueues))
	}
	return p
}

func (f Files) partsForNewHosts() partsForNewHosts {
	if f.asked == nil {
		return partsForNewHosts{}
	}
	return f.asked.partsForNewHosts
}

// splitsAllModels reports whether the cluster looks as --by-model for all hosts leaves it.
func (s *State) splitsAllModels() bool {
	isSplit := func(host cluster.Host) bool { return s.Stored.Layouts[host.Name].Models != nil }
	return slices.ContainsFunc(s.Hosts, isSplit) && !slices.ContainsFunc(s.Hosts, func(host cluster.Host) bool {
		return !isSplit(host) && site.KindIn(host.Values).Model == attribute.Mixed
	})
}

// RememberedGroups returns the host groups of which a plan needs the Members.
func (f Files) RememberedGroups() []string {
	return text.Distinct(f.partsForNewHosts().ByModelGroups,
		slices.Collect(maps.Keys(f.partsForNewHosts().GroupShares)))
}

// remembersByModel reports whether an earlier run has asked for the host's models to be told apart.
func (s *State) remembersByModel(host string) bool {
	isMember := func(group string) bool { return slices.Contains(s.Members[group], host) }
	return s.partsForNewHosts().ByModel || slices.ContainsFunc(s.partsForNewHosts().ByModelGroups, isMember)
}

// rememberedShares returns the cards that earlier runs have asked to share on the host, by its groups.
func (s *State) rememberedShares(host string) (cards []int) {
	if slices.Contains(s.partsForNewHosts().Unshared, host) {
		return nil
	}
	for group, shared := range s.partsForNewHosts().GroupShares {
		if slices.Contains(s.Members[group], host) {
			cards = text.Distinct(cards, shared)
		}
	}
	return cards
}

// addPartsForNewHosts adds them to an intent that has what the hosts have now.
func (s *State) addPartsForNewHosts(in *Intent) {
	p := s.partsForNewHosts()
	isThere := func(group string) bool { return s.Members[group] != nil }
	isSplit := func(host string) bool { return s.Stored.Layouts[host].Models != nil && !s.remembersByModel(host) }
	named := append(list.Where(p.ByModelGroups, isThere), list.Where(cluster.HostNames(s.Hosts), isSplit)...)
	if p.ByModel || s.asked == nil && s.splitsAllModels() {
		in.ByModel = &ByModel{On: true}
	} else if named != nil {
		in.ByModel = &ByModel{true, named}
	}
	// A host is named only where it differs from its groups, and is not still to be set up.
	shares, ofGroups := map[string][]int{}, map[string][]int{}
	for _, group := range list.Where(slices.Collect(maps.Keys(p.GroupShares)), isThere) {
		shares[group] = p.GroupShares[group]
		for _, host := range s.Members[group] {
			ofGroups[host] = text.Distinct(ofGroups[host], p.GroupShares[group])
		}
	}
	for _, host := range s.Hosts {
		o := s.Stored.Offer(host)
		awaitsCapacity := o.Capacities == nil && (!o.Trusted() || o.Cards > 0)
		isNew := awaitsCapacity && in.Share[host.Name] == nil && !slices.Contains(p.Unshared, host.Name)
		if !isNew && !slices.Equal(in.Share[host.Name], ofGroups[host.Name]) {
			shares[host.Name] = append([]int{}, in.Share[host.Name]...)
		}
	}
	in.Share = nilIfEmpty(shares)
	if in.HandsOutParts() {
		in.CopyQueues = append(in.CopyQueues, without(list.Where(p.CopyQueues, s.hasQueue), in.CopyQueues)...)
	}
}
