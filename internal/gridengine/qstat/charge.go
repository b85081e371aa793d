package qstat

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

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
	// Count is how much of the complex Resource.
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

type request struct {
	Name       string `xml:"CE_name"`
	Value      string `xml:"CE_stringval"`
	Consumable string `xml:"CE_consumable"`
}

func (r request) per() site.Per {
	return map[string]site.Per{"1": site.PerSlot, "true": site.PerSlot, "2": site.PerJob, "3": site.PerHost}[r.Consumable]
}

type granted struct {
	Name   string   `xml:"GRU_name"`
	Host   string   `xml:"GRU_host"`
	Amount float64  `xml:"GRU_amount"`
	IDs    []string `xml:"GRU_resource_map_list>element>RESL_value"`
}

// details is what "qstat -j -xml" says about a job's GPUs.
type details struct {
	owner string
	// typeBits is JB_type.
	typeBits int
	request  site.ScopedRequest
	// requested says that the job names the count, and per how that is charged.
	requested bool
	per       site.Per
	granted   []granted
}

func (c Client) details(ctx context.Context, id spool.JobID, s site.Site) (details, error) {
	document, err := c.run(ctx, "qstat", "-j", strconv.Itoa(id.Number), "-xml")
	if _, failed := errors.AsType[*cell.Failure](err); failed && !errors.Is(err, cell.ErrUnreachable) {
		// Open Cluster Scheduler's qstat -j crashes on a host that may not ask; its qhost says so.
		if _, refusal := c.run(ctx, "qhost", "-h", "global"); errors.Is(refusal, cell.ErrDenied) {
			err = refusal
		}
	}
	if err != nil {
		return details{}, err
	}
	return parseDetails(document, id, s)
}

// parseDetails decodes only the few elements that it needs: an array's document grows by
// a kilobyte for each running task.
func parseDetails(document []byte, id spool.JobID, s site.Site) (d details, err error) {
	if element(document, "comunication_error") != nil { // so Son of Grid Engine spells it, and exits with 0
		var message string
		_ = decode(element(document, "AN_text"), &message)
		return d, cell.NewFailure("qstat -j", message)
	}
	if element(document, "JB_owner") == nil || element(document, "djob_info") == nil {
		return d, fmt.Errorf("qstat does not know job %d", id.Number)
	}
	var plain struct {
		Requests []request `xml:",any"`
	}
	var scoped struct {
		Sets []struct {
			Scope    site.Scope `xml:"JRS_scope"`
			Requests []request  `xml:"JRS_hard_resource_list>qstat_l_requests"`
		} `xml:"ulong_sublist"`
	}
	var grants struct {
		Items []granted `xml:",any"`
	}
	_, task, _ := bytes.Cut(document, fmt.Appendf(nil, "<JAT_task_number>%d</JAT_task_number>", id.Task))
	task, _, _ = bytes.Cut(task, []byte("<JAT_task_number>"))
	err = errors.Join(decode(element(document, "JB_owner"), &d.owner), decode(element(document, "JB_type"), &d.typeBits), decode(element(document, "JB_hard_resource_list"), &plain),
		decode(element(document, "JB_request_set_list"), &scoped), decode(element(task, "JAT_granted_resources_list"), &grants))
	add := func(scope site.Scope, requests []request) {
		for _, r := range requests {
			d.request.Add(s, scope, r.Name, r.Value)
			if r.Name == s.Count.Name {
				d.requested, d.per = true, r.per()
			}
		}
	}
	add(site.AllTasks, plain.Requests)
	for _, set := range scoped.Sets {
		add(set.Scope, set.Requests)
	}
	for _, g := range grants.Items {
		if g.Name == s.Count.Name && g.Amount > 0 {
			d.granted = append(d.granted, g)
		}
	}
	return d, err
}

// Charge asks the scheduler what it charged. With an error, the Charge has what is known.
func (c Client) Charge(ctx context.Context, part Part, s site.Site) (Charge, error) {
	d, err := c.details(ctx, part.Job, s)
	if err != nil {
		return Charge{}, err
	}
	charge, err := d.charge(part, s)
	if !d.requested && d.granted == nil {
		charge.Count, err = c.defaultCharge(ctx, part, d.owner, s)
	}
	return charge, err
}

// charge prefers the grant, which Open Cluster Scheduler shows for each host, to the request.
func (d details) charge(part Part, s site.Site) (Charge, error) {
	const immediateBit = 0x1
	charge := Charge{Owner: d.owner, Resource: s.Count.Name, Request: d.request.At(part.Place), Immediate: d.typeBits&immediateBit != 0}
	if err := cmp.Or(checkWhole(s, d.request.Master.GPUs), checkWhole(s, d.request.Slave.GPUs)); err != nil {
		return charge, err
	}
	if d.granted == nil {
		charge.Count = d.request.Charge(d.per, part.Place)
	}
	for _, g := range d.granted {
		if cluster.SameHost(g.Host, part.Host) {
			charge.Count += int(min(g.Amount, math.MaxInt32))
			charge.IDs = append(charge.IDs, g.IDs...)
			charge.Host = g.Host
		}
	}
	slices.Sort(charge.IDs)
	charge.IDs = slices.Compact(charge.IDs)
	return charge, nil
}

func checkWhole(s site.Site, amount float64) error {
	if amount != math.Trunc(amount) || amount < 0 || amount > math.MaxInt32 {
		return hint.Errorf("submit the job again with a whole number of GPUs", "the request %s=%v %w", s.Count.Name, amount, ErrBadRequest)
	}
	return nil
}

// defaultCharge returns what a job that does not name the count is charged by its default.
func (c Client) defaultCharge(ctx context.Context, part Part, owner string, s site.Site) (int, error) {
	listing, err := c.run(ctx, "qconf", "-sc")
	if errors.Is(err, cell.ErrDenied) {
		return c.defaultChargeOnSubmitHost(ctx, part, owner, s)
	} else if err != nil {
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

// defaultChargeOnSubmitHost is for a host that may not read the complex, but sees its
// default beside the job. That does not show how a parallel job is charged.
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
