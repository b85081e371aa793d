package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// knownCard is a card as its host has last reported it.
type knownCard struct {
	Card
	// Instances describes its MIG instances.
	Instances string               `json:"instances,omitempty"`
	IsDrained bool                 `json:"drained,omitempty"`
	XIDs      []attribute.XIDCount `json:"xids,omitempty"`
}

// Host is an execution host as it reports now.
type Host struct {
	site.Offer
	Reports []site.CardReport
}

// tellsOfCards is false where what the host leaves out may still be there.
func (h Host) tellsOfCards() bool { return h.Reporting && (h.Cards > 0 || h.Trusted()) }

func (h Host) lists(uuid string) bool {
	return slices.ContainsFunc(h.Reports, func(report site.CardReport) bool { return report.UUID == uuid })
}

// recently is how far back a card's XIDs are counted.
const recently = 30 * 24 * time.Hour

// followCards returns what has happened to a host's cards, and notes them as they are now.
// isSettled says that tend has nothing more to change there, so that new cards can be told of.
func (j *Journal) followCards(now time.Time, h Host, isSettled bool) (events []Event) {
	before := j.Cards[h.Host]
	cards := make([]knownCard, len(h.Reports))
	for i, report := range h.Reports {
		cards[i] = cardOf(i, report, before)
	}
	isWhole := h.Trusted() && !slices.ContainsFunc(cards, func(c knownCard) bool { return c.UUID == "" })
	mayChange := isSettled && isWhole
	var kept []knownCard
	for _, old := range before {
		if at := indexOf(cards, old.UUID); at < 0 && mayChange {
			events = append(events, old.event(now, Removed, h.Host, "is gone"))
		} else if at < 0 {
			kept = append(kept, old)
		}
	}
	for i, card := range cards {
		old, at := card, indexOf(before, card.UUID)
		switch {
		case at >= 0:
			old = before[at]
		case card.UUID == "" || !isSettled:
			continue
		default:
			old.XIDs, old.IsDrained = nil, false
			events = append(events, card.event(now, Added, h.Host, "is new%s", text.Prefixed(", with ", card.Instances)))
		}
		if !mayChange || !h.Reports[i].Healthy {
			card.Instances = old.Instances
		} else if card.Instances != old.Instances {
			instances := cmp.Or(card.Instances, "no MIG instances")
			events = append(events, card.event(now, Repartitioned, h.Host, "has %s now", instances))
		}
		events = append(events, j.newXIDs(h.Host, card, old.XIDs)...)
		if drain := h.Reports[i].Drain; card.IsDrained && !old.IsDrained {
			events = append(events, card.event(now, Drained, h.Host, "was drained %s: %s", drain.Origin(), drain.Reason))
		} else if old.IsDrained && !card.IsDrained {
			events = append(events, card.event(now, Resumed, h.Host, "is no longer drained"))
		}
		kept = append(kept, card)
	}
	if j.Cards[h.Host] = kept; kept == nil {
		delete(j.Cards, h.Host)
	}
	return events
}

// cardOf takes a card that does not answer for the one that was at its place.
func cardOf(index int, report site.CardReport, before []knownCard) knownCard {
	card := knownCard{
		Card: Card{index, report.UUID, report.Model}, IsDrained: report.Drain != nil, XIDs: report.XIDs,
	}
	for _, old := range before {
		if old.UUID == card.UUID || card.UUID == "" && old.Index == index {
			card.UUID, card.Model = old.UUID, cmp.Or(card.Model, old.Model)
			if card.XIDs == nil {
				card.XIDs = old.XIDs
			}
		}
	}
	profiles := map[string]int{}
	for _, instance := range report.Instances {
		profiles[instance.Profile]++
	}
	card.Instances = strings.Join(list.Map(slices.Sorted(maps.Keys(profiles)), func(profile string) string {
		return fmt.Sprint(profiles[profile], " of ", profile)
	}), " and ")
	return card
}

func indexOf(cards []knownCard, uuid string) int {
	return slices.IndexFunc(cards, func(c knownCard) bool { return uuid != "" && c.UUID == uuid })
}

// newXIDs leaves out those that programs cause, and those of a card that has come back to a host
// that still counts them.
func (j *Journal) newXIDs(host string, card knownCard, known []attribute.XIDCount) (events []Event) {
	for _, x := range slices.Backward(card.XIDs) {
		count := x.Count
		if at := slices.IndexFunc(known, func(old attribute.XIDCount) bool { return old.Code == x.Code }); at >= 0 {
			if count -= known[at].Count; count <= 0 && x.Last.After(known[at].Last) { // the host has lost its counts
				count = x.Count
			}
		} else if slices.ContainsFunc(j.Events, func(e Event) bool {
			return e.isAbout(card.UUID) && e.XID == x.Code && !e.Time.Before(x.Last)
		}) {
			continue
		}
		if count <= 0 || attribute.IsProgramsXID(x.Code) {
			continue
		}
		e := card.event(x.Last, XID, host, "raised XID %d", x.Code)
		e.XID, e.Count = x.Code, count
		if total := count + j.recentXIDs(card.UUID, x.Last)[x.Code]; total > 1 {
			e.Message += fmt.Sprintf(", which makes %d in 30 days", total)
		}
		events = append(events, e)
	}
	return events
}

// recentXIDs counts a card's, on any host, by their number.
func (j *Journal) recentXIDs(uuid string, now time.Time) map[int]int {
	counts := map[int]int{}
	for i := range j.Events {
		if e := &j.Events[i]; e.Kind == XID && e.isAbout(uuid) && now.Sub(e.Time) < recently {
			counts[e.XID] += e.Count
		}
	}
	return counts
}

// cardTroubles returns those of a host's cards. An administrator's drain is none.
func (j *Journal) cardTroubles(now time.Time, h Host) (troubles []Event) {
	for i, report := range h.Reports {
		card := cardOf(i, report, j.Cards[h.Host])
		add := func(name, message string) {
			e := card.event(now, Broken, h.Host, "%s", message)
			e.Name, e.Remedy = name, "gpusensor doctor says what to do"
			counts := j.recentXIDs(card.UUID, now)
			for _, code := range slices.Sorted(maps.Keys(counts)) {
				if counts[code] > 1 {
					e.Message += fmt.Sprintf("; it has raised XID %d %d times in 30 days", code, counts[code])
					e.Remedy = "for its vendor: gpusensor events --card " + card.UUID
				}
			}
			troubles = append(troubles, e)
		}
		if report.Live && report.Reason != "" && (report.Drain == nil || !report.Healthy) {
			add(OutOfService, "is out of service: "+report.Reason)
		}
		if report.Slow != "" {
			add(slow, "is slow: "+report.Slow)
		}
	}
	return troubles
}

// The names of a card's troubles.
const (
	OutOfService = "card-out-of-service"
	slow         = "card-slow"
)
