package plan

import (
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// partsToCome is what --by-model and --share have asked of hosts that may not be there yet. The site
// file has only what they have come to.
type partsToCome struct {
	// ByModel is for all hosts, and ByModelGroups for the members of those.
	ByModel       bool     `json:"by_model,omitempty"`
	ByModelGroups []string `json:"by_model_groups,omitempty"`
	// GroupShares has the cards to share on each new member of a @group.
	GroupShares map[string][]int `json:"group_shares,omitempty"`
	CopyQueues  []string         `json:"copy_queues,omitempty"`
}

func isGroup(name string) bool { return strings.HasPrefix(name, "@") }

// with adds a run's intent. After by_model is taken back for any host, new ones get it no more.
func (p partsToCome) with(in Intent) partsToCome {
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
	maps.DeleteFunc(shares, func(name string, cards []int) bool { return !isGroup(name) || len(cards) == 0 })
	if p.GroupShares = nilIfEmpty(shares); in.HandsOutParts() && in.CopyQueues != nil {
		p.CopyQueues = slices.Concat(in.CopyQueues, without(p.CopyQueues, in.CopyQueues))
	}
	return p
}

func (f Files) toCome() partsToCome {
	if f.asked == nil {
		return partsToCome{}
	}
	return f.asked.partsToCome
}

// RememberedGroups returns the host groups of which a plan needs the Members.
func (f Files) RememberedGroups() []string {
	return text.Distinct(f.toCome().ByModelGroups, slices.Collect(maps.Keys(f.toCome().GroupShares)))
}

// remembersByModel reports whether an earlier run has asked for the host's models to be told apart.
func (s *State) remembersByModel(host string) bool {
	isMember := func(group string) bool { return slices.Contains(s.Members[group], host) }
	return s.toCome().ByModel || slices.ContainsFunc(s.toCome().ByModelGroups, isMember)
}

// rememberedShares returns the cards to share on a host that nothing counts yet.
func (s *State) rememberedShares(o site.Offer) (cards []int) {
	for group, shared := range s.toCome().GroupShares {
		if o.Capacities == nil && o.Layout.IsZero() && slices.Contains(s.Members[group], o.Host) {
			cards = text.Distinct(cards, shared)
		}
	}
	return cards
}

// addPartsToCome adds them to an intent that has what the hosts have now.
func (s *State) addPartsToCome(in *Intent) {
	p := s.toCome()
	groups := list.Where(p.ByModelGroups, func(group string) bool { return s.Members[group] != nil })
	if p.ByModel {
		in.ByModel = &ByModel{On: true}
	} else if groups != nil {
		isSplit := func(host string) bool { return s.Stored.Layouts[host].Models != nil && !s.remembersByModel(host) }
		in.ByModel = &ByModel{true, append(groups, list.Where(slices.Sorted(maps.Keys(s.Stored.Layouts)), isSplit)...)}
	}
	// A group stands for its members only where they all still have its cards.
	for group, cards := range p.GroupShares {
		differs := func(host string) bool { return !slices.Equal(in.Share[host], cards) }
		if members := s.Members[group]; members != nil && !slices.ContainsFunc(members, differs) {
			maps.DeleteFunc(in.Share, func(host string, _ []int) bool { return slices.Contains(members, host) })
			in.Share[group] = cards
		}
	}
	if in.HandsOutParts() {
		in.CopyQueues = append(in.CopyQueues, without(list.Where(p.CopyQueues, s.hasQueue), in.CopyQueues)...)
	}
}
