package qstat

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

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
}

// Charge is what the scheduler charged a job for a Part.
type Charge struct {
	Owner string
	// Count is the amount charged, and Resource the name of the consumable.
	Resource string
	Count    int
	// IDs are the granted ids of an RSMAP, each once, and Host is qmaster's name for their host.
	IDs  []string
	Host string
	// Request is what the job asks of its cards.
	Request site.Request
	// Immediate says that the job has "-now y", as a qrsh has by default.
	Immediate bool
}

// ErrBadRequest marks a request that no retry can serve.
var ErrBadRequest = errors.New("cannot be served")

// Charge asks the scheduler what it charged. With an error, the Charge holds what was
// learned before it.
func (c Client) Charge(ctx context.Context, part Part, s site.Site) (Charge, error) {
	d, err := c.details(ctx, part.Job, s)
	if err != nil {
		return Charge{}, err
	}
	charge, err := d.charge(part, s)
	if !d.requested && charge.Count == 0 {
		charge.Count, err = c.defaultCharge(ctx, part, d.owner, s)
	}
	return charge, err
}

// errOutOfDate is worth a retry.
var errOutOfDate = errors.New("qstat does not yet show the ids that the job was granted on this host")

// charge goes by the request, and takes from the grants only what that cannot tell. Open
// Cluster Scheduler answers from a copy of its data, which may have no grants yet, or those
// from before the job was requeued.
func (d details) charge(part Part, s site.Site) (Charge, error) {
	charge := Charge{Owner: d.owner, Resource: s.Count.Name, Request: d.request.At(part.Place), Immediate: d.immediate}
	if err := cmp.Or(checkWhole(s, d.request.Master.GPUs), checkWhole(s, d.request.Slave.GPUs)); err != nil {
		return charge, err
	}
	for _, g := range d.grants {
		if cluster.SameHost(g.Host, part.Host) {
			charge.Count += int(min(g.Amount, math.MaxInt32))
			charge.IDs = append(charge.IDs, g.IDs...)
			charge.Host = g.Host
		}
	}
	slices.Sort(charge.IDs)
	charge.IDs = slices.Compact(charge.IDs)
	requested := d.request.Charge(d.per, part.Place)
	scoped := d.request.Master.GPUs != d.request.Slave.GPUs
	if !d.requested || charge.Count == requested || scoped && charge.Count > 0 {
		return charge, nil
	}
	charge.Count = requested
	if d.showsIDs {
		return charge, errOutOfDate
	}
	return charge, nil
}

func checkWhole(s site.Site, amount float64) error {
	if amount != math.Trunc(amount) || amount < 0 || amount > math.MaxInt32 {
		return hint.Errorf("submit the job again with a whole number of GPUs", "the request %s=%v %w", s.Count.Name, amount, ErrBadRequest)
	}
	return nil
}

// defaultCharge returns what a job that does not request the count is charged: the
// complex's default.
func (c Client) defaultCharge(ctx context.Context, part Part, owner string, s site.Site) (int, error) {
	listing, err := c.run(ctx, "qconf", "-sc")
	if errors.Is(err, cell.ErrDenied) {
		return c.defaultChargeOnSubmitHost(ctx, part, owner, s)
	}
	if err != nil {
		return 0, err
	}
	complexes, err := qconf.ParseComplexes(string(listing))
	count := s.Defined(complexes).Count
	times := count.Per().Times(part.Place)
	if err != nil || times == 0 {
		return 0, err
	}
	return int(count.Default()) * times, checkWhole(s, count.Default())
}

// defaultChargeOnSubmitHost is for a host that may not run qconf. qstat -r shows the default
// among the job's requests, but not whether it is per slot, which a parallel job needs.
func (c Client) defaultChargeOnSubmitHost(ctx context.Context, part Part, owner string, s site.Site) (int, error) {
	rows, err := c.Jobs(ctx, s, "-s", "r", "-u", owner)
	amount := 0.0
	for _, row := range rows {
		if row.Number == part.Job.Number {
			amount = max(amount, row.GPUs())
		}
	}
	if amount > 0 && (part.Slots > 1 || !part.Master) {
		return 0, hint.Errorf("request "+s.Count.Name+" in the job, or make this an admin host with qconf -ah",
			"the default of %s %w here for a parallel job: this host may not read the complex", s.Count.Name, ErrBadRequest)
	}
	return int(amount), cmp.Or(err, checkWhole(s, amount))
}
