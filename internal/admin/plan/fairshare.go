package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// ticketsOverUrgency is how much more tickets must weigh, or the time that a heavy user's job has waited would
// outweigh them. With much more, they would outweigh a manager's -p too.
const ticketsOverUrgency = 4

// sitesTickets returns how many the site's share tree and functional policy hand out.
func (s *State) sitesTickets() float64 {
	return s.weight("weight_tickets_functional") + s.weight("weight_tickets_share")
}

// MostTickets returns how many the jobs of the first in line get: as many as the site's own policies give all jobs.
func (s *State) MostTickets() int { return int(min(max(s.sitesTickets(), 1000), 1e9)) }

// HasFairShare reports whether setup has been asked for it.
func (f Files) HasFairShare() bool { return f.asked != nil && f.asked.FairShare }

// fairShareSettings leave the weights to a site that has tickets of its own, or has put its weight back.
// waiting are the waitingSettings.
func (v *view) fairShareSettings(waiting Settings) (settings Settings) {
	isOn := v.HasFairShare()
	if asked := v.goal.FairShare; asked != nil && *asked != isOn {
		if isOn = *asked; v.asked != nil {
			intent := *v.asked
			intent.FairShare = isOn
			settings.set(v.intentFile(), asValue(intent))
		}
	}
	if !isOn {
		return append(settings, v.originalWeight(ticketWeight)...)
	}
	if v.site.UsageDir == "" {
		v.notes.add("fair share has no effect without a shared folder for usage records; --usage-dir adds one")
	}
	wanted := ticketsOverUrgency * v.weightWith(waiting, urgencyWeight)
	switch own := v.sitesWeight(ticketWeight); {
	case own >= wanted && own > 0:
		settings = append(settings, v.originalWeight(ticketWeight)...)
	case v.weight(ticketWeight.Entry) >= wanted && v.weight(ticketWeight.Entry) > 0:
	case v.sitesTickets() > 0 || v.wasSetOnce(ticketWeight) && v.HasFairShare():
		if v.goal.FairShare != nil {
			v.notes.add("fair share counts beside urgency only as much as your %s lets tickets count", ticketWeight.Entry)
		}
	default:
		var weight Settings
		weight.set(ticketWeight, fmt.Sprintf("%f", max(wanted, 0.01)))
		weight.caution("override tickets of your own then count for more too")
		settings = append(settings, weight...)
	}
	return settings
}

// fairShareSummary takes a change of the stored intent.
func fairShareSummary(c Change) string {
	var after storedIntent
	if _ = json.Unmarshal([]byte(c.After), &after); after.FairShare {
		return "have gpusensor tend order the waiting GPU jobs by their owners' recent use"
	}
	return "have gpusensor tend take back the tickets of fair share"
}

// ticketsEntry is that of a JobKind.
const ticketsEntry = "override_tickets"

// withoutTended takes back the tickets that tend has given, and removes its files.
func (r *remover) withoutTended() (settings Settings) {
	for _, row := range r.Jobs {
		if row.OverrideTickets != 0 && r.Tickets.Gave(row.Number, row.OverrideTickets) {
			settings.set(Address{JobKind, strconv.Itoa(row.Number), ticketsEntry}, "")
		}
	}
	if r.MayWrite {
		settings.set(Address{Kind: TendedKind, Object: string(tended.In(r.CommonDir))}, "")
	}
	return settings
}

func ticketSteps(changes []Change) (steps []Step) {
	const mostInOneCall = 2000
	for some := range slices.Chunk(changes, mostInOneCall) {
		jobs := list.Map(some, func(c Change) string { return c.Object })
		summary := "take back fair share's tickets from the jobs " + text.Some(jobs)
		steps = append(steps, Step{Summary: summary, Changes: some})
	}
	return steps
}
