package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Cards is the JSON of "gpusensor status --cluster --cards".
type Cards struct {
	Cluster
	Cards []ClusterCard `json:"cards"`
	// Missing says what some hosts do not report.
	Missing []Missing `json:"missing,omitempty"`
	// leastIdle is set once OnlyIdle has been applied.
	leastIdle *time.Duration
}

// ClusterCard is a card as its host's load values show it.
type ClusterCard struct {
	Host string `json:"host"`
	GPU
	ProcessCount *int `json:"process_count,omitempty"`
	// Unlisted counts the holders of shares for which the load value had no room.
	Unlisted int `json:"unlisted_holders,omitempty"`
}

// Missing is something that is not known of some hosts' cards.
type Missing struct {
	Note  string   `json:"note"`
	Hosts []string `json:"hosts"`
}

// OfCards returns every card of the cluster. It needs the Jobs and EveryCard.
func OfCards(c *model.Cluster) (Cards, error) {
	sums, err := OfCluster(c)
	view := Cards{Cluster: sums, Cards: []ClusterCard{}}
	hosts := map[string]ClusterHost{}
	for _, host := range view.Hosts {
		hosts[host.Host] = host
	}
	for _, supply := range c.Supplies {
		host, hasGPUs := hosts[supply.Host]
		if !hasGPUs {
			continue
		}
		if note := missingOn(supply, host); note != "" {
			view.note(supply.Host, note)
		}
		if !slices.ContainsFunc(supply.EachCard, func(c site.CardReport) bool { return c.Live }) {
			for _, order := range supply.OrderedDrains() {
				view.note(supply.Host, fmt.Sprintf("%s was drained %s: %s", order.Cards(), order.Origin(), order.Reason))
			}
		}
		for index, report := range supply.EachCard {
			if report.Live {
				card := clusterCard(supply.Host, index, report)
				card.markSuspended(c, supply.Host)
				for _, shared := range supply.Layout.Shares {
					if shared.Card == index {
						card.ShareableBytes = shared.Bytes
					}
				}
				view.Cards = append(view.Cards, card)
			}
		}
	}
	return view, err
}

func (c *Cards) note(host, note string) {
	at := slices.IndexFunc(c.Missing, func(m Missing) bool { return m.Note == note })
	if at < 0 {
		at, c.Missing = len(c.Missing), append(c.Missing, Missing{Note: note})
	}
	c.Missing[at].Hosts = append(c.Missing[at].Hosts, host)
}

func missingOn(supply qstat.Supply, host ClusterHost) string {
	some := func(holds func(site.CardReport) bool) bool { return slices.ContainsFunc(supply.EachCard, holds) }
	inUse := slices.ContainsFunc(host.pools(), func(p KindCounts) bool { return p.InUse > 0 })
	switch {
	case len(supply.EachCard) == 0:
		return "no cards (" + cmp.Or(host.Note, "none is reported") + ")"
	case !some(func(c site.CardReport) bool { return c.Live }):
		return `no cards, since the sensor has "live: false"`
	case some(func(c site.CardReport) bool { return !c.Live }):
		return "not all cards; gpusensor install-complexes adds the complexes for the rest"
	case inUse && !some(func(c site.CardReport) bool { return c.Holders != nil }):
		return "no holders yet; if that lasts, run gpusensor setup, for the hooks and the complexes"
	case host.InUse > holdersOfWholeCards(supply):
		return "a booked card has no holder; its job has just started, or has no task there yet"
	}
	return ""
}

func holdersOfWholeCards(supply qstat.Supply) (holders int) {
	for _, card := range supply.EachCard {
		for _, holder := range card.Holders {
			if !holder.Instance.Known && !holder.ShareBytes.Known {
				holders++
			}
		}
	}
	return holders
}

