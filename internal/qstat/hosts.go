package qstat

import (
	"context"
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
