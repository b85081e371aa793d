// Package testcluster writes the values of a [model.Cluster] from short texts.
package testcluster

import (
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// Host takes values as "name=value" or, with qstat's level and source, as "name=hf:value", and queues
// as "@name". A later value replaces an earlier one. The host is up, with four sound cards, and each
// queue has eight slots.
func Host(s site.Site, name string, words ...string) qstat.Supply {
	host, supply := cluster.Host{Name: name}, qstat.Supply{Values: qstat.Values{}}
	for word := range strings.FieldsSeq(soundHost + " " + strings.Join(words, " ")) {
		if queue, isQueue := strings.CutPrefix(word, "@"); isQueue {
			host.Instances = append(host.Instances, cluster.Instance{Queue: queue, Host: name})
			supply.Instances = append(supply.Instances,
				qstat.QueueInstance{Name: queue + "@" + name, Queue: queue, Host: name, Slots: 8, Values: qstat.Values{}})
			continue
		}
		key, text, _ := strings.Cut(word, "=")
		value := qstat.NewValue(text, qstat.OfHost, qstat.Consumable)
		if len(text) > 2 && text[2] == ':' {
			value = qstat.NewValue(text[3:], qstat.Level(text[0]), qstat.Source(text[1]))
		}
		host.Load, supply.Values[key] = host.Load.With(key, value.Text), value
	}
	supply.Offer = s.Offer(host)
	supply.EachCard = supply.CardReports(host.Load, supply.Cards)
	return supply
}

var soundHost = "load_avg=0 " + attribute.Cards.Name + "=4 " + attribute.Healthy.Name + "=4"

// Items reads a list such as "gpu=1,h_rt=60".
func Items(request string) []qstat.Item {
	return list.Map(cluster.ParseAssignments(request), func(e cluster.Entry) qstat.Item {
		return qstat.Item{Name: e.Name, Value: e.Value}
	})
}

// Running returns a job of one slot in a queue instance.
func Running(number int, instance, request string) qstat.Row {
	queue, host, _ := strings.Cut(instance, "@")
	return qstat.Row{Number: number, Queue: queue, Host: host, Master: true, Slots: 1, Items: Items(request)}
}
