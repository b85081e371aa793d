package qstat

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"gpusensor/internal/cluster"
)

// HostValues are the values that the scheduler has for a host. For a consumable that is
// what is left.
type HostValues struct {
	Name   string
	Up     bool
	Values cluster.Object
}

// Hosts reads the named values of all execution hosts in one call.
func (c Client) Hosts(ctx context.Context, names ...string) ([]HostValues, error) {
	document, err := c.run(ctx, "qhost", "-xml", "-F", strings.Join(names, ","))
	if err != nil {
		return nil, err
	}
	var listing struct {
		Hosts []struct {
			Name      string       `xml:"name,attr"`
			Standard  []namedValue `xml:"hostvalue"`
			Resources []namedValue `xml:"resourcevalue"`
		} `xml:"host"`
	}
	err = decode(document, &listing)
	var hosts []HostValues
	for _, listed := range listing.Hosts {
		host := HostValues{Name: listed.Name}
		for _, v := range listed.Standard {
			host.Up = host.Up || strings.HasSuffix(v.Name, "load_avg") && v.Value != "-"
		}
		for _, v := range listed.Resources {
			host.Values = append(host.Values, cluster.Entry(v))
		}
		if host.Name != "global" {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// HasCapacity reports whether the consumable is in the host's complex_values. It cannot tell
// while a lower load value hides that.
func (c Client) HasCapacity(ctx context.Context, host, consumable string) (bool, error) {
	document, err := c.run(ctx, "qhost", "-xml", "-h", host, "-F", consumable)
	var listing struct {
		Values []struct {
			Dominance string `xml:"dominance,attr"`
		} `xml:"host>resourcevalue"`
	}
	if err = cmp.Or(err, decode(document, &listing)); err != nil || listing.Values == nil {
		return false, err
	}
	if !strings.HasSuffix(listing.Values[len(listing.Values)-1].Dominance, "c") {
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
