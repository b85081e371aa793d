package events

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

const timeLayout = "2006-01-02 15:04"

// Filter chooses events. What it leaves empty lets all through.
type Filter struct {
	Hosts []string
	// Cards are UUIDs, or HOST:N for the card that was last seen there.
	Cards        []string
	Since, Until time.Time
}

// History is the JSON of "gpusensor events".
type History struct {
	Version int     `json:"version"`
	Events  []Event `json:"events"`
}

// History returns the events that pass, the oldest first. It fails for a card that the journal does not know.
func (j *Journal) History(f Filter) (History, error) {
	var uuids []string
	for _, name := range f.Cards {
		uuid := j.uuidOf(name)
		if uuid == "" {
			return History{}, hint.Errorf("give its UUID or HOST:N, as gpusensor status --cluster --cards shows them",
				"tend has seen no card %.80q", name)
		}
		uuids = append(uuids, uuid)
	}
	h := History{Version: 1, Events: []Event{}}
	for _, e := range j.Events {
		isWanted := func(host string) bool { return cluster.HasHost(f.Hosts, host) }
		isOnHost := f.Hosts == nil || slices.ContainsFunc(e.Hosts, isWanted)
		isInTime := !e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
		if isOnHost && isInTime && (uuids == nil || slices.ContainsFunc(uuids, e.isAbout)) {
			h.Events = append(h.Events, e)
		}
	}
	slices.SortStableFunc(h.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return h, nil
}

func (j *Journal) uuidOf(name string) string {
	host, index, _ := strings.Cut(name, ":")
	for known, cards := range j.Cards {
		for _, card := range cards {
			if card.UUID == name || cluster.SameHost(known, host) && strconv.Itoa(card.Index) == index {
				return card.UUID
			}
		}
	}
	if slices.ContainsFunc(j.Events, func(e Event) bool { return e.isAbout(name) }) {
		return name
	}
	return ""
}

// Text returns a line for each event.
func (h History) Text() string {
	var out strings.Builder
	for _, e := range h.Events {
		fmt.Fprintf(&out, "%s  %-13s  %s\n", e.Time.Local().Format(timeLayout), text.Line(string(e.Kind)), e.Line())
	}
	return out.String()
}
