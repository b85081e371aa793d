package events

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// night is a cluster that tend looks at once a minute.
type night struct {
	Journal
	t        *testing.T
	observed Observation
	told     []Message
}

func hostWith(name string, uuids ...string) Host {
	h := Host{Offer: site.Offer{
		Host: name, Up: true, Reporting: true, Cards: len(uuids), Capacities: []site.Capacity{{}},
	}}
	for _, uuid := range uuids {
		h.Reports = append(h.Reports, site.CardReport{UUID: uuid, Model: "H100", Live: true, Healthy: true})
	}
	return h
}

func newNight(t *testing.T, hosts ...Host) *night {
	n := &night{t: t, observed: Observation{
		Now: time.Unix(1798600000, 0), IsRead: true, Cell: Cell{Interval: 40 * time.Second}, Hosts: hosts,
	}}
	n.wantTold()
	return n
}

// pass stores the journal between its runs.
func (n *night) pass(minutes int) {
	for range minutes {
		n.observed.Now = n.observed.Now.Add(time.Minute)
		if n.Observe(n.observed); n.IsDue(n.observed.Now) {
			n.told, n.Unsent = append(n.told, NewMessage(n.Unsent)), nil
		}
		content, _ := json.Marshal(n.Journal)
		if n.Journal = (Journal{}); json.Unmarshal(content, &n.Journal) != nil {
			n.t.Fatal("the journal cannot be read back")
		}
	}
}

// wantTold lets a quarter of an hour pass, and takes the subjects since the last call.
func (n *night) wantTold(subjects ...string) (told []Message) {
	n.t.Helper()
	n.pass(15)
	told, n.told = n.told, nil
	got := list.Map(told, func(m Message) string { return strings.TrimPrefix(m.Subject, "gpusensor: ") })
	if !slices.Equal(got, subjects) {
		n.t.Fatalf("told %q, want %q", got, subjects)
	}
	return told
}

func (n *night) card(host, index int) *site.CardReport { return &n.observed.Hosts[host].Reports[index] }

func (n *night) raise(host, index, count int) {
	card := n.card(host, index)
	card.Healthy, card.Reason = false, "hardware XID 79"
	card.XIDs = []attribute.XIDCount{
		{Code: 79, Count: count, Last: n.observed.Now},
		{Code: 13, Count: 99, Last: n.observed.Now},
	}
	n.observed.Problems = []Event{{Name: "cards-out-of-service", Hosts: []string{n.observed.Hosts[host].Host}}}
}

func (n *night) mend(host, index int) {
	n.card(host, index).Healthy, n.card(host, index).Reason, n.observed.Problems = true, "", nil
}

func (n *night) wantHistory(f Filter, lines ...string) {
	n.t.Helper()
	history, err := n.History(f)
	got := list.Map(history.Events, func(e Event) string { return e.host() + " " + e.Message })
	if err != nil || !slices.Equal(got, lines) {
		n.t.Errorf("the history is %q, %v; want %q", got, err, lines)
	}
}

func TestACardIsFollowedFromHostToHost(t *testing.T) {
	n := newNight(t, hostWith("a", "GPU-1", "GPU-2"), hostWith("b", "GPU-3"))
	n.raise(0, 1, 1)
	n.wantTold("a: GPU 1 is out of service: hardware XID 79")
	n.mend(0, 1)
	n.wantTold("a: GPU 1 is back in service")
	second := n.observed.Now
	n.raise(0, 1, 2) // and mended before that has lasted
	n.pass(1)
	n.mend(0, 1)
	n.wantTold()
	n.observed.Hosts = []Host{hostWith("a", "GPU-1"), hostWith("b", "GPU-3", "GPU-2")}
	n.wantTold("2 events (added, removed) on a, b")
	third := n.observed.Now
	n.raise(1, 1, 1)
	told := n.wantTold("b: GPU 1 is out of service: hardware XID 79; it has raised XID 79 3 times in 30 days")
	if !strings.Contains(told[0].Text, "gpusensor events --card GPU-2") {
		t.Error(told[0].Text)
	}
	n.wantHistory(Filter{Cards: []string{"b:1"}, Since: second, Until: third},
		"a raised XID 79, which makes 2 in 30 days", "a is gone", "b is new")
	n.wantHistory(Filter{Hosts: []string{"b"}, Until: third}, "b is new")
	if _, err := n.History(Filter{Cards: []string{"a:1"}}); err == nil {
		t.Error("a card that is not there is known")
	}
}

func TestHostsThatFailTogetherAreOneMessage(t *testing.T) {
	var hosts []Host
	for i := range 100 {
		hosts = append(hosts, hostWith(fmt.Sprintf("n%02d", i), fmt.Sprint("GPU-", i)))
	}
	n := newNight(t, slices.Clone(hosts)...)
	down := func(some []Host) {
		n.observed.Hosts, n.observed.Problems = slices.Clone(hosts), []Event{{Name: "execd-down", Message: "down"}}
		for i, h := range some {
			n.observed.Hosts[i] = Host{Offer: site.Offer{Host: h.Host}}
			n.observed.Problems[0].Hosts = append(n.observed.Problems[0].Hosts, h.Host)
		}
	}
	const all = "on n00, n01, n02, n03, n04, n05, n06, n07 and 92 more"
	down(hosts[:30])
	n.pass(1)
	down(hosts)
	n.wantTold("2 events (broken) " + all)
	down(hosts[:50])
	n.pass(2)
	n.observed.Hosts, n.observed.Problems = hosts, nil
	n.wantTold("2 events (mended) " + all)
}

