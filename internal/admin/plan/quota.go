package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/qconf"
)

// quotaDescription marks the sets as setup's.
const quotaDescription = `"gpusensor setup: keeps jobs from GPUs that are out of service"`

func isOurQuota(set cluster.QuotaSet) bool {
	hasOurName := set.Name == site.HostQuotaSet || set.Name == site.QueueQuotaSet || isPolicyQuota(set.Name)
	return hasOurName && strings.Contains(set.Description, "gpusensor setup")
}

// quotaHosts returns the GPU hosts whose hooks hand out cards. On any other host the quota would
// only cost the scheduler time.
func (v *view) quotaHosts() (hosts []string) {
	if !v.MayWrite && v.goal.Quota == nil {
		return v.site.QuotaHosts // the sensors could not be told
	}
	for i, o := range v.offers {
		isCovered := slices.Contains(v.Stored.QuotaHosts, o.Host)
		if v.covers(o.Host) || v.goal.Quota != nil {
			isCovered = v.suitsQuota(o, v.Hosts[i])
		}
		if !isCovered || v.site.NoQuota {
			continue
		}
		if count := v.countOutsideQuota(o); count == "" {
			hosts = append(hosts, o.Host)
		} else {
			v.notes.addHost("the quota leaves out %s, so a card that is out of service there can cause requeues: "+
				"the quota covers "+count+" only in the queues that have a capacity of it; "+
				"move the host's capacity to a queue, or give "+count+" the default 0", o.Host)
		}
	}
	return hosts
}

// withRuleHosts returns the site with only the QuotaHosts that the quota's rules are to name. While tend
// runs, a host that has all its cards is left out, and tend alone moves one in or out.
func (v *view) withRuleHosts() site.Site {
	s := v.site
	if !v.IsTended {
		return s
	}
	isNamed, isLeftOut := map[string]bool{}, map[string]bool{}
	for _, set := range list.Where(v.Quotas, isOurQuota) {
		for _, rule := range set.ParsedRules() {
			maps.Copy(isNamed, setOf(cluster.FilterNames(rule.Hosts)))
		}
	}
	for _, o := range v.offers {
		isLeftOut[o.Host] = !isNamed[o.Host]
		if v.goal.forTend != nil && o.Reporting {
			isLeftOut[o.Host] = o.WithholdsNothing
		}
		if !site.CanDoWithoutQuota(s.Pools(o.Layout), o) {
			isLeftOut[o.Host] = false
		}
	}
	s.QuotaHosts = list.Where(s.QuotaHosts, func(host string) bool { return !isLeftOut[host] })
	return s
}

// suitsQuota leaves the load value to a host whose RSMAP repeats ids, since its count is not one of cards.
func (v *view) suitsQuota(o site.Offer, host cluster.Host) bool {
	getsCapacity := v.covers(o.Host) && o.Trusted() && o.Cards > 0 && v.otherCountOn(o) == ""
	isCounted := o.HasGPUs() && (o.Capacities != nil || getsCapacity)
	isEnforced := func(queue string) bool { return !v.isCopy(queue) && v.isEnforced(host, queue) }
	return isCounted && !slices.ContainsFunc(o.Capacities, site.Capacity.Shared) &&
		slices.ContainsFunc(o.Queues, isEnforced)
}

// countOutsideQuota returns a count that the host's jobs can take in a queue which its rule does not name, or "".
func (v *view) countOutsideQuota(o site.Offer) string {
	for _, pool := range v.site.Pools(o.Layout) {
		isUnnamed := func(queue string) bool { return !v.isCopy(queue) && !slices.Contains(pool.Queues, queue) }
		if pool.Narrowed && o.OnHost(pool.Count.Name).Set && slices.ContainsFunc(o.Queues, isUnnamed) {
			return pool.Count.Name
		}
	}
	return ""
}

// manyQuotaHosts is the size from which the quota adds half to a scheduling run; see docs/performance.md.
const manyQuotaHosts = 50

const costOfQuota = "on many GPU hosts the quota slows the scheduler, " +
	"until gpusensor tend keeps it to those that have a bad card"

// describeQuota is for a change that adds or replaces one.
func describeQuota(c Change) string {
	action := "add the resource quota " + c.Object
	if c.Before != "" {
		action = "change the resource quota " + c.Object
	}
	switch {
	case site.IsBudgetSet(c.Object):
		return "set the resource quota " + c.Object + " to what is left of the policy's budgets"
	case isPolicyQuota(c.Object):
		return action + ", for the policy's gpus_at_once"
	}
	return action + ", which keeps jobs from cards that are out of service"
}

