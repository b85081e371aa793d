package qstat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/qconf"
)

// Part is a job's part on one host.
type Part struct {
	Job  spool.JobID
	Host string
	site.Place
	// Others are the parts on a parallel job's other hosts, if they are known here.
	Others []spool.Host
	// SeemsToRequest is a guess that the job names a count itself. It affects only speed.
	SeemsToRequest bool
}

// Titles are what a usage record calls a job by.
type Titles struct {
	Name, Project, Department string
	Submitted                 time.Time
}

// Charge is what the scheduler charged a job for a Part.
type Charge struct {
	Owner  string
	Titles Titles
	// Needs are the cards that this comes to; none for a job without GPUs here.
	Needs []site.Need
	// IDs are the granted ids of each RSMAP, each once, and Host is qmaster's name for their host.
	IDs  map[string][]string
	Host string
	// Request is what the job asks of its cards.
	Request site.Request
	// Place is that of the Part.
	Place site.Place
	// Immediate says that the job has "-now y", as a qrsh has by default.
	Immediate bool
	// MasterOnly, unless empty, is a count that the job requests and only its master host is charged.
	MasterOnly string
	// CardsElsewhere has the number of whole cards on each of the Part's Others.
	CardsElsewhere []int
}

// Charge asks the scheduler what it charged. With an error, the Charge holds what was
// learned before it.
func (c Client) Charge(ctx context.Context, part Part, s site.Site) (Charge, error) {
	ctx, cancel := context.WithCancel(ctx)
	listComplexes := sync.OnceValues(func() ([]byte, error) { return c.run(ctx, "qconf", "-sc") })
	var meanwhile sync.WaitGroup
	defer meanwhile.Wait()
	defer cancel()
	if !part.SeemsToRequest && len(s.Counts) > 0 {
		meanwhile.Go(func() { _, _ = listComplexes() })
	}
	d, err := c.details(ctx, part.Job, s)
	if err != nil {
		return Charge{}, err
	}
	if !d.request.AsksForGPUs() {
		if err := c.addDefaults(ctx, &d, part, listComplexes); err != nil {
			return Charge{Owner: d.owner, Immediate: d.immediate}, err
		}
	}
	return d.charge(part)
}

// errOutOfDate is worth a retry.
var errOutOfDate = errors.New("qstat does not yet show the ids that the job was granted on this host")

// charge goes by the request, and uses the grants only for ids and for scoped amounts. Open
// Cluster Scheduler answers from a copy of its data, which may have no grants yet, or those
// from before the job was requeued.
func (d details) charge(part Part) (charge Charge, err error) {
	charge = Charge{
		Owner: d.owner, Titles: d.titles, Request: d.request.At(d.site, part.Place),
		Place: part.Place, Immediate: d.immediate, IDs: map[string][]string{},
	}
	// A scoped request is charged for the master task too where that has no slot of its own.
	withMaster := part.Place
	if d.request.Scoped && part.Master {
		withMaster.Slots++
	}
	alternative := d.request.At(d.site, withMaster)
	for _, count := range d.site.Counts {
		requested := charge.Request.Amounts[count.Name]
		granted := d.grantOn(part.Host, count.Name)
		switch {
		case granted.Amount > 0 && (granted.Amount == requested || granted.Amount == alternative.Amounts[count.Name]):
			charge.Request.Set(count.Name, granted.Amount)
			charge.IDs[count.Name], charge.Host = granted.IDs, granted.Host
		case requested > 0 && slices.Contains(d.withIDs, count.Name):
			return charge, errOutOfDate
		}
		if requested > 0 && d.request.Demand(count).Per == site.PerJob {
			charge.MasterOnly = count.Name
		}
	}
	for _, other := range part.Others {
		charge.CardsElsewhere = append(charge.CardsElsewhere, d.site.Cards(d.request.At(d.site, other.Place)))
	}
	charge.Needs, err = d.site.Needs(charge.Request)
	return charge, err
}

// grantOn adds up the grants of a count on a host.
func (d details) grantOn(host, count string) (sum grant) {
	for _, g := range d.grants {
		if g.Name == count && cluster.SameHost(g.Host, host) {
			sum = grant{count, g.Host, sum.Amount + g.Amount, append(sum.IDs, g.IDs...)}
		}
	}
	sum.IDs = slices.Compact(slices.Sorted(slices.Values(sum.IDs)))
	return sum
}

// addDefaults adds what the job is charged for the counts that it does not request.
func (c Client) addDefaults(ctx context.Context, d *details, part Part, listComplexes func() ([]byte, error)) error {
	if !slices.ContainsFunc(d.site.Counts, func(count site.Count) bool { return !d.request.Names(count.Name) }) {
		return nil
	}
	listing, err := listComplexes()
	if errors.Is(err, cell.ErrDenied) {
		return c.addDefaultsOnSubmitHost(ctx, d, part)
	}
	if err != nil {
		return err
	}
	complexes, err := qconf.ParseComplexes(string(listing))
	d.site = d.site.WithComplexes(complexes)
	d.request = d.request.WithDefaults(d.site)
	return err
}

// addDefaultsOnSubmitHost is for a host that may not run qconf. qstat -r shows a default among
// the job's requests, but not whether it is per slot, which a parallel job needs.
func (c Client) addDefaultsOnSubmitHost(ctx context.Context, d *details, part Part) error {
	rows, err := c.runningJobsOf(ctx, d.owner)
	i := slices.IndexFunc(rows, func(row Row) bool { return row.Number == part.Job.Number })
	if i < 0 {
		return err
	}
	d.request = rows[i].Request(d.site)
	for _, count := range d.site.Counts {
		if d.request.Master.Amounts[count.Name] == 0 {
			continue
		}
		if part.Slots > 1 || !part.Master {
			return hint.Errorf("request "+count.Name+" in the job, or make this an admin host with qconf -ah",
				"the default of %s %w here for a parallel job: this host may not read the complex", count.Name, site.ErrBadRequest)
		}
		count.Per = site.PerSlot
		d.site = d.site.WithCount(count)
	}
	return err
}
