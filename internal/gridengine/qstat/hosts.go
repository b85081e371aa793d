package qstat

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

// Offers reads what each execution host has and has free, in one call. qhost shows values as
// the scheduler sees them, so the offers have no Stored kind, and only the Capacities of queues
// whose slots are cards.
func (c Client) Offers(ctx context.Context, s site.Site) (site.Offers, error) {
	document, err := c.run(ctx, "qhost", "-xml", "-q", "-F", strings.Join(s.Names(), ","))
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(document)
	return s.Offers(hosts), err
}

// Instances lists the queue instances. Each has only its slots and its "state", such as E.
func (c Client) Instances(ctx context.Context) (instances []cluster.Instance, err error) {
	document, err := c.run(ctx, "qhost", "-xml", "-q")
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(document)
	for _, host := range hosts {
		instances = append(instances, host.Instances...)
	}
	return instances, err
}

// Stocks is Offers with what is left of each host's slots and memory, and with the values of its
// first cards, up to that many.
func (c Client) Stocks(ctx context.Context, s site.Site, cards int) (stocks []site.Stock, err error) {
	document, err := c.run(ctx, "qhost", "-xml", "-q", "-F", strings.Join(s.StockNames(cards), ","))
	if err != nil {
		return nil, err
	}
	hosts, left, err := parseHostsAndConsumables(document)
	for i, host := range hosts {
		stocks = append(stocks, s.Stock(host, left[i], cards))
	}
	return stocks, err
}

// parseHosts reads the output of "qhost -xml -q -F".
func parseHosts(document []byte) ([]cluster.Host, error) {
	hosts, _, err := parseHostsAndConsumables(document)
	return hosts, err
}

type resourceValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
	// Dominance says where the value comes from: "hc" is the host's consumable, "hl" its load value.
	Dominance string `xml:"dominance,attr"`
}

// parseHostsAndConsumables also returns, for each host, what is left of its own consumables.
func parseHostsAndConsumables(document []byte) (hosts []cluster.Host, left []cluster.Object, err error) {
	var listing struct {
		Hosts []struct {
			Name      string          `xml:"name,attr"`
			Standard  []namedValue    `xml:"hostvalue"`
			Resources []resourceValue `xml:"resourcevalue"`
			Queues    []struct {
				Name   string       `xml:"name,attr"`
				Values []namedValue `xml:"queuevalue"`
			} `xml:"queue"`
		} `xml:"host"`
	}
	err = decode(document, &listing)
	for _, listed := range listing.Hosts {
		host := cluster.Host{Name: listed.Name}
		for _, v := range listed.Standard {
			// Open Cluster Scheduler shows np_load_avg. Either is "-" for a host that is down.
			if strings.HasSuffix(v.Name, "load_avg") && v.Value != "-" {
				host.Load = host.Load.With("load_avg", v.Value)
			}
		}
		var consumables cluster.Object
		for _, v := range listed.Resources {
			entry := cluster.Entry{Name: v.Name, Value: v.Value}
			host.Load = append(host.Load, entry)
			if v.Dominance == "hc" {
				consumables = append(consumables, entry)
			}
		}
		for _, queue := range listed.Queues {
			instance := cluster.Instance{Queue: queue.Name, Host: host.Name}
			for _, v := range queue.Values {
				instance.Object = append(instance.Object, cluster.Entry{Name: strings.TrimSuffix(v.Name, "_string"), Value: v.Value})
			}
			host.Instances = append(host.Instances, instance)
		}
		if host.Name != "global" {
			hosts, left = append(hosts, host), append(left, consumables)
		}
	}
	return hosts, left, err
}

// Capacities returns the counts that are in the host's complex_values, without their amounts.
// It cannot tell while a lower load value hides one.
func (c Client) Capacities(ctx context.Context, host string, s site.Site) (capacities []site.Capacity, err error) {
	if len(s.Counts) == 0 {
		return nil, nil
	}
	document, err := c.run(ctx, "qhost", "-xml", "-h", host, "-F", strings.Join(s.CountNames(), ","))
	var listing struct {
		Values []resourceValue `xml:"host>resourcevalue"`
	}
	if err = cmp.Or(err, decode(document, &listing)); err != nil {
		return nil, err
	}
	for _, value := range listing.Values {
		if !strings.HasSuffix(value.Dominance, "c") {
			return nil, errors.New("a load value hides the capacity")
		}
		capacities = append(capacities, site.Capacity{Name: value.Name, Set: true})
	}
	return capacities, nil
}
