package qstat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gpusensor/internal/cell"
	"gpusensor/internal/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/spec"
	"gpusensor/internal/spool"
	"gpusensor/internal/units"
	"gpusensor/qconf"
)

// Place is a job's part on one host.
type Place struct {
	Job    spool.JobID
	Host   string
	Slots  int
	Master bool
}

// Charge is how much of a consumable the scheduler charged for a Place.
type Charge struct {
	Owner string
	Count int
	// IDs are the granted ids of an RSMAP, each once, and Host is the name of their host.
	IDs  []string
	Host string
	// Needs are what the job asks of its cards.
	Needs spec.Needs
	// Waits says that the job may be queued: it is not one of "-now y".
	Waits bool
}

// ErrBadRequest marks a request that no retry can serve.
var ErrBadRequest = errors.New("cannot be served")

// Per says what a request is charged for, in the words of "qconf -sc".
type Per string

// The ways to charge a consumable.
const (
	PerSlot Per = "YES"
	PerJob  Per = "JOB"
	PerHost Per = "HOST"
)

// Times returns how often a request is charged on a host.
func (p Per) Times(slots int, master bool) int {
	switch {
	case p == PerSlot:
		return slots
	case p == PerHost, p == PerJob && master:
		return 1
	}
	return 0
}

type request struct {
	Name       string  `xml:"CE_name"`
	Value      string  `xml:"CE_stringval"`
	Amount     float64 `xml:"CE_doubleval"`
	Consumable string  `xml:"CE_consumable"`
	scope      scope
}

// scope says which of a parallel job's tasks a request is for, in Open Cluster Scheduler's numbers.
type scope int

const (
	masterScope scope = 1
	slaveScope  scope = 2
)

func (s scope) covers(place Place) bool {
	return (s != masterScope || place.Master) && (s != slaveScope || !place.Master || place.Slots > 1)
}

func (r request) per() Per {
	return map[string]Per{"1": PerSlot, "true": PerSlot, "2": PerJob, "3": PerHost}[r.Consumable]
}

type granted struct {
	Name   string   `xml:"GRU_name"`
	Host   string   `xml:"GRU_host"`
	Amount float64  `xml:"GRU_amount"`
	IDs    []string `xml:"GRU_resource_map_list>element>RESL_value"`
}

// details is what "qstat -j -xml" says about one consumable.
type details struct {
	owner    string
	kind     int
	requests []request
	// others are the requests for all other complexes.
	others  []request
	granted []granted
}

func (c Client) details(ctx context.Context, id spool.JobID, consumable string) (details, error) {
	document, err := c.run(ctx, "qstat", "-j", strconv.Itoa(id.Number), "-xml")
	if err != nil {
		return details{}, err
	}
	return parseDetails(document, id, consumable)
}

// parseDetails decodes only the few elements that it needs: an array's document grows by
// a kilobyte for each running task.
func parseDetails(document []byte, id spool.JobID, consumable string) (d details, err error) {
	if element(document, "JB_owner") == nil || element(document, "djob_info") == nil {
		return d, fmt.Errorf("qstat does not know job %d", id.Number)
	}
	var plain struct {
		Requests []request `xml:",any"`
	}
	var scoped struct {
		Sets []struct {
			Scope    scope     `xml:"JRS_scope"`
			Requests []request `xml:"JRS_hard_resource_list>qstat_l_requests"`
		} `xml:"ulong_sublist"`
	}
	var grants struct {
		Items []granted `xml:",any"`
	}
	_, task, _ := bytes.Cut(document, fmt.Appendf(nil, "<JAT_task_number>%d</JAT_task_number>", id.Task))
	task, _, _ = bytes.Cut(task, []byte("<JAT_task_number>"))
	err = errors.Join(decode(element(document, "JB_owner"), &d.owner), decode(element(document, "JB_type"), &d.kind), decode(element(document, "JB_hard_resource_list"), &plain),
		decode(element(document, "JB_request_set_list"), &scoped), decode(element(task, "JAT_granted_resources_list"), &grants))
	for _, set := range scoped.Sets {
		for _, r := range set.Requests {
			r.scope = set.Scope
			plain.Requests = append(plain.Requests, r)
		}
	}
	for _, r := range plain.Requests {
		if r.Name == consumable {
			d.requests = append(d.requests, r)
		} else {
			d.others = append(d.others, r)
		}
	}
	for _, g := range grants.Items {
		if g.Name == consumable && g.Amount > 0 {
			d.granted = append(d.granted, g)
		}
	}
	return d, err
}

