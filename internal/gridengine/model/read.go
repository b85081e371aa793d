package model

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Parts says what a command needs of the cluster. Any user may read all but the Configuration on a submit host.
type Parts struct {
	// Configuration is the State. qconf answers only on an admin host.
	Configuration bool
	Jobs          bool
	// Tickets has the jobs read with those, and with their projects.
	Tickets bool
	// Supplies has the values of single cards only if some host's cannot be told from its sums.
	// EveryCard is Supplies with those in any case.
	Supplies, EveryCard bool
	Reservations        bool
	// Examine, unless nil, is given the Site and the Jobs, and chooses waiting jobs by their numbers.
	// If there are any, all that it takes to fit them to the cluster is read.
	Examine func(site.Site, []qstat.Row) []int
	// QuotaUses are those of the examined jobs' owners.
	QuotaUses bool
}

// Reader reads a cluster, in a number of calls that does not grow with its hosts.
type Reader struct{ cluster.Client }

// Qstat returns the client for all that is not configuration.
func (r Reader) Qstat() qstat.Client { return qstat.Client{Env: r.Env, Timeout: r.Timeout} }

// Read takes the site as it is stored. With an error, the cluster has what could be read.
// The cluster's Qmaster answers until ctx ends.
func (r Reader) Read(ctx context.Context, stored site.Site, parts Parts) (c Cluster, err error) {
	c = Cluster{Site: stored, Now: time.Now(), Faults: new(Faults)}
	if parts.Configuration {
		if c.State, err = r.State(ctx); err != nil {
			return c, err
		}
		c.Site = stored.WithComplexes(c.Complexes)
	}
	client, s := r.Qstat(), c.Site
	var examined []int
	readJobs := client.Jobs
	if parts.Tickets {
		readJobs = client.JobsWithTickets
	}
	if parts.Examine != nil { // which values are needed depends on the jobs
		if c.Jobs, err = readJobs(ctx); err != nil {
			return c, err
		}
		examined = parts.Examine(s, c.Jobs)
	}
	var reading sync.WaitGroup
	readIf := func(wanted bool, read func() error) {
		if wanted {
			reading.Go(func() { c.Faults.Fail(read()) })
		}
	}
	var owners []string
	examines, forStatus := len(examined) > 0, parts.Supplies || parts.EveryCard
	if examines {
		c.Requested, owners = c.namesAndOwners(examined)
	}
	readIf(parts.Jobs || examines, func() (err error) {
		if parts.Examine == nil {
			c.Jobs, err = readJobs(ctx)
		}
		if !parts.Configuration && (forStatus || examines) {
			c.Site = client.WithCharging(ctx, c.Jobs, s)
		}
		return err
	})
	readIf(forStatus || examines, func() (err error) {
		c.Supplies, err = readSupplies(ctx, client, s, parts, c.Requested)
		return err
	})
	readIf(parts.Reservations || examines, func() (err error) {
		if c.Reservations, err = client.Reservations(ctx); parts.Reservations {
			return err
		}
		c.Faults.Warn("read the reservations", err)
		return nil
	})
	readIf(examines, func() error { return c.readExamined(ctx, client, examined) })
	readIf(examines, func() error {
		c.Scheduler = client.Scheduler(ctx)
		if parts.QuotaUses {
			c.readQuotaUses(ctx, client, owners)
		}
		return nil
	})
	reading.Wait()
	c.Qmaster = &liveQmaster{
		ctx: ctx, client: client, supplies: c.Supplies, faults: c.Faults, listed: environmentsOf(c.State),
	}
	if forStatus || examines {
		c = c.Indexed()
	}
	if parts.Jobs || examines {
		c.dropEndedHolders()
	}
	return c, c.Faults.Err()
}

// namesAndOwners returns the complexes that matter to the jobs or to requests like theirs, and whose the jobs are.
func (c *Cluster) namesAndOwners(numbers []int) (names, owners []string) {
	named, owning, unseen := map[string]bool{}, map[string]bool{}, map[int]bool{}
	for _, number := range numbers {
		unseen[number] = true
	}
	always := append(c.Site.CountNames(), site.Slots.Name, qstat.RunTime, attribute.Model.Name, attribute.Urgency)
	for _, name := range always {
		named[name] = true
	}
	for _, row := range c.Jobs {
		if !unseen[row.Number] {
			continue
		}
		owning[row.Owner], unseen[row.Number] = true, false
		for _, item := range row.Items {
			if !named[item.Name] {
				named[item.Name], named[cmp.Or(TotalOf(item.Name), item.Name)] = true, true
			}
		}
	}
	return slices.Sorted(maps.Keys(named)), slices.Sorted(maps.Keys(owning))
}

// TotalOf returns, for a load value that is free memory, the value that it cannot exceed; else "".
func TotalOf(name string) string {
	if card, found := strings.CutSuffix(name, attribute.CardFree.Name); found && attribute.IsOurs(name) {
		return card + attribute.CardTotal.Name
	} else if slices.Contains([]string{"mem_free", "virtual_free", "swap_free"}, name) {
		return strings.TrimSuffix(name, "free") + "total"
	}
	return ""
}

func (c *Cluster) readExamined(ctx context.Context, client qstat.Client, numbers []int) error {
	submissions, err := client.Submissions(ctx, numbers)
	for _, number := range numbers {
		if submission, exists := submissions[number]; exists {
			c.Examined = append(c.Examined, submission)
		}
	}
	return err
}

func (c *Cluster) readQuotaUses(ctx context.Context, client qstat.Client, owners []string) {
	c.QuotaUses = map[string][]qstat.QuotaUse{}
	for _, owner := range owners {
		uses, err := client.Quotas(ctx, owner, c.Requested)
		c.QuotaUses[owner] = uses
		c.Faults.Warn("read the quotas", err)
	}
}

// usualCards is the most cards that nearly any host has, and mostCards what a report can have.
// qhost must be told each value's name, or it prints five times as much.
const usualCards, mostCards = 8, 254

// readSupplies reads a second time if a host has more cards that matter than it has guessed.
func readSupplies(
	ctx context.Context, client qstat.Client, s site.Site, parts Parts, requested []string,
) ([]qstat.Supply, error) {
	wanted := qstat.Wanted{OfQueues: requested, OfHosts: s.PoolValues()}
	if !parts.Supplies && !parts.EveryCard {
		return client.Supplies(ctx, s, wanted)
	}
	wanted.OfHosts = slices.Concat(wanted.OfHosts, []string{site.Slots.Name}, memoryConsumables)
	if parts.EveryCard || len(s.Layouts) > 0 {
		wanted.Cards = usualCards
	}
	supplies, err := client.Supplies(ctx, s, wanted)
	needed := 0
	for _, host := range supplies {
		if parts.EveryCard || host.Reported.Model == attribute.Mixed || !host.Layout.IsZero() {
			needed = max(needed, min(host.Cards, mostCards))
		}
	}
	if err != nil || needed <= wanted.Cards {
		return supplies, err
	}
	wanted.Cards = needed
	return client.Supplies(ctx, s, wanted)
}
