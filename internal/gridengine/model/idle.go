package model

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Idle returns a cluster of one configured host without any job, in which anybody may use any queue.
// It has the host's and its queues' slots and complex_values.
func Idle(state cluster.State, s site.Site, host cluster.Host) Cluster {
	valuesOf := func(list cluster.Object, level qstat.Level) qstat.Values {
		values := qstat.Values{}
		for _, entry := range list {
			source := qstat.Consumable
			if definition, found := state.Complexes.Find(entry.Name); found && site.PerOf(definition) == "" {
				source = qstat.Fixed
			}
			values[entry.Name] = qstat.NewValue(entry.Value, level, source)
		}
		return values
	}
	supply := qstat.Supply{Offer: s.Offer(host), Values: valuesOf(host.Values, qstat.OfHost)}
	for _, i := range host.Instances {
		slots, _ := strconv.Atoi(i.Get(site.Slots.Name))
		supply.Instances = append(supply.Instances, qstat.QueueInstance{
			Name: i.Name(), Queue: i.Queue, Host: i.Host, Slots: slots, Values: valuesOf(i.Values(), qstat.OfQueue),
		})
	}
	s.QuotaHosts = nil // all is in service
	return Cluster{State: state, Site: s, Supplies: []qstat.Supply{supply}, Qmaster: idleQmaster(host.Instances)}.Indexed()
}

// idleQmaster answers from the configuration of one host's queue instances.
type idleQmaster []cluster.Instance

func (q idleQmaster) Select(option, value string) qstat.Selection {
	selection := qstat.Selection{}
	for _, i := range q {
		switch option {
		case "-q":
			selection[i.Name()] = qstat.Row{Queues: strings.Split(value, ",")}.MayRunIn(i.Queue)
		case "-pe":
			selection[i.Name()] = slices.Contains(cluster.SplitList(i.Get("pe_list")), value)
		default:
			selection[i.Name()] = true
		}
	}
	return selection
}

func (idleQmaster) Environment(string) qstat.Environment {
	return qstat.Environment{Rule: cluster.OnOneHost}
}

func (idleQmaster) Spreads(string) bool { return false }