// Charge asks the scheduler what it charged.
func (c Client) Charge(ctx context.Context, place Place, consumable string) (Charge, error) {
	d, err := c.details(ctx, place.Job, consumable)
	if err != nil {
		return Charge{}, err
	}
	if d.requests == nil && d.granted == nil {
		amount, times, err := c.defaultRequest(ctx, place, d.owner, consumable)
		if err == nil {
			err = checkWhole(consumable, amount)
		}
		charge := d.uncounted(place)
		charge.Count = int(amount) * times
		return charge, err
	}
	return d.charge(place, consumable)
}

// uncounted returns the Charge without its Count.
func (d details) uncounted(place Place) Charge {
	const immediate = 0x1
	charge := Charge{Owner: d.owner, Waits: d.kind&immediate == 0}
	for _, r := range d.others {
		if r.scope.covers(place) {
			charge.Needs.Add(r.Name, r.Value)
		}
	}
	return charge
}

// charge prefers the grant, which Open Cluster Scheduler shows for each host, to the request.
func (d details) charge(place Place, consumable string) (Charge, error) {
	charge := d.uncounted(place)
	for _, r := range d.requests {
		if err := checkWhole(consumable, r.Amount); err != nil {
			return charge, err
		}
		if d.granted == nil && r.scope.covers(place) {
			charge.Count = int(r.Amount) * r.per().Times(place.Slots, place.Master)
		}
	}
	for _, g := range d.granted {
		if cluster.SameHost(g.Host, place.Host) {
			charge.Count, charge.IDs, charge.Host = charge.Count+int(g.Amount), append(charge.IDs, g.IDs...), g.Host
		}
	}
	slices.Sort(charge.IDs)
	charge.IDs = slices.Compact(charge.IDs)
	return charge, nil
}

func checkWhole(consumable string, amount float64) error {
	if amount != math.Trunc(amount) || amount < 0 || amount > math.MaxInt32 {
		return hint.Errorf("submit the job again with a whole number of GPUs", "the request %s=%v %w", consumable, amount, ErrBadRequest)
	}
	return nil
}

// defaultRequest returns the complex's default and how often it is charged here. A host
// that is only a submit host cannot read the complex, but sees its default beside the job.
func (c Client) defaultRequest(ctx context.Context, place Place, owner, consumable string) (amount float64, times int, err error) {
	listing, err := c.run(ctx, "qconf", "-sc")
	if err == nil {
		complexes, err := qconf.ParseComplexes(string(listing))
		definition, _ := complexes.Find(consumable)
		if times = Per(definition.Consumable).Times(place.Slots, place.Master); times > 0 {
			amount, _ = units.Number(definition.Default)
		}
		return amount, times, err
	} else if !cell.Denied(err) {
		return 0, 0, err
	}
	rows, err := c.Jobs(ctx, consumable, "-s", "r", "-u", owner)
	for _, row := range rows {
		if row.Number == place.Job.Number {
			amount = max(amount, row.Amount)
		}
	}
	if amount > 0 && (place.Slots > 1 || !place.Master) {
		return 0, 0, hint.Errorf("request "+consumable+" in the job, or make this an admin host with qconf -ah",
			"the default of %s %w here for a parallel job: this host may not read the complex", consumable, ErrBadRequest)
	}
	return amount, 1, err
}
