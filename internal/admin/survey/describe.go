package survey

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// Lines says what was found, a line for each thing.
func (v Survey) Lines() (lines []string) {
	for _, use := range v.Candidates {
		lines = append(lines, use.describe())
	}
	if lines == nil {
		lines = append(lines, "no consumable is clearly for GPUs")
		for _, use := range v.Suspects {
			lines = append(lines, use.describe())
		}
	}
	for _, use := range v.Markers {
		lines = append(lines, use.Name+" ("+use.Type+") marks hosts, and counts nothing")
	}
	for _, queue := range v.SlotQueues {
		lines = append(lines, queue.describe())
	}
	for _, script := range v.Scripts {
		line := "the site has its own hook " + string(script)
		if SetsVisibleDevices(script) {
			line += ", which sets CUDA_VISIBLE_DEVICES"
		}
		lines = append(lines, line)
	}
	for _, script := range v.LateScripts {
		lines = append(lines,
			script.Program()+" sets CUDA_VISIBLE_DEVICES after the prolog; take that out, or jobs get the wrong cards")
	}
	return lines
}

func hostsOf(amounts map[string]int) string {
	if len(amounts) > 3 {
		return text.Count(len(amounts), "host")
	}
	return strings.Join(slices.Sorted(maps.Keys(amounts)), ", ")
}

func (u Use) describe() string {
	kind := []string{u.Type, "for each " + string(site.PerOf(u.Complex))}
	if u.Shortcut != u.Name {
		kind = append(kind, "shortcut "+u.Shortcut)
	}
	if u.Requestable == "FORCED" {
		kind = append(kind, "FORCED")
	}
	var facts []string
	switch {
	case u.Queues != nil:
		facts = append(facts, "has its capacity in "+text.Some(u.Queues)+" on "+hostsOf(u.Capacities))
	case len(u.Capacities) > 0:
		facts = append(facts, "has a capacity on "+hostsOf(u.Capacities))
	case !u.Global:
		facts = append(facts, "has no capacity")
	}
	if u.Global {
		facts = append(facts, "has a capacity for the whole cluster")
	}
	if u.Quotas != nil {
		facts = append(facts, "is in the quotas "+text.Some(u.Quotas))
	}
	if u.Running+u.Waiting > 0 {
		facts = append(facts, fmt.Sprintf("is requested by %d running and %d waiting jobs", u.Running, u.Waiting))
	}
	return fmt.Sprintf("%s (%s) %s", u.Name, strings.Join(kind, ", "), strings.Join(facts, "; "))
}

func (q SlotQueue) describe() string {
	most := slices.Max(slices.Collect(maps.Values(q.Slots)))
	line := fmt.Sprintf("%s has at most %s on %s", q.Name, text.Count(most, "slot"), hostsOf(q.Slots))
	if q.Environment != "" {
		line += ", and the parallel environment " + q.Environment
	}
	return line
}

// Describe says in one line how the site counts cards. It takes the site with its complexes.
func Describe(s site.Site) string {
	var parts []string
	for _, count := range s.Counts {
		if count.IsGeneral() {
			parts = append(parts, count.Name)
		} else {
			parts = append(parts, fmt.Sprintf("%s (model %s)", count.Name, count.Model))
		}
	}
	if s.SlotQueues != nil {
		parts = append(parts, "the slots of "+strings.Join(s.SlotQueues, ", "))
	}
	if slices.ContainsFunc(s.Counts, func(count site.Count) bool { return !count.Exists() }) {
		return "Cards are to be counted by " + strings.Join(parts, ", ") + "."
	}
	return "Cards are counted by " + strings.Join(parts, ", ") + "."
}
