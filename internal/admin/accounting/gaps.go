package accounting

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// Cause is why a host's records are lacking.
type Cause string

// The causes.
const (
	Unreadable Cause = "unreadable"
	HeldUp     Cause = "held_up"
	NeverCame  Cause = "never_came"
	TurnedOff  Cause = "turned_off"
	Silent     Cause = "silent"
	OtherSite  Cause = "other_site_file"
	Unrecorded Cause = "unrecorded"
)

// Gap is a host whose records a report lacks, or may lack.
type Gap struct {
	Host   string `json:"host"`
	Cause  Cause  `json:"cause"`
	Reason string `json:"reason"`
	// After, unless zero, is up to when its records did arrive.
	After time.Time `json:"after,omitzero"`
}

// overdue is the age from which what a host has written is too old. A host with cards writes
// every ten minutes, by its own clock.
const overdue = time.Hour

func shortName(host string) string {
	name, _, _ := strings.Cut(strings.ToLower(host), ".")
	return name
}

func byShortName(arrivals []Arrival) map[string]Arrival {
	byName := map[string]Arrival{}
	for _, a := range arrivals {
		byName[shortName(a.Host)] = a
	}
	return byName
}

func byHost(gaps []Gap) []Gap {
	return slices.SortedFunc(slices.Values(gaps), func(a, b Gap) int { return cmp.Compare(a.Host, b.Host) })
}

// Gaps compares the folder with the cluster's hosts. digest is that of the site file. Hosts that
// fell behind only after until, unless that is zero, are left out.
func Gaps(arrivals []Arrival, offers site.Offers, digest string, until time.Time) (gaps []Gap) {
	byName := byShortName(arrivals)
	for _, a := range arrivals {
		if a.Err != nil {
			reason := strings.ReplaceAll(a.Err.Error(), "\n", "; ")
			gaps = append(gaps, Gap{Host: a.Host, Cause: Unreadable, Reason: reason})
		}
	}
	for _, o := range offers {
		a, known := byName[shortName(o.Host)]
		gap := Gap{Host: o.Host, After: a.Written}
		switch {
		case a.Err != nil, !known && !hasCards(o):
			continue
		case o.UsageLag > 0:
			gap.Cause, gap.Reason = HeldUp, "they cannot be written to the folder, and wait on the host"
		case !o.Up || !o.Reporting:
			gap.Cause, gap.Reason = Silent, "no sensor is heard from there"
		case o.Digest != digest:
			gap.Cause, gap.Reason = OtherSite, "the site file, which names the folder, is missing or different there"
		case a.Written.IsZero():
			gap.Cause, gap.Reason = NeverCame, "none have arrived in the folder"
		case hasCards(o) && time.Since(a.Written) > overdue:
			gap.Cause, gap.Reason = NeverCame, "they have stopped arriving in the folder"
		case a.NoLog:
			gap.Cause, gap.Reason, gap.After = TurnedOff, "usage.log is none there", time.Time{}
		default:
			continue
		}
		if until.IsZero() || gap.After.Before(until) {
			gaps = append(gaps, gap)
		}
	}
	return byHost(gaps)
}

// WithUnrecorded adds to the gaps each host that runs a GPU job of which it has written nothing.
// The bookings must be newer than the arrivals, or a job that has just ended would be taken for one.
func WithUnrecorded(gaps []Gap, arrivals []Arrival, bookings []qstat.Booking) []Gap {
	const margin = 5 * time.Minute // for the prolog, and for the host's clock
	sound := byShortName(arrivals)
	for _, gap := range gaps {
		delete(sound, shortName(gap.Host))
	}
	for _, b := range bookings {
		a, started := sound[shortName(b.Host)], b.Row.Started
		isOverdue := !started.IsZero() && a.Written.Sub(started) > margin && !slices.Contains(a.Pending, b.Row.Number)
		// On a parallel job's other hosts, MIG instances and shares have a record only from its first task on.
		if b.Place.Master && b.Charged.AsksForGPUs() && isOverdue {
			const reason = "a GPU job runs there without a record, as in a queue that lacks the hooks"
			gaps = append(gaps, Gap{Host: b.Host, Cause: Unrecorded, Reason: reason})
			delete(sound, shortName(b.Host))
		}
	}
	return byHost(gaps)
}

// hasCards also holds for a host that is down, of which qhost shows only what setup stored.
func hasCards(o site.Offer) bool {
	hasFree := slices.ContainsFunc(slices.Collect(maps.Values(o.Load)), func(free float64) bool { return free > 0 })
	return hasFree || o.HasGPUs() || o.Kind().Model != ""
}

// Sentences names every host, with one sentence for each reason.
func Sentences(gaps []Gap) (sentences []string) {
	var reasons []string
	hosts := map[string][]string{}
	for _, gap := range gaps {
		if hosts[gap.Reason] == nil {
			reasons = append(reasons, gap.Reason)
		}
		if !gap.After.IsZero() {
			gap.Host += " (after " + minute(gap.After) + ")"
		}
		hosts[gap.Reason] = append(hosts[gap.Reason], gap.Host)
	}
	for _, reason := range reasons {
		from := strings.Join(hosts[reason], ", ")
		sentences = append(sentences, text.Line("records may be lacking from "+from+": "+reason))
	}
	return sentences
}
