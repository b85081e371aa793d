package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
)

// oneModel returns the model for a job that could get several on its hosts: the one with the most cards
// that can serve it alone. It is "" if the job names one, or if the scheduler might never give it that one.
// Grid Engine cannot be asked for "any, but the same on all hosts".
func oneModel(c *model.Cluster, job qstat.Submission) string {
	namesHosts := slices.ContainsFunc(job.Queues, func(queue string) bool { return strings.Contains(queue, "@") })
	if job.Requests(attribute.Model.Name) || namesHosts || slices.ContainsFunc(job.Items, needsQmaster) {
		return ""
	}
	c = openTo(c, job)
	instances := hostsFor(c, job)
	cards := cardsByModel(c, instances)
	if len(cards) < 2 || !haveSameAccess(c, instances) || hasQuotaForSome(c, instances) {
		return ""
	}
	byMostCards := func(a, b string) int { return cmp.Or(cmp.Compare(cards[b], cards[a]), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(cards), byMostCards) {
		if name != "" && name != attribute.Mixed && hostsFor(c, withModel(job, name)) != nil {
			return name
		}
	}
	return ""
}

// wishesForCards reports whether a job has a soft request for cards, hosts or queues, which a model might overrule.
func wishesForCards(job *policy.Job) bool {
	for item := range strings.SplitSeq(job.SoftResources, ",") {
		name, _, _ := strings.Cut(item, "=")
		if attribute.IsOurs(name) || slices.Contains([]string{"h", "hostname", "q", "qname"}, name) {
			return true
		}
	}
	return job.SoftQueues != ""
}

func withModel(job qstat.Submission, name string) qstat.Submission {
	job.Items = append(slices.Clip(job.Items), qstat.Item{Name: attribute.Model.Name, Value: name})
	return job
}

func cardsByModel(c *model.Cluster, instances []*fit.Instance) map[string]float64 {
	type pool struct{ host, model string }
	sizes, cards := map[pool]float64{}, map[string]float64{}
	for _, instance := range instances {
		own := pool{instance.Host, instance.Model()}
		for _, count := range c.Site.OfWholeCards().Counts {
			capacity, _ := instance.Value(count.Name)
			sizes[own] = max(sizes[own], capacity.Amount)
		}
	}
	for pool, size := range sizes {
		cards[pool.model] += size
	}
	return cards
}

// needsQmaster reports whether only that could compare the item with a value.
func needsQmaster(item qstat.Item) bool {
	return item.Per == "" && (&fit.Resource{Item: item}).Relation() == ""
}

// openTo returns the part of the cluster that is open, with the load values that the job asks about.
func openTo(c *model.Cluster, job qstat.Submission) *model.Cluster {
	open := *c
	open.Supplies = nil
	for i, host := range c.Hosts {
		supply := c.Supplies[i]
		supply.Values = maps.Clone(supply.Values)
		for _, item := range job.Items {
			load := host.Load.Get(cmp.Or(model.TotalOf(item.Name), item.Name))
			if _, isStored := supply.Values[item.Name]; !isStored && load != "" {
				supply.Values[item.Name] = qstat.NewValue(load, qstat.OfHost, qstat.Fixed)
			}
		}
		isOpen := func(instance qstat.QueueInstance) bool { return host.Up() && instance.State == "" }
		supply.Instances = list.Where(supply.Instances, isOpen)
		open.Supplies = append(open.Supplies, supply)
	}
	return new(open.Indexed())
}

// haveSameAccess reports whether a job that may use one of the instances may use them all.
func haveSameAccess(c *model.Cluster, instances []*fit.Instance) bool {
	among, kinds := map[string]bool{}, map[string]bool{}
	for _, instance := range instances {
		among[instance.Name] = true
	}
	for _, host := range c.Hosts {
		for _, instance := range host.Instances {
			if among[instance.Name()] {
				forced := list.Where(slices.Concat(host.Values, instance.Values()), func(value cluster.Entry) bool {
					row, _ := c.Complexes.Find(value.Name)
					return row.Requestable == "FORCED" && !c.Site.HasCount(row.Name)
				})
				kinds[fmt.Sprint(host.Access, cluster.AccessOf(instance.Object), instance.Get("qtype"), forced)] = true
			}
		}
	}
	return len(kinds) == 1
}

// hasQuotaForSome reports whether a rule of the site's may keep a job from some of the instances, and not from all.
func hasQuotaForSome(c *model.Cluster, instances []*fit.Instance) bool {
	for _, set := range c.Quotas {
		for _, rule := range set.ParsedRules() {
			if !set.Enabled || site.IsSetupsRule(rule.Name) {
				continue
			}
			isNotAll := func(name string) bool { return name != "*" }
			namesHosts := slices.ContainsFunc(cluster.FilterNames(rule.Hosts), isNotAll)
			use := qstat.QuotaUse{QuotaFilters: rule.QuotaFilters}
			covered := list.Where(instances, func(s *fit.Instance) bool { return use.CoversQueue(s.Queue) })
			// With a limit for each queue, a job may fit only in several.
			isForEach := rule.Queues != nil && strings.HasPrefix(rule.Queues[0], "{")
			isElsewhere := func(s *fit.Instance) bool { return s.Queue != covered[0].Queue }
			limitsQueuesApart := isForEach && slices.ContainsFunc(covered, isElsewhere)
			differs := namesHosts || len(covered) < len(instances) || limitsQueuesApart
			if len(covered) > 0 && differs {
				return true
			}
		}
	}
	return false
}
