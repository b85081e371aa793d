package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// noRemedy is that of a note which only informs.
const noRemedy = ""

func finding(remedy, format string, args ...any) Finding {
	return Finding{Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func (f Finding) on(hosts ...string) Finding {
	f.Hosts = hosts
	return f
}

// when returns one finding if the condition holds.
func when(holds bool, remedy, format string, args ...any) []Finding {
	if !holds {
		return nil
	}
	return []Finding{finding(remedy, format, args...)}
}

// each returns the findings for all items.
func each[Item any](items []Item, find func(Item) []Finding) (found []Finding) {
	for _, item := range items {
		found = append(found, find(item)...)
	}
	return found
}

// about returns one finding for all the items, if there are any. They are the format's first argument.
func about(items []string, remedy, format string, args ...any) []Finding {
	return when(len(items) > 0, remedy, format, append([]any{text.Some(items)}, args...)...)
}

// aboutHosts is about for hosts or queue instances.
func aboutHosts(items []string, remedy, format string, args ...any) []Finding {
	if len(items) == 0 {
		return nil
	}
	hosts := make([]string, len(items))
	for i, item := range items {
		hosts[i] = hostOf(item)
	}
	return []Finding{about(items, remedy, format, args...)[0].on(text.Distinct(hosts)...)}
}

// hostOf takes a host or a queue instance.
func hostOf(item string) string { return item[strings.LastIndex(item, "@")+1:] }

// failures returns a finding for each error that is not nil. The remedy is for those without a hint.
func failures(remedy string, errs ...error) []Finding {
	return each(errs, func(err error) []Finding { return when(err != nil, cmp.Or(hint.Of(err), remedy), "%v", err) })
}

// list returns names as one argument of a Grid Engine command.
func list(names []string) string { return strings.Join(names, ",") }

// groups has items by what they have in common, such as hosts by their error.
type groups map[string][]string

func (g groups) add(key, item string) { g[key] = append(g[key], item) }

// each returns the findings of all groups, in the order of their keys.
func (g groups) each(find func(key string, items []string) []Finding) []Finding {
	return each(slices.Sorted(maps.Keys(g)), func(key string) []Finding { return find(key, g[key]) })
}