func clusterCard(host string, index int, report site.CardReport) ClusterCard {
	g := GPU{
		Index: index, UUID: report.UUID, Model: report.Model, RequestModel: report.Model,
		UsedBytes: pointer(report.UsedBytes), Utilization: pointer(report.Utilization),
		MIG: report.Instances != nil, Healthy: report.Healthy,
		Drained: report.Drain != nil || strings.HasPrefix(report.Reason, "drained:"),
	}
	g.show(report.Use)
	if !g.Healthy {
		g.Reason = cmp.Or(g.Reason, "faulty")
	}
	if report.UsedBytes.Known && report.FreeBytes.Known {
		g.TotalBytes = new(report.UsedBytes.Value + report.FreeBytes.Value)
	}
	return ClusterCard{host, g, pointer(report.Processes), report.Unlisted}
}

// OnlyIdle keeps the cards, instances and shares that have been held idle for at least that long.
// The totals stay those of the whole cluster.
func (c Cards) OnlyIdle(least time.Duration) Cards {
	kept := []ClusterCard{}
	for _, card := range c.Cards {
		card.Instances = list.Where(card.Instances, func(i Instance) bool { return i.idleAtLeast(least) })
		card.Shares = list.Where(card.Shares, func(p Part) bool { return p.idleAtLeast(least) })
		if card.idleAtLeast(least) || len(card.Instances)+len(card.Shares) > 0 {
			kept = append(kept, card)
		}
	}
	c.Cards, c.leastIdle = kept, &least
	return c
}

func (c ClusterCard) note() string {
	switch {
	case c.Reason != "":
		return c.Reason
	case c.Slow != "":
		return "slow: " + c.Slow
	case c.Unlisted > 0:
		return fmt.Sprintf("%d more holders", c.Unlisted)
	case c.SharedWith != nil:
		return "shared with " + text.Count(len(c.SharedWith), "job")
	case c.ProcessCount != nil && *c.ProcessCount > 0 && len(c.held()) == 0:
		return "used without a grant"
	case c.MIG:
		return "MIG"
	case c.ShareableBytes > 0:
		return "shared"
	}
	return ""
}

// Table returns a row for each card and each of its parts, the reasons that did not fit there, what
// is missing, and the totals.
func (c Cards) Table(colored bool) string {
	if len(c.Hosts) == 0 {
		return c.Cluster.Table(colored)
	}
	const noteWidth = 24 // so that a long reason does not squeeze the other columns
	t := text.NewTable("HOST", "GPU", "MODEL", "MEMORY", "UTIL", "JOB", "USER", "IDLE", "NOTE")
	t.Pattern = "MODEL"
	for _, card := range c.Cards {
		note := text.Cut(card.note(), noteWidth)
		for _, r := range card.rows() {
			job, user := r.jobAndUser()
			if r.Suspended {
				note = text.Cut(strings.TrimSuffix("suspended; "+note, "; "), noteWidth)
			}
			color := cmp.Or(colorIf(card.Reason != "", text.Red), colorIf(r.Idle || card.Slow != "", text.Yellow))
			t.AddIn(colorIf(colored, color), card.Host, r.place, r.name,
				r.memory(), r.busy(), job, user, r.idleTime(), note)
			note = ""
		}
	}
	table := t.String()
	if len(c.Cards) == 0 && c.leastIdle != nil {
		idleFor := shortTime(int(*c.leastIdle / time.Second))
		table = fmt.Sprintf("No card is known to have been held idle for %s.\n", idleFor)
	}
	var below strings.Builder
	for _, card := range c.Cards {
		for _, line := range card.whyOutOfService() {
			if len(line) > noteWidth || !strings.Contains(table, line) {
				below.WriteString(text.Line(fmt.Sprintf("%s GPU %d: %s", card.Host, card.Index, line)) + "\n")
			}
		}
	}
	for _, missing := range c.Missing {
		below.WriteString(text.Line(text.Some(missing.Hosts)+": "+missing.Note) + "\n")
	}
	return strings.TrimRight(table+"\n"+below.String(), "\n") + "\n\n" + c.table()
}
