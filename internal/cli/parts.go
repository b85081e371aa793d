package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/setup"
	"gpusensor/internal/hardware/source"
)

func wantedParts(c *cli.Context, want setup.Setup) (parts setup.Parts, err error) {
	ifSet := func(name string) *bool {
		if value := c.Bool(name); c.IsSet(name) {
			return &value
		}
		return nil
	}
	parts.ByModel, parts.Quota = ifSet("by-model"), ifSet("quota")
	items, err := listFlag(c, "share")
	if err != nil {
		return parts, err
	}
	if parts.Shares, err = parseShares(items); err != nil {
		return parts, usageError(c, "--share: %v; write it as in node01:2,3,node02:0-1, or node01:none", err)
	}
	sharesSome := slices.Concat(slices.Collect(maps.Values(parts.Shares))...) != nil
	if (c.Bool("by-model") || sharesSome) && (want.SensorOnly || want.Observe) {
		return parts, usageError(c, "--by-model and --share go neither with --observe nor with --sensor-only")
	}
	return parts, nil
}

// parseShares reads items such as "node01:2", "3" and "@a100:0-1". One without a host has that of the item before.
func parseShares(items []string) (map[string][]int, error) {
	shares, host := map[string][]int{}, ""
	for _, item := range items {
		cards := item
		if name, rest, hasHost := strings.Cut(item, ":"); hasHost {
			host, cards = name, rest
		}
		from, to, isRange := strings.Cut(cards, "-")
		if !isRange {
			to = from
		}
		first, firstError := strconv.ParseUint(from, 10, 16)
		last, lastError := strconv.ParseUint(to, 10, 16)
		switch {
		case host == "":
			return nil, fmt.Errorf("%.60q is not a host with its cards", item)
		case strings.EqualFold(cards, "none"):
			shares[host] = nil
		case firstError != nil || lastError != nil || last < first || last >= source.MaxGPUs:
			return nil, fmt.Errorf("%.60q names no card", item)
		default:
			for card := int(first); card <= int(last); card++ {
				shares[host] = append(shares[host], card)
			}
		}
	}
	return shares, nil
}
