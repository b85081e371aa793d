package events

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/sys/list"
)

// Observation is the cluster as one run of tend finds it.
type Observation struct {
	Now time.Time
	// IsRead is false if qmaster has not answered. There are then only Problems.
	IsRead bool
	Cell   Cell
	Hosts  []Host
	// Problems are of the kind Broken, and about no card.
	Problems []Event
	// Unjudged are the names of the problems that could not be looked for.
	Unjudged []string
	// Busy are the hosts on which tend has changes to make.
	Busy []string
}

// trouble is something that is wrong, on one host or in the cluster as a whole.
type trouble struct {
	Event
	// IsTold says that it has lasted, and so is in the history. GoneAt is since when it has not been seen.
	IsTold bool      `json:"told,omitempty"`
	GoneAt time.Time `json:"gone_at,omitzero"`
}

func (e *Event) key() string {
	key := e.Name + "/" + strings.Join(e.Hosts, ",")
	if e.Card != nil {
		key += "/" + cmp.Or(e.Card.UUID, strconv.Itoa(e.Card.Index))
	}
	return key
}

func (e *Event) host() string { return cmp.Or(e.Hosts...) }

// Lasting is how long a trouble must be there, or be gone, to count. In less, a host may only have missed a change.
func (c Cell) Lasting() time.Duration { return 2*c.Interval + 3*time.Second }

// longestDelay bounds the wait for tend's changes to a host, and that for more events of the same cause.
const longestDelay = 5 * time.Minute

// Observe adds to the journal what has happened since the last observation. The cards of the first are no news.
func (j *Journal) Observe(o Observation) {
	hosts := map[string]Host{}
	for _, h := range o.Hosts {
		hosts[h.Host] = h
	}
	if o.IsRead {
		j.Cell = o.Cell
		j.noteBusy(o)
		j.followHosts(o, hosts)
	}
	seen, isTroubled := j.troublesIn(o), map[string]bool{}
	for _, e := range seen {
		isTroubled[e.host()] = true
	}
	for key, t := range j.Troubles {
		h, exists := hosts[t.host()]
		_, isSeen := seen[key]
		switch {
		case isSeen:
		case !t.IsTold:
			delete(j.Troubles, key)
		case !o.IsRead, slices.Contains(o.Unjudged, t.Name),
			exists && !h.tellsOfCards() && isTroubled[h.Host]: // what cannot be seen is not mended
			seen[key] = t.Event
		case t.Hosts != nil && !exists, t.Card != nil && t.Card.UUID != "" && indexOf(j.Cards[h.Host], t.Card.UUID) < 0:
			delete(j.Troubles, key) // its going has been told
		case t.Card != nil && t.Card.UUID != "" && !h.lists(t.Card.UUID):
			seen[key] = t.Event
		case t.GoneAt.IsZero():
			t.GoneAt = o.Now
			j.Troubles[key] = t
		}
	}
	j.followTroubles(o.Now, seen)
}

func (j *Journal) noteBusy(o Observation) {
	busy := map[string]time.Time{}
	for _, host := range o.Busy {
		busy[host] = cmp.Or(j.Busy[host], o.Now)
	}
	j.Busy = busy
}

func (j *Journal) isSettling(host string, now time.Time) bool {
	since, isBusy := j.Busy[host]
	return isBusy && now.Sub(since) < longestDelay+j.Cell.Lasting()
}

