package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/hardware/source"
)

// wantedIntent returns that of --from, or an empty one, as the other flags edit it.
func wantedIntent(c *cli.Context) (intent plan.Intent, err error) {
	if c.IsSet("from") {
		if intent, err = plan.ReadIntent(c.String("from")); err != nil {
			return intent, err
		}
	}
	scope, shares := plan.Scope{Parallel: c.Bool("parallel")}, []string(nil)
	for name, list := range map[string]*[]string{
		"queue": &scope.Queues, "hosts": &scope.Hosts,
		"count": &intent.Count, "ignore": &intent.Ignore, "share": &shares,
	} {
		if !c.IsSet(name) {
			continue
		}
		if *list, err = listFlag(c, name); err != nil {
			return intent, err
		}
	}
	if scope.Hooks, err = wantedHooks(c); err != nil {
		return intent, err
	}
	if slices.ContainsFunc([]string{"hosts", "queue", "observe", "sensor-only", "parallel"}, c.IsSet) {
		if intent.Cover != nil {
			return intent, usageError(c,
				"%s has a cover, so --hosts, --queue, --observe, --sensor-only and --parallel belong there", c.String("from"))
		}
		intent.Cover = plan.Cover{scope}
	}
	if scope.Queues != nil {
		intent.CopyQueues = scope.Queues[:1]
	}
	if shares != nil {
		if intent.Share, err = parseShares(shares); err != nil {
			return intent, usageError(c, "--share: %v; write it as in node01:2,3,node02:0-1, or node01:none", err)
		}
	}
	setValues(c, &intent)
	if intent.HandsOutParts() && !intent.Cover.Enforces() {
		return intent, usageError(c, "--by-model and --share go neither with --observe nor with --sensor-only")
	}
	return intent, nil
}

func wantedHooks(c *cli.Context) (plan.Hooks, error) {
	switch {
	case c.Bool("observe") && c.Bool("parallel"):
		return "", usageError(c, "--observe does not go with --parallel")
	case c.Bool("sensor-only") && (c.IsSet("queue") || c.Bool("observe") || c.Bool("parallel")):
		return "", usageError(c, "--sensor-only adds no hooks, and so does not go with --queue, --observe or --parallel")
	case c.Bool("sensor-only"):
		return plan.NoHooks, nil
	case c.Bool("observe"):
		return plan.Observe, nil
	}
	return plan.Enforce, nil
}

// setValues takes in the flags that have a single value.
func setValues(c *cli.Context, intent *plan.Intent) {
	if c.IsSet("by-model") {
		intent.ByModel = &plan.ByModel{On: c.Bool("by-model")}
	}
	switches := map[string]**bool{"quota": &intent.Quota, "policy": &intent.Policy, "fair-share": &intent.FairShare}
	for name, value := range switches {
		if c.IsSet(name) {
			*value = new(c.Bool(name))
		}
	}
	for name, value := range map[string]*string{"path": &intent.Path, "usage-dir": &intent.UsageDir} {
		if c.IsSet(name) {
			*value = filepath.Clean(c.String(name))
		}
	}
	intent.Devices = cmp.Or(c.Int("devices"), intent.Devices)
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
