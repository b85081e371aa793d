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
// the scheduler sees them, so the offers have no Stored kind or Capacity.
func (c Client) Offers(ctx context.Context, s site.Site) (site.Offers, error) {
	document, err := c.run(ctx, "qhost", "-xml", "-F", strings.Join(s.Names(), ","))
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(document)
	return s.Offers(hosts), err
}

// parseHosts reads the output of "qhost -xml -F".
func parseHosts(document []byte) ([]cluster.Host, error) {
	var listing struct {
		Hosts []struct {
			Name      string       `xml:"name,attr"`
			Standard  []namedValue `xml:"hostvalue"`
			Resources []namedValue `xml:"resourcevalue"`
		} `xml:"host"`
	}
	err := decode(document, &listing)
	var hosts []cluster.Host
	for _, listed := range listing.Hosts {
		host := cluster.Host{Name: listed.Name}
		for _, v := range listed.Standard {
			// Open Cluster Scheduler shows np_load_avg. Either is "-" for a host that is down.
			if strings.HasSuffix(v.Name, "load_avg") && v.Value != "-" {
				host.Load = host.Load.With("load_avg", v.Value)
			}
		}
		for _, v := range listed.Resources {
			host.Load = append(host.Load, cluster.Entry(v))
		}
		if host.Name != "global" {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// HasCapacity reports whether the count is in the host's complex_values. It cannot tell
// while a lower load value hides that.
func (c Client) HasCapacity(ctx context.Context, host string, s site.Site) (bool, error) {
	document, err := c.run(ctx, "qhost", "-xml", "-h", host, "-F", s.Count.Name)
	var listing struct {
		Values []struct {
			Dominance string `xml:"dominance,attr"`
		} `xml:"host>resourcevalue"`
	}
	if err = cmp.Or(err, decode(document, &listing)); err != nil || listing.Values == nil {
		return false, err
	}
	// The dominance says where the value comes from: "hc" is the host's consumable, "hl" its load value.
	dominance := listing.Values[len(listing.Values)-1].Dominance
	if !strings.HasSuffix(dominance, "c") {
		return false, errors.New("a load value hides the capacity")
	}
	return true, nil
}

// QueuesIn lists the queue instances that are in any of the states, such as E.
func (c Client) QueuesIn(ctx context.Context, states string) ([]string, error) {
	document, err := c.run(ctx, "qstat", "-xml", "-f", "-qs", states, "-s", "r")
	var listing struct {
		Names []string `xml:"queue_info>Queue-List>name"`
	}
	if err == nil {
		err = decode(document, &listing)
	}
	return listing.Names, err
}
