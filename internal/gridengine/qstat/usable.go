package qstat

import (
	"context"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// Usable returns what qmaster last heard of a host's pools, by the names of their load values.
func (c Client) Usable(ctx context.Context, host string, pools []site.Pool) (map[string]int, error) {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.LoadValue)
	}
	document, err := c.run(ctx, "qhost", "-xml", "-h", host, "-F", strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","))
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(document)
	usable := map[string]int{}
	for _, listed := range hosts {
		for _, value := range listed.Load {
			amount, _ := syntax.Number(value.Value)
			// qhost rounds a size to three decimals, and must not seem to have more than was reported.
			if amount > 1<<20 {
				amount *= 0.999
			}
			usable[value.Name] = int(min(amount, 1<<53))
		}
	}
	return usable, err
}
