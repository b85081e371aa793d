package setup

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// quotaDescription marks the sets as setup's.
const quotaDescription = `"gpusensor setup: keeps jobs from GPUs that are out of service"`

func isOurQuota(set cluster.QuotaSet) bool {
	return (set.Name == site.HostQuotaSet || set.Name == site.QueueQuotaSet) && strings.Contains(set.Description, "gpusensor setup")
}

// decideQuota lets the quota cover the GPU hosts whose hooks hand out cards. On any other host
// it would only cost the scheduler time. Where an RSMAP repeats ids, the count is not one of
// cards, so such a host keeps the load value.
func (u *run) decideQuota(p *plan) {
	if u.Quota != nil {
		u.site.NoQuota = !*u.Quota
	}
	if !u.mayWrite && u.Quota == nil {
		return // the sensors could not be told
	}
	var hosts []string
	for i, o := range u.offers {
		host := u.state.Hosts[i]
		covered := slices.Contains(u.stored.QuotaHosts, o.Host)
		if u.covers(o.Host) || u.Quota != nil {
			isCounted := o.Capacities != nil || u.covers(o.Host) && o.Trusted() && o.Cards > 0 && u.survey.OtherCountOn(o, u.site, u.Ignore) == ""
			covered = isCounted && o.HasGPUs() && !slices.ContainsFunc(o.Capacities, site.Capacity.Shared) &&
				slices.ContainsFunc(o.Queues, func(queue string) bool { return !u.isCopy(queue) && u.isEnforced(host, queue) })
		}
		switch count := u.countOutsideQuota(o); {
		case !covered || u.site.NoQuota:
		case count != "":
			p.noteOfHosts("the quota leaves out %s, so a card that is out of service there can cause requeues: the quota covers "+count+
				" only in the queues that have a capacity of it; move the host's capacity to a queue, or give "+count+" the default 0", o.Host)
		default:
			hosts = append(hosts, o.Host)
		}
	}
	u.site.QuotaHosts = hosts
}

// countOutsideQuota returns a count that the host's jobs can take in a queue which its rule does not name, or "".
func (u *run) countOutsideQuota(o site.Offer) string {
	for _, pool := range u.site.Pools(o.Layout) {
		isUnnamed := func(queue string) bool { return !u.isCopy(queue) && !slices.Contains(pool.Queues, queue) }
		if pool.Narrowed && o.OnHost(pool.Count.Name).Set && slices.ContainsFunc(o.Queues, isUnnamed) {
			return pool.Count.Name
		}
	}
	return ""
}

// manyQuotaHosts is the size from which the quota adds half to a scheduling run; see docs/performance.md.
const manyQuotaHosts = 50

// cautionOfQuota is for the step that adds a quota on at most so many hosts.
func (p *plan) cautionOfQuota(hosts int) {
	if hosts >= manyQuotaHosts {
		p.caution("on many GPU hosts the quota slows the scheduler (in a benchmark, 1.5 times with 50 and 5 times with 200); " +
			"where its runs are already long against schedule_interval, use --quota=false")
	}
}

// QuotaSets returns the resource quota sets that the site needs.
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
	return slices.DeleteFunc([]cluster.QuotaSet{ofHosts, ofQueues}, func(set cluster.QuotaSet) bool { return set.Rules == nil })
}

// poolDefinitions returns the complexes for the load values that the quota goes by.
func poolDefinitions(s site.Site) (rows []qconf.Complex) {
	defined := map[string]bool{attribute.Usable.Name: true}
	for _, host := range s.QuotaHosts {
		for _, pool := range s.Pools(s.Layouts[host]) {
			row := qconf.Complex{Name: pool.LoadValue, Shortcut: pool.LoadValue, Type: "INT", Relation: "<=", Requestable: "YES", Consumable: "NO", Default: "0", Urgency: "0"}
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

// planQuotas makes setup's resource quota sets those that the site needs. It replaces a set by
// removing and adding it: "qconf -Mrqs" with a file can replace all of the cluster's.
func (s *state) planQuotas(p *plan, needs site.Site) error {
	wanted := QuotaSets(needs)
	for _, set := range s.Quotas {
		if isOurQuota(set) && !slices.ContainsFunc(wanted, set.Equal) {
			p.changeUnrecorded("remove the resource quota "+set.Name, Change{Address{Kind: quotaKind, Object: set.Name}, set.String(), ""})
		}
	}
	for _, set := range wanted {
		if slices.ContainsFunc(s.Quotas, func(other cluster.QuotaSet) bool { return other.Name == set.Name && !isOurQuota(other) }) {
			return hint.Errorf("rename it with qconf -mrqs, or run setup with --quota=false", "setup needs the name %s for a resource quota, and the site has such a set", set.Name)
		}
		if !slices.ContainsFunc(s.Quotas, set.Equal) {
			say := "add the resource quota " + set.Name + ", which keeps jobs from cards that are out of service: "
			p.changeUnrecorded(say+text.Cut(strings.Join(set.Rules, "; "), 300), Change{Address{Kind: quotaKind, Object: set.Name}, "", set.String()})
			p.cautionOfQuota(len(needs.QuotaHosts))
		}
	}
	s.Quotas = slices.DeleteFunc(slices.Clone(s.Quotas), isOurQuota)
	return nil
}
