package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// Idle returns the cluster that a configuration describes, with all its capacities free. A host that is down
// keeps its stored values and capacities. The closed queue instances all count as disabled.
func Idle(state cluster.State, stored site.Site, closed qstat.Selection) *Cluster {
	c := Cluster{State: state, Site: stored.WithComplexes(state.Complexes), Qmaster: qmasterOf(state)}
	sources := map[string]qstat.Source{}
	for _, row := range state.Complexes.Rows {
		if site.PerOf(row) != "" {
			sources[row.Name] = qstat.Consumable
		}
	}
	store := func(values qstat.Values, entries cluster.Object, level qstat.Level) {
		for _, entry := range entries {
			values[entry.Name] = qstat.NewValue(entry.Value, level, cmp.Or(sources[entry.Name], qstat.Fixed))
		}
	}
	for _, host := range state.Hosts {
		supply := qstat.Supply{Offer: c.Site.Offer(host), Values: qstat.Values{}}
		for _, name := range c.Site.Names() {
			if text := host.Load.Get(name); text != "" {
				supply.Values[name] = qstat.NewValue(text, qstat.OfHost, qstat.Load)
			}
		}
		store(supply.Values, state.GlobalHost.Values, qstat.OfCluster)
		store(supply.Values, host.Values, qstat.OfHost)
		for _, i := range host.Instances {
			instance := qstat.QueueInstance{
				Name: i.Name(), Queue: i.Queue, Host: host.Name, Values: qstat.Values{}, Configuration: i.Object,
			}
			instance.Slots, _ = strconv.Atoi(i.Get("slots"))
			if closed[instance.Name] {
				instance.State = "d"
			}
			store(instance.Values, i.Values(), qstat.OfQueue)
			maps.DeleteFunc(instance.Values, func(name string, own qstat.Value) bool { // the host's hides it
				return own.Source == qstat.Fixed && supply.Values[name].Source == qstat.Fixed
			})
			supply.Instances = append(supply.Instances, instance)
		}
		c.Supplies = append(c.Supplies, supply)
	}
	return new(c.Indexed())
}

// offlineQmaster is a Qmaster that answers from the configuration, and in a job's favour where that does not tell.
type offlineQmaster struct {
	all qstat.Selection
	// offered has the pe_list of each queue instance.
	offered map[string][]string
	environmentList
}

func qmasterOf(state cluster.State) offlineQmaster {
	q := offlineQmaster{qstat.Selection{}, map[string][]string{}, environmentsOf(state)}
	for _, host := range state.Hosts {
		for _, instance := range host.Instances {
			q.all[instance.Name()], q.offered[instance.Name()] = true, cluster.SplitList(instance.Get("pe_list"))
		}
	}
	return q
}

// Select goes only by -pe, and by the queues of -q without their hosts.
func (q offlineQmaster) Select(option, value string) qstat.Selection {
	if option != "-q" && option != "-pe" {
		return q.all
	}
	some, items := qstat.Selection{}, strings.Split(value, ",")
	for name, environments := range q.offered {
		if queue, _, _ := strings.Cut(name, "@"); option == "-q" {
			some[name] = slices.ContainsFunc(items, func(item string) bool { return syntax.MatchQueue(item, queue) })
		} else {
			some[name] = slices.ContainsFunc(environments, func(pe string) bool { return syntax.Match(value, pe) })
		}
	}
	return some
}

func (offlineQmaster) TriedRule(string, int) cluster.AllocationRule { return cluster.RoundRobin }

// environmentList has the parallel environments of a configuration.
type environmentList struct {
	environments []cluster.Object
	rules        cluster.AllocationRules
}

func environmentsOf(state cluster.State) environmentList {
	return environmentList{state.Environments, cluster.RulesOf(state.Environments)}
}

// Environment takes a wildcard too. It is zero unless all that match have one rule.
func (l environmentList) Environment(name string) (found qstat.Environment) {
	rule, agreed := l.rules.Of(name)
	for _, environment := range l.environments {
		if name != "" && agreed && syntax.Match(name, environment.Get("pe_name")) {
			slots, _ := strconv.Atoi(environment.Get("slots"))
			found = qstat.Environment{Rule: rule, Slots: max(found.Slots, slots)}
		}
	}
	return found
}
