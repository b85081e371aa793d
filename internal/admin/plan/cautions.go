package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// cautionsOfLayouts say what the layouts change for users who name a queue, and for the site's rules that do.
func (v *view) cautionsOfLayouts() (cautions []string) {
	byCaution := map[string][]string{}
	add := func(host, format string, args ...any) {
		caution := fmt.Sprintf(format, args...)
		byCaution[caution] = append(byCaution[caution], host)
	}
	for _, o := range v.targets {
		if models := o.Layout.Models; models != nil {
			first := models[0]
			add(o.Host, "-q %s gets only the %s cards, other queues get none, and no job gets more than %s; "+
				"users who name a queue need -q '%s', or no -q",
				first.Queue, first.Kind.Model, text.Count(first.Cards, "card"), site.FamilyPattern(first.Queue))
		}
		if shares := o.Layout.Shares; shares != nil {
			parent := v.site.Parents[shares[0].Queue]
			add(o.Host,
				"with -w e, through DRMAA or without the JSV, a job with -q %s gets no share; it needs -q '%s', or no -q",
				parent, site.FamilyPattern(parent))
		}
	}
	for _, caution := range slices.Sorted(maps.Keys(byCaution)) {
		cautions = append(cautions, "on "+text.Some(byCaution[caution])+", "+caution)
	}
	cautions = append(cautions, RulesWithoutCopies(v.Cluster.State, v.site)...)
	multiplied := MultipliedCapacities(v.Cluster.State, v.site)
	for _, warning := range slices.Sorted(maps.Keys(multiplied)) {
		cautions = append(cautions, fmt.Sprintf("%s; to hold them to one sum, give %s a capacity with qconf -me",
			warning, text.Some(multiplied[warning])))
	}
	return cautions
}

// RulesWithoutCopies tells of each quota and subordinate_list that names a queue and not its copies.
func RulesWithoutCopies(c cluster.State, s site.Site) (rules []string) {
	check := func(what string, names []string) {
		for _, name := range slices.Sorted(maps.Keys(s.Parents)) {
			covers := func(pattern string) bool { return syntax.Match(pattern, name) }
			if slices.Contains(names, s.Parents[name]) && !slices.ContainsFunc(names, covers) {
				rules = append(rules, fmt.Sprintf("%s names %s, and so does not hold for its copy %s",
					what, s.Parents[name], name))
			}
		}
	}
	for _, set := range c.Quotas {
		for _, rule := range set.ParsedRules() {
			if set.Enabled && !isOurQuota(set) {
				check("the quota "+set.Name, cluster.FilterNames(rule.Queues))
			}
		}
	}
	for _, queue := range c.Queues {
		subordinates := cluster.SplitList(strings.ReplaceAll(queue.Get("subordinate_list"), "=", " "))
		check("the subordinate_list of "+queue.Get("qname"), subordinates)
	}
	return slices.Compact(rules)
}

// MultipliedCapacities returns the hosts for each warning of a queue's capacity that its copies multiply.
func MultipliedCapacities(c cluster.State, s site.Site) map[string][]string {
	hosts := map[string][]string{}
	for _, host := range c.Hosts {
		for _, queue := range s.Layouts[host.Name].Queues() {
			for _, value := range inheritedValues(s, host, s.Parents[queue]) {
				if row, _ := c.Complexes.Find(value.Name); site.PerOf(row) != "" && host.Values.Get(value.Name) == "" {
					warning := fmt.Sprintf("%s has %s=%s, and each of its copies as much again",
						s.Parents[queue], value.Name, value.Value)
					hosts[warning] = slices.Compact(append(hosts[warning], host.Name))
				}
			}
		}
	}
	return hosts
}
