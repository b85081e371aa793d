package status

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
)

// Cluster is the JSON of "gpusensor status --cluster".
type Cluster struct {
	Version int           `json:"version"`
	Hosts   []ClusterHost `json:"hosts"`
	Totals
}

// Totals sum up the hosts: their whole cards by model, their instances by profile, and their shared memory.
type Totals struct {
	Models      []Total `json:"models"`
	Instances   []Total `json:"instances,omitempty"`
	Shares      []Total `json:"shares,omitempty"`
	WaitingJobs int     `json:"waiting_jobs"`
}

// Counts are cards, instances or bytes, by what can be done with them. What goes bad under a job
// is both InUse and Unusable. Stranded is the part of Free beside which no job has room.
type Counts struct {
	Free     int `json:"free"`
	InUse    int `json:"in_use"`
	Unusable int `json:"unusable"`
	Stranded int `json:"stranded"`
}

func (c Counts) plus(other Counts) Counts {
	return Counts{c.Free + other.Free, c.InUse + other.InUse, c.Unusable + other.Unusable, c.Stranded + other.Stranded}
}

// Pool is what a host has of one kind: whole cards of a Model, or what jobs ask for by the complex Request.
type Pool struct {
	Model   string `json:"model,omitempty"`
	Request string `json:"request,omitempty"`
	// Card is the index of a shared card.
	Card        *int   `json:"index,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Counts
}

// ClusterHost is a host that has GPUs, or is meant to. Its own Pool has all its whole cards.
type ClusterHost struct {
	Host string `json:"host"`
	Pool
	// Note says why a host's GPUs are not on offer.
	Note string `json:"note,omitempty"`
	// Slow counts its cards that are slow.
	Slow int `json:"slow,omitempty"`
	// Lacks is the complex that stranded cards have too little of beside them: slots, or one for memory.
	Lacks string `json:"lacks,omitempty"`
	// Models divide the whole cards of a host that has several models.
	Models    []Pool `json:"models,omitempty"`
	Instances []Pool `json:"instances,omitempty"`
	Shares    []Pool `json:"shares,omitempty"`
}

// Total is the sum of the pools that have one Model or one Request.
type Total struct {
	Model   string `json:"model,omitempty"`
	Request string `json:"request,omitempty"`
	Hosts   int    `json:"hosts"`
	Counts
}

// survey is what qhost and qstat say.
type survey struct {
	site   site.Site
	stocks []site.Stock
	rows   []qstat.Row
}

// usualCards is the most cards that nearly any host has. qhost must be told each value's name, or
// it prints five times as much.
const usualCards = 8

// readStocks reads the values of single cards if everyCard is set, and else only if some host's
// cannot be told from its sums.
func readStocks(ctx context.Context, client qstat.Client, s site.Site, everyCard bool) ([]site.Stock, error) {
	asked, needed := 0, 0
	if everyCard || len(s.Layouts) > 0 {
		asked = usualCards
	}
	stocks, err := client.Stocks(ctx, s, asked)
	for _, stock := range stocks {
		if everyCard || stock.Reported.Model == attribute.Mixed || !stock.Layout.IsZero() {
			needed = max(needed, min(stock.Cards, source.MaxGPUs))
		}
	}
	if err == nil && needed > asked {
		stocks, err = client.Stocks(ctx, s, needed)
	}
	if err != nil {
		return nil, err
	}
	return stocks, addShutQueues(ctx, client, s, stocks)
}

// addShutQueues asks only if it matters: where a host has both full queues and others.
func addShutQueues(ctx context.Context, client qstat.Client, s site.Site, stocks []site.Stock) error {
	partlyFull := func(stock site.Stock) bool {
		return stock.Cards > 0 && stock.FullQueues != nil && len(stock.FullQueues) < len(stock.Queues)
	}
	count := s.Main()
	if !count.IsGeneral() || count.Name == "" || s.SlotQueues != nil || !slices.ContainsFunc(stocks, partlyFull) {
		return nil
	}
	open, err := client.Select(ctx, "-l", count.Name+"=1")
	for i, stock := range stocks {
		stocks[i].ShutQueues = slices.DeleteFunc(slices.Clone(stock.Queues), func(queue string) bool { return open[queue+"@"+stock.Host] })
	}
	return err
}

// readCluster takes a few calls, all of which any user may make on a submit host.
func readCluster(ctx context.Context, client qstat.Client, s site.Site, everyCard bool) (found survey, err error) {
	var jobsError error
	var listing sync.WaitGroup
	listing.Go(func() {
		if found.rows, jobsError = client.Jobs(ctx); jobsError == nil {
			found.site = client.WithCharging(ctx, found.rows, s)
		}
	})
	found.stocks, err = readStocks(ctx, client, s, everyCard)
	listing.Wait()
	return found, cmp.Or(err, jobsError)
}

// OfCluster returns the sums for each host, and their totals.
func OfCluster(ctx context.Context, client qstat.Client, s site.Site) (Cluster, error) {
	found, err := readCluster(ctx, client, s, false)
	if err != nil {
		return Cluster{}, err
	}
	return found.summarize(), nil
}

// OfClusterWith is OfCluster for one who has listed the jobs, and knows how the counts are charged.
func OfClusterWith(ctx context.Context, client qstat.Client, s site.Site, jobs []qstat.Row) (Cluster, error) {
	stocks, err := readStocks(ctx, client, s, false)
	return survey{s, stocks, jobs}.summarize(), err
}

func (found survey) summarize() Cluster {
	c := Cluster{Version: 1, Hosts: []ClusterHost{}, Totals: Totals{Models: []Total{}}}
	bookings := map[string][]qstat.Booking{}
	for _, booking := range qstat.Bookings(found.rows, found.site) {
		bookings[booking.Host] = append(bookings[booking.Host], booking)
	}
	for _, stock := range found.stocks {
		host := counter{found.site, stock, bookings[stock.Host]}.host()
		if stock.Cards+host.Free+host.InUse+host.Unusable+len(host.Models)+len(host.Instances)+len(host.Shares) == 0 {
			continue
		}
		host.Slow = stock.Slow
		c.Hosts = append(c.Hosts, host)
		c.Models = addUp(c.Models, host.wholeCards())
		c.Instances = addUp(c.Instances, host.Instances)
		c.Shares = addUp(c.Shares, host.Shares)
	}
	waiting := map[int]bool{}
	for _, row := range found.rows {
		if row.Host == "" && row.AsksForGPUs(found.site) {
			waiting[row.Number] = true
		}
	}
	c.WaitingJobs = len(waiting)
	return c
}

// wholeCards returns a pool for each model, and none for a host that hands out only parts.
func (h ClusterHost) wholeCards() []Pool {
	if h.Models != nil || h.Counts == (Counts{}) && len(h.Instances)+len(h.Shares) > 0 {
		return h.Models
	}
	return []Pool{h.Pool}
}

// addUp adds the pools of one host to totals, which it keeps sorted.
func addUp(totals []Total, pools []Pool) []Total {
	counted := map[Total]bool{}
	for _, pool := range pools {
		key := Total{Request: pool.Request}
		if pool.Request == "" {
			key.Model = cmp.Or(pool.Model, "unknown")
		}
		at, found := slices.BinarySearchFunc(totals, key, func(a, b Total) int { return cmp.Compare(a.Model+a.Request, b.Model+b.Request) })
		if !found {
			totals = slices.Insert(totals, at, key)
		}
		if !counted[key] {
			totals[at].Hosts++
		}
		counted[key], totals[at].Counts = true, totals[at].plus(pool.Counts)
	}
	return totals
}
