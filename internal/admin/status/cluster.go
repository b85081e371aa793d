package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// Cluster is the JSON of "gpusensor status --cluster".
type Cluster struct {
	Version     int           `json:"version"`
	Hosts       []ClusterHost `json:"hosts"`
	Models      []Model       `json:"models"`
	WaitingJobs int           `json:"waiting_jobs"`
}

// Counts are GPUs by what can be done with them. One that goes bad under a job is in two.
type Counts struct {
	Free     int `json:"free"`
	InUse    int `json:"in_use"`
	Unusable int `json:"unusable"`
}

// ClusterHost is a host that has GPUs, or is meant to.
type ClusterHost struct {
	Host        string `json:"host"`
	Model       string `json:"model,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Counts
	// Note says why a host's GPUs are not on offer.
	Note string `json:"note,omitempty"`
}

// Model is the total of the hosts that have one model.
type Model struct {
	Model string `json:"model"`
	Hosts int    `json:"hosts"`
	Counts
}

// OfCluster takes a few calls, all of which any user may make on a submit host.
func OfCluster(ctx context.Context, client qstat.Client, s site.Site) (Cluster, error) {
	offers, err := client.Offers(ctx, s)
	if err != nil {
		return Cluster{}, err
	}
	rows, err := client.Jobs(ctx)
	if err != nil {
		return Cluster{}, err
	}
	s = client.WithCharging(ctx, rows, s)
	return summarize(s, offers, rows, qstat.InUse(qstat.Bookings(rows, s), s)), nil
}

// summarize totals the GPUs by host and by model. inUse has the cards that jobs hold on each host.
func summarize(s site.Site, offers site.Offers, rows []qstat.Row, inUse map[string]int) Cluster {
	c := Cluster{Version: 1, Hosts: []ClusterHost{}, Models: []Model{}}
	models := map[string]Model{}
	for _, offer := range offers {
		host := clusterHost(s, offer, inUse[offer.Host])
		if offer.Cards+host.Free+host.InUse+host.Unusable == 0 {
			continue
		}
		c.Hosts = append(c.Hosts, host)
		name := cmp.Or(host.Model, "unknown")
		m := models[name]
		models[name] = Model{name, m.Hosts + 1, Counts{m.Free + host.Free, m.InUse + host.InUse, m.Unusable + host.Unusable}}
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		c.Models = append(c.Models, models[name])
	}
	waiting := map[int]bool{}
	for _, row := range rows {
		if row.Host == "" && row.AsksForGPUs(s) {
			waiting[row.Number] = true
		}
	}
	c.WaitingJobs = len(waiting)
	return c
}

// freeCards returns how many cards the scheduler has left on a host, and whether it counts any there.
func freeCards(s site.Site, offer site.Offer, inUse int) (free int, counted bool) {
	var general, ofModels []int
	for _, count := range s.Counts {
		amount, known := offer.Load[count.Name]
		const unbookedRest = 0.1 // what jobs that ask for a fraction for each slot may leave over, or take too much
		cards := int(min(max(amount+unbookedRest, 0), math.MaxInt32))
		inQueue := slices.ContainsFunc(count.Queues, func(queue string) bool { return slices.Contains(offer.Queues, queue) })
		switch {
		case !known && inQueue: // qhost does not show a queue's capacity
			general = append(general, offer.Cards-inUse)
		case known && count.IsGeneral():
			general = append(general, cards)
		case known:
			ofModels = append(ofModels, cards)
		}
	}
	if slots := offer.Total(site.Slots.Name); slots.Set {
		general = append(general, slots.Count-inUse)
	}
	if ofModels != nil {
		general = append(general, 0)
		for _, cards := range ofModels {
			general[len(general)-1] += cards
		}
	}
	if general == nil {
		return 0, false
	}
	return max(slices.Min(general), 0), true
}

func clusterHost(s site.Site, offer site.Offer, inUse int) ClusterHost {
	kind := offer.Kind()
	free, counted := freeCards(s, offer, inUse)
	host := ClusterHost{
		Host: offer.Host, Model: kind.Model, MemoryBytes: uint64(min(kind.Memory, 1<<53)),
		Counts: Counts{Free: free, InUse: inUse, Unusable: offer.Unusable},
	}
	switch {
	case !offer.Up:
		host.Note = "down"
		host.Free, host.Unusable = 0, free
	case !offer.Reporting:
		host.Note = "no sensor"
	case offer.MIG > 0 && !counted:
		host.Note = "MIG: not managed"
	case !counted:
		host.Note = "no capacity"
	default:
		// Where the hooks are not in use, the scheduler counts unusable GPUs as free.
		if offer.Unusable > 0 || offer.Cards == 0 {
			host.Free = min(host.Free, max(offer.Cards-offer.Unusable, 0))
		}
		if offer.Error.Code != 0 {
			host.Note = offer.ErrorText()
		} else if offer.Unconfined > 0 {
			host.Note = text.Count(offer.Unconfined, "job") + " not confined"
		}
	}
	return host
}

// Table returns a row for each host, then one for each model.
func (c Cluster) Table(colored bool) string {
	cells := func(n Counts) []string {
		return []string{bar(float64(n.InUse) / float64(max(n.Free+n.InUse+n.Unusable, 1))), strconv.Itoa(n.Free), strconv.Itoa(n.InUse), strconv.Itoa(n.Unusable)}
	}
	hosts := text.NewTable("HOST", "MODEL", "MEMORY", "LOAD", "FREE", "IN USE", "UNUSABLE", "NOTE")
	for _, h := range c.Hosts {
		memory := "-"
		if h.MemoryBytes > 0 {
			memory = syntax.Size(float64(h.MemoryBytes))
		}
		hosts.AddIn(colorIf(colored && h.Unusable > 0, text.Red), slices.Concat([]string{h.Host, cmp.Or(h.Model, "-"), memory}, cells(h.Counts), []string{h.Note})...)
	}
	models := text.NewTable("MODEL", "HOSTS", "LOAD", "FREE", "IN USE", "UNUSABLE")
	for _, m := range c.Models {
		models.Add(append([]string{m.Model, strconv.Itoa(m.Hosts)}, cells(m.Counts)...)...)
	}
	waiting := text.Count(c.WaitingJobs, "GPU job") + " waiting\n"
	if len(c.Hosts) == 0 {
		return "No host has GPUs; gpusensor doctor may tell why.\n" + waiting
	}
	return fmt.Sprintf("%v\n%v\n%s", hosts, models, waiting)
}
