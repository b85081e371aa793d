package report

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/text"
)

// History is tend's journal, with the time for which that is known to be whole.
type History struct {
	Journal events.Journal
	Known   accounting.Period
	// Absent says why there is none.
	Absent string
}

// LoadHistory reads that of a cell.
func LoadHistory(commonDir string, now time.Time) History {
	journal, err := events.Load(commonDir)
	saved, statError := os.Stat(events.Path(commonDir))
	if err != nil {
		return History{Absent: err.Error()}
	} else if statError != nil || len(journal.Cards) == 0 {
		return History{Absent: "gpusensor tend, which keeps their history, has not run or has seen no card"}
	}
	tended := saved.ModTime()
	if lock, err := os.Stat(plan.TendPath(commonDir)); err == nil {
		tended = later(tended, lock.ModTime())
	}
	if now.Sub(tended) < plan.TendSilence {
		tended = now
	}
	known := accounting.Period{Since: journal.Since, Until: tended}
	return History{Journal: journal, Known: known}
}

func (h History) covers(p accounting.Period) bool {
	return h.Absent == "" && !p.Since.Before(h.Known.Since) && !p.Until.After(h.Known.Until)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// condition is that of a card from a time on.
type condition struct {
	since                            time.Time
	isInstalled, isFaulty, isDrained bool
}

// card is one in one host.
type card struct {
	name, model string
	events      []events.Event
	now         condition
	// conditions has the oldest first, which is since ever.
	conditions []condition
}

// cards returns all that the journal has, now or in its events.
func (h History) cards() (all []card) {
	type place struct {
		host, uuid string
		index      int
	}
	byPlace := map[place]*card{}
	find := func(host string, c events.Card) *card {
		at := place{host: host, uuid: c.UUID}
		if c.UUID == "" {
			at.index = c.Index
		}
		if byPlace[at] == nil {
			byPlace[at] = &card{}
		}
		found := byPlace[at]
		found.model = cmp.Or(modelName(c.Model), found.model)
		found.name = text.Line(strings.TrimSpace(fmt.Sprintf("%s:%d %s", host, c.Index, found.model)))
		return found
	}
	history, _ := h.Journal.History(events.Filter{}) // which fails only for a card's name
	for _, e := range history.Events {
		if e.Card != nil && len(e.Hosts) == 1 {
			c := find(e.Hosts[0], *e.Card)
			c.events = append(c.events, e)
		}
	}
	for host, cards := range h.Journal.Cards {
		for _, known := range cards {
			c := find(host, known.Card)
			c.now.isInstalled, c.now.isDrained = true, known.IsDrained
		}
	}
	for _, trouble := range h.Journal.Troubles {
		if trouble.IsTold && trouble.Name == events.OutOfService && trouble.Card != nil && len(trouble.Hosts) == 1 {
			find(trouble.Hosts[0], *trouble.Card).now.isFaulty = true
		}
	}
	for at, c := range byPlace {
		// If it has never answered, only its fault shows that it is there, and no event its going.
		if c.replay(); at.uuid == "" {
			c.conditions[len(c.conditions)-1].isFaulty = c.now.isFaulty
			for i := range c.conditions {
				c.conditions[i].isInstalled = c.conditions[i].isFaulty
			}
		}
		all = append(all, *c)
	}
	slices.SortFunc(all, func(a, b card) int { return cmp.Compare(a.name, b.name) })
	return all
}

// replay works out the conditions. The first is the opposite of what the oldest event of each sort
// has changed, and as now where there is no such event.
func (c *card) replay() {
	state := c.now
	for _, e := range slices.Backward(c.events) {
		if flag, value := state.changedBy(e); flag != nil {
			*flag = !value
		}
	}
	c.conditions = []condition{state}
	for _, e := range c.events {
		if flag, value := state.changedBy(e); flag != nil {
			*flag, state.since = value, e.Time
			if e.Kind == events.Removed { // which ends its troubles without an event
				state.isFaulty, state.isDrained = false, false
			}
			c.conditions = append(c.conditions, state)
		}
	}
}

// changedBy returns the flag that the event sets, if any, and its new value.
func (c *condition) changedBy(e events.Event) (flag *bool, value bool) {
	switch {
	case e.Kind == events.Added, e.Kind == events.Removed:
		return &c.isInstalled, e.Kind == events.Added
	case e.Kind == events.Drained, e.Kind == events.Resumed:
		return &c.isDrained, e.Kind == events.Drained
	case e.Name == events.OutOfService:
		return &c.isFaulty, e.Kind == events.Broken
	}
	return nil, false
}

// cardTime is in seconds. A card that is both faulty and drained counts as faulty.
type cardTime struct{ installed, faulty, drained float64 }

func (c *card) timeIn(p accounting.Period) (t cardTime) {
	until := p.Until
	for _, state := range slices.Backward(c.conditions) {
		from := later(state.since, p.Since)
		if !from.Before(until) {
			continue
		}
		seconds := until.Sub(from).Seconds()
		if until = from; !state.isInstalled {
			continue
		}
		if t.installed += seconds; state.isFaulty {
			t.faulty += seconds
		} else if state.isDrained {
			t.drained += seconds
		}
	}
	return t
}
