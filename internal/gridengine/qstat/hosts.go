package qstat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
)

// Offers reads what each execution host has and has free, in one call. qhost shows values as
// the scheduler sees them, so the offers have no Stored kind, and only the Capacities of queues
// whose slots are cards.
func (c Client) Offers(ctx context.Context, s site.Site) (offers site.Offers, err error) {
	hosts, err := c.qhost(ctx, "-q", "-F", nameList(s.Names()))
	for _, host := range hosts {
		offers = append(offers, s.Offer(host.Host))
	}
	return offers, err
}

// valuesOn returns some of one host's.
func (c Client) valuesOn(ctx context.Context, host string, names []string) (Values, error) {
	hosts, err := c.qhost(ctx, "-h", host, "-F", nameList(names))
	if len(hosts) == 0 {
		return nil, err
	}
	return hosts[0].values, err
}

// Capacities returns the counts that are in the host's complex_values, without their amounts.
// It cannot tell while a lower load value hides one.
func (c Client) Capacities(ctx context.Context, host string, s site.Site) (capacities []site.Capacity, err error) {
	if len(s.Counts) == 0 {
		return nil, nil
	}
	values, err := c.valuesOn(ctx, host, s.CountNames())
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name].Source != Consumable {
			return nil, errors.New("a load value hides the capacity")
		}
		capacities = append(capacities, site.Capacity{Name: name, Set: true})
	}
	return capacities, err
}

// Usable returns what qmaster last heard of a host's pools, by the names of their load values.
func (c Client) Usable(ctx context.Context, host string, pools []site.QuotaPool) (map[string]int, error) {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.LoadValue)
	}
	values, err := c.valuesOn(ctx, host, names)
	usable := map[string]int{}
	for name, value := range values {
		// qhost rounds a size to three decimals, and must not seem to have more than was reported.
		if value.Amount > 1<<20 {
			value.Amount *= 0.999
		}
		usable[name] = int(min(value.Amount, 1<<53))
	}
	return usable, err
}

// Orders returns those that are stored for a host with that many cards, oldest first.
func (c Client) Orders(ctx context.Context, host string, cards int) ([]attribute.Order, error) {
	hosts, err := c.qhost(ctx, "-h", host, "-F", nameList(attribute.OrderNames(cards)))
	if err != nil {
		return nil, err
	} else if len(hosts) == 0 {
		return nil, fmt.Errorf("qhost does not list %s", host)
	}
	return site.OrdersIn(hosts[0].Load), nil
}