func (j *Journal) followHosts(o Observation, hosts map[string]Host) {
	isFirst := j.Cards == nil
	if isFirst {
		j.Cards, j.Since = map[string][]knownCard{}, o.Now
	}
	var events []Event
	for _, h := range o.Hosts {
		if h.tellsOfCards() {
			isSettled := isFirst && h.Capacities != nil || !j.isSettling(h.Host, o.Now)
			events = append(events, j.followCards(o.Now, h, isSettled)...)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(j.Cards)) {
		if _, exists := hosts[host]; !exists {
			for _, card := range j.Cards[host] {
				events = append(events, card.event(o.Now, Removed, host, "is gone with its host"))
			}
			delete(j.Cards, host)
		}
	}
	j.Add(list.Where(events, func(e Event) bool { return !isFirst || e.Kind != Added })...)
}

// aboutCards are the names of doctor's checks that say of a host what the troubles of its cards say better.
var aboutCards = []string{"cards-out-of-service", "cards-slow", "sensor-error"}

// troublesIn returns one for each host of each problem, by its key.
func (j *Journal) troublesIn(o Observation) map[string]Event {
	seen, hasBadCard := map[string]Event{}, map[string]bool{}
	for _, h := range o.Hosts {
		for _, e := range j.cardTroubles(o.Now, h) {
			seen[e.key()], hasBadCard[h.Host] = e, true
		}
	}
	for _, problem := range slices.Backward(o.Problems) {
		if problem.Time, problem.Kind = o.Now, Broken; len(problem.Hosts) == 0 {
			problem.Hosts = nil
			seen[problem.key()] = problem
		}
		for _, host := range problem.Hosts {
			e := problem
			e.Hosts = []string{host}
			if !hasBadCard[host] || !slices.Contains(aboutCards, e.Name) || j.Troubles[e.key()].IsTold {
				seen[e.key()] = e
			}
		}
	}
	return seen
}

// followTroubles puts in the history those that have lasted, and those that have stayed away.
func (j *Journal) followTroubles(now time.Time, seen map[string]Event) {
	if j.Troubles == nil {
		j.Troubles = map[string]trouble{}
	}
	for key, e := range seen {
		t, isKnown := j.Troubles[key]
		if t.GoneAt = (time.Time{}); !t.IsTold {
			if isKnown {
				e.Time = t.Time
			}
			t.Event = e
		}
		j.Troubles[key] = t
	}
	var events []Event
	for _, key := range slices.Sorted(maps.Keys(j.Troubles)) {
		switch t := j.Troubles[key]; {
		case !t.IsTold && now.Sub(t.Time) >= j.Cell.Lasting() && !j.isSettling(t.host(), now):
			t.IsTold = true
			j.Troubles[key], events = t, append(events, t.Event)
		case !t.GoneAt.IsZero() && now.Sub(t.GoneAt) >= j.Cell.Lasting():
			delete(j.Troubles, key)
			events = append(events, t.mended())
		}
	}
	j.Add(joined(events)...)
}

func (t trouble) mended() Event {
	endings := map[string]string{OutOfService: "is back in service", slow: "is no longer slow"}
	message := cmp.Or(endings[t.Name], t.Name+" is mended")
	return Event{Time: t.GoneAt, Kind: Mended, Name: t.Name, Hosts: t.Hosts, Card: t.Card, Message: message}
}

// joined makes one of the events that differ only in their hosts and times.
func joined(events []Event) (all []Event) {
	type likeness struct {
		kind          Kind
		name, message string
	}
	index := map[likeness]int{}
	for _, e := range events {
		like := likeness{e.Kind, e.Name, e.Message}
		if at, found := index[like]; found && e.Card == nil {
			all[at].Hosts = slices.Concat(all[at].Hosts, e.Hosts)
		} else {
			index[like], all = len(all), append(all, e)
		}
	}
	return all
}

// IsDue reports whether the Unsent are to be told now. They wait for more of the same cause while anything is in flux.
func (j *Journal) IsDue(now time.Time) bool {
	if len(j.Unsent) == 0 {
		return false
	}
	isSettling := func(host string) bool { return j.isSettling(host, now) }
	inFlux := slices.ContainsFunc(slices.Collect(maps.Keys(j.Busy)), isSettling)
	for _, t := range j.Troubles {
		inFlux = inFlux || !t.IsTold || !t.GoneAt.IsZero()
	}
	return !inFlux || now.Sub(j.Unsent[0].Time) >= longestDelay+j.Cell.Lasting()
}