// QuotaSets returns the set for hosts and the one for queues, each without rules if the site does not need it.
func QuotaSets(s site.Site) (sets []cluster.QuotaSet) {
	type rule struct {
		name, queues  string
		hosts, limits []string
	}
	var rules []*rule
	for _, host := range s.QuotaHosts {
		for _, pool := range s.Pools(s.Layouts[host]) {
			queues, limit := strings.Join(pool.Queues, ","), pool.Count.Name+"=$"+pool.LoadValue
			if pool.Count.Share {
				// "qsub -w e" ignores load values and takes the limit to be 9999, which as bytes would refuse every
				// share. A shared card's value is all of its bytes or 0, so a slot for each MB does the same.
				limit = site.Slots.Name + "=$" + pool.LoadValue + "*0.000001"
			}
			name := "usable"
			if pool.Queues != nil && pool.LoadValue == attribute.UsableOf(queues) {
				name = queues
			} else if pool.Queues != nil {
				name += "." + strings.Join(pool.Queues, ".")
			}
			at := slices.IndexFunc(rules, func(r *rule) bool { return r.name == name })
			if at < 0 {
				at, rules = len(rules), append(rules, &rule{name: name, queues: queues})
			}
			rules[at].hosts = append(rules[at].hosts, host)
			if !slices.Contains(rules[at].limits, limit) {
				rules[at].limits = append(rules[at].limits, limit)
			}
		}
	}
	ofHosts := cluster.QuotaSet{Name: site.HostQuotaSet, Description: quotaDescription, Enabled: true}
	ofQueues := cluster.QuotaSet{Name: site.QueueQuotaSet, Description: quotaDescription, Enabled: true}
	for _, r := range rules {
		rest := fmt.Sprintf("hosts {%s} to %s", strings.Join(slices.Compact(r.hosts), ","), strings.Join(r.limits, ","))
		if r.queues != "" {
			ofQueues.Rules = append(ofQueues.Rules, fmt.Sprintf("name %s queues %s %s", r.name, r.queues, rest))
		} else {
			ofHosts.Rules = append(ofHosts.Rules, "name "+r.name+" "+rest)
		}
	}
	return []cluster.QuotaSet{ofHosts, ofQueues}
}

// poolDefinitions returns the complexes for the load values that the quota goes by.
func poolDefinitions(s site.Site) (rows []qconf.Complex) {
	defined := map[string]bool{attribute.Usable.Name: true}
	for _, host := range s.QuotaHosts {
		for _, pool := range s.Pools(s.Layouts[host]) {
			row := numberDefinition(pool.LoadValue)
			if pool.Count.Share {
				row.Type = "MEMORY"
			}
			if !defined[row.Name] {
				defined[row.Name], rows = true, append(rows, row)
			}
		}
	}
	return rows
}

func (s *State) quota(name string) (cluster.QuotaSet, bool) {
	if i := slices.IndexFunc(s.Quotas, func(set cluster.QuotaSet) bool { return set.Name == name }); i >= 0 {
		return s.Quotas[i], true
	}
	return cluster.QuotaSet{}, false
}

// wantQuotas returns the settings that make the cluster's sets those of setup's. One without rules is not needed.
func (s *State) wantQuotas(sets ...cluster.QuotaSet) (settings Settings, err error) {
	for _, set := range sets {
		where := Address{Kind: QuotaKind, Object: set.Name}
		switch present, found := s.quota(set.Name); {
		case found && !isOurQuota(present) && set.Rules != nil:
			remedy := "rename it with qconf -mrqs"
			if !isPolicyQuota(set.Name) {
				remedy += ", or run setup with --quota=false"
			}
			return nil, hint.Errorf(remedy, "setup needs the name %s for a resource quota, and the site has such a set", set.Name)
		case set.Rules == nil && isOurQuota(present):
			settings.set(where, "")
		case set.Rules != nil && !set.Equal(present):
			settings.set(where, set.String())
		}
	}
	return settings, nil
}

// quotaSettings are for the sets that keep jobs from cards that are out of service.
func (s *State) quotaSettings(needs site.Site) (Settings, error) {
	settings, err := s.wantQuotas(QuotaSets(needs)...)
	if len(needs.QuotaHosts) >= manyQuotaHosts {
		settings.caution("%s", costOfQuota)
	}
	return settings, err
}

// removalOfQuotas takes out all of setup's and tend's.
func (s *State) removalOfQuotas() (settings Settings) {
	for _, set := range list.Where(s.Quotas, isOurQuota) {
		settings.set(Address{Kind: QuotaKind, Object: set.Name}, "")
	}
	return settings
}