func TestWhatCannotBeSeenIsNeitherMendedNorGone(t *testing.T) {
	n := newNight(t, hostWith("a", "GPU-1", "GPU-2"))
	n.raise(0, 0, 1)
	n.wantTold("a: GPU 0 is out of service: hardware XID 79")
	broken := n.observed
	for _, c := range []struct {
		problem Event
		hosts   []Host
	}{
		{Event{Name: "cluster-unreadable"}, nil},
		{Event{Name: "execd-down", Hosts: []string{"a"}}, []Host{{Offer: site.Offer{Host: "a"}}}},
		{Event{Name: "sensor-error", Hosts: []string{"a"}},
			[]Host{{Offer: site.Offer{Host: "a", Reporting: true, Error: gpu.Fault{Code: 9}}}}},
	} {
		c.problem.Message = "it fails"
		n.observed.IsRead, n.observed.Hosts, n.observed.Problems = c.hosts != nil, c.hosts, []Event{c.problem}
		n.wantTold(c.problem.Line())
		n.observed.IsRead, n.observed.Hosts, n.observed.Problems = true, broken.Hosts, broken.Problems
		c.problem.Message = c.problem.Name + " is mended"
		n.wantTold(c.problem.Line())
	}
	n.observed.Hosts[0].Error.Code, *n.card(0, 1) = 15, site.CardReport{Live: true, Use: attribute.Use{Reason: "lost"}}
	if told := n.wantTold("a: GPU 1 is out of service: lost"); told[0].Events[0].Card.UUID != "GPU-2" {
		t.Errorf("a card that no longer answers is %v", told[0].Events[0].Card)
	}
	n.observed.Hosts[0].Reports = []site.CardReport{{Live: true, Healthy: true, UUID: "GPU-9"}}
	n.observed.Problems = []Event{{Name: "edit-kept", Message: "edited"}}
	n.wantTold("2 events (added, broken) on a")
	n.observed.Problems, n.observed.Unjudged = nil, []string{"edit-kept"}
	n.wantTold()
	n.observed.Hosts = nil
	n.wantTold("3 events (removed) on a")
}

func TestChangesAreToldOnceTendHasMadeThem(t *testing.T) {
	n := newNight(t, hostWith("a", "GPU-1"))
	n.observed.Hosts, n.observed.Busy = append(n.observed.Hosts, hostWith("b", "GPU-2")), []string{"a", "b"}
	n.observed.Problems = []Event{{Name: "capacity-missing", Hosts: []string{"b"}, Message: "no capacity"}}
	n.card(0, 0).Instances = []attribute.Instance{{Profile: "1g.10gb"}, {Profile: "3g.40gb"}, {Profile: "1g.10gb"}}
	if n.pass(4); n.Events != nil {
		t.Fatal(n.Events)
	}
	n.observed.Problems, n.observed.Busy = nil, nil
	n.wantTold("2 events (added, repartitioned) on a, b")
	n.card(0, 0).Drain, n.card(0, 0).Reason = &attribute.Drain{Reason: "fan"}, "drained: fan"
	n.wantTold()
	n.card(0, 0).Drain, n.card(0, 0).Reason = nil, ""
	n.wantTold()
	n.wantHistory(Filter{Cards: []string{"GPU-1"}},
		"a has 2 of 1g.10gb and 1 of 3g.40gb now",
		"a was drained "+attribute.Drain{}.Origin()+": fan",
		"a is no longer drained")
	n.observed.Problems = []Event{{Name: "site-file-differs", Hosts: []string{"b"}, Message: "stuck"}}
	n.observed.Busy = []string{"b"}
	n.wantTold("b: stuck")
}

func TestHistoryIsBoundedAndKeepsTheFaultsOfCards(t *testing.T) {
	var j Journal
	j.Add(Card{}.event(time.Time{}, XID, "a", "the first"))
	for i := range 3 {
		j.Add(slices.Repeat([]Event{{Kind: Broken, Count: i}}, mostEvents/2)...)
	}
	if len(j.Events) != mostEvents+1 || j.Events[0].Kind != XID || j.Events[1].Count != 1 ||
		len(j.Unsent) != mostEvents {
		t.Errorf("%d events and %d unsent, from %v on", len(j.Events), len(j.Unsent), j.Events[:2])
	}
}

func TestTextOfAHostStaysTextInAMessage(t *testing.T) {
	const hostile = "x\n~!reboot\r\nBcc: y\x1b[2J"
	e := Card{Model: hostile}.event(time.Now(), Broken, hostile, "%s", hostile)
	e.Remedy = hostile
	m := NewMessage([]Event{e})
	if strings.ContainsAny(m.Subject, "\n\r\x1b") || strings.ContainsAny(m.Text, "\r\x1b") ||
		strings.Count(m.Text, "\n") != 2 {
		t.Errorf("%q\n%q", m.Subject, m.Text)
	}
}
