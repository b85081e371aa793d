package idle

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gpusensor/internal/admin/events"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/sys/list"
)

// moment is what tend finds of job 7, which has two cards on each of the hosts a and b.
type moment struct {
	// idle has the minutes that each card reports; below 0 where the host does not list the job for it.
	idle        [4]int
	state       string
	down, unrun bool
	restarted   bool
}

// firstTimes returns the minutes at which the job is last warned and may first be ended, with times of 60 and 120; 0 for never.
func firstTimes(edit func(minute int, m *moment)) (warned, ended int) {
	const warn, end = time.Hour, 2 * time.Hour
	start, counting := time.Unix(1e9, 0), site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerHost}}}
	var known tended.IdleJob
	for minute := 1; minute <= 3000 && ended == 0; minute++ {
		m := moment{idle: [4]int{minute, minute, minute, minute}, state: "r"}
		if edit(minute, &m); m.unrun {
			continue
		}
		var rows []qstat.Row
		var hosts []events.Host
		for i, name := range []string{"a", "b"} {
			row := qstat.Row{
				Number: 7, Host: name, Master: i == 0, Slots: 2, State: "r", Started: start,
				Items: []qstat.Item{{Name: "gpu", Value: "2"}},
			}
			if m.restarted {
				row.Started = start.Add(time.Second)
			}
			host := events.Host{Offer: site.Offer{Host: name, Up: i == 0 || !m.down, Reporting: true}}
			for _, minutes := range list.Where(m.idle[2*i:2*i+2], func(minutes int) bool { return minutes >= 0 }) {
				value := "v1/7.1:alice" + map[bool]string{true: fmt.Sprint(":i", 60*minutes)}[minutes > 0]
				host.Reports = append(host.Reports, site.CardReport{Use: attribute.ParseUse(value, "", "", "")})
			}
			rows, hosts = append(rows, row), append(hosts, host)
		}
		rows[1].State = m.state
		clock := Clock{
			Now:   start.Add(time.Duration(minute) * time.Minute),
			Fresh: 83 * time.Second,
			Watch: 5 * time.Minute,
		}
		var isKept bool
		if known, isKept = clock.Follow(known, Jobs(rows, counting, hosts)["7.1"]); !isKept {
			known = tended.IdleJob{}
		} else if clock.NeedsWarning(known, warn, end) {
			known.Warning, known.WarnedAt, known.EndAfter, warned = "idle", clock.Now, end, minute
		} else if clock.MayEnd(known, warn, end) {
			ended = minute
		}
	}
	return warned, ended
}

func TestNobodyIsEndedOnDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		edit          func(minute int, m *moment)
		warned, ended int
	}{
		"no doubt":                       {func(int, *moment) {}, 60, 120},
		"one card of another host works": {func(_ int, m *moment) { m.idle[3] = 0 }, 0, 0},
		"short bursts":                   {func(minute int, m *moment) { m.idle[2] = minute % 50 }, 0, 0},
		"works again after the warning":  {func(minute int, m *moment) { m.idle[0] = minute % 119 }, 2942, 0},
		"works for a day after the warning": {func(minute int, m *moment) {
			if minute > 70 {
				m.idle[0] = max(minute-2000, 0)
			}
		}, 2060, 2120},
		"a card without a sample": {func(_ int, m *moment) { m.idle[3] = -1 }, 0, 0},
		"a host without a task":   {func(_ int, m *moment) { m.idle[2], m.idle[3] = -1, -1 }, 0, 0},
		"a host goes down":        {func(minute int, m *moment) { m.down = minute > 100 }, 60, 0},
		"stale samples":           {func(_ int, m *moment) { m.idle[2], m.idle[3] = 5000, 5000 }, 0, 0},
		"samples that become stale": {func(minute int, m *moment) {
			m.idle[2], m.idle[3] = 999+min(minute, 100), 999+min(minute, 100)
		}, 60, 0},
		"suspended": {func(_ int, m *moment) { m.state = "S" }, 0, 0},
		"suspended for a while": {func(minute int, m *moment) {
			m.state = map[bool]string{true: "s"}[minute > 70 && minute <= 200]
		}, 60, 320},
		"tend starts late":   {func(minute int, m *moment) { m.unrun = minute < 300 }, 301, 361},
		"tend stops a while": {func(minute int, m *moment) { m.unrun = minute > 70 && minute < 200 }, 60, 320},
		"requeued":           {func(minute int, m *moment) { m.restarted = minute >= 110 }, 111, 171},
	} {
		if warned, ended := firstTimes(c.edit); warned != c.warned || ended != c.ended {
			t.Errorf("%s: warned at %d and ended at %d, want %d and %d", name, warned, ended, c.warned, c.ended)
		}
	}
}

func TestFewestAreEnded(t *testing.T) {
	needs := func(sets ...[]string) func([]string) bool {
		return func(ended []string) bool {
			return slices.ContainsFunc(sets, func(set []string) bool {
				return !slices.ContainsFunc(set, func(id string) bool { return !slices.Contains(ended, id) })
			})
		}
	}
	for want, fitsWithout := range map[string]func([]string) bool{
		"[a]":   needs([]string{"c"}, []string{"a"}),
		"[b c]": needs([]string{"b", "c"}, []string{"a", "busy"}),
		"[]":    needs([]string{"busy"}),
	} {
		if got := fmt.Sprint(Fewest([]string{"a", "b", "c"}, fitsWithout)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
