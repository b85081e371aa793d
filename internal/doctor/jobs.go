package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/cluster"
	"gpusensor/internal/qstat"
	"gpusensor/internal/spec"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
)

func (d *doctor) checkQueuesAndJobs(ctx context.Context, f facts) {
	d.section("queues and jobs")
	client := qstat.Client{Env: d.Cluster.Env, Timeout: d.Cluster.Timeout}
	inError, err := client.QueuesIn(ctx, "E")
	if err != nil {
		d.failed(err, "check that qstat -f works")
		return
	}
	d.wrongOn(inError, "see why with qstat -f -explain E, then: qmod -cq NAMES", "in error: %s")
	hosts := d.managedHosts(f)
	closed, _ := client.QueuesIn(ctx, "dDsSC")
	closed = slices.DeleteFunc(closed, func(instance string) bool {
		return !slices.Contains(hosts, instance[strings.IndexByte(instance, '@')+1:])
	})
	if len(closed) > 0 {
		d.note("disabled or suspended: %s", text.Some(closed))
	}
	rows, err := client.Jobs(ctx, d.config.Consumable, "-s", "p", "-u", "*")
	if err != nil {
		d.failed(err, "check that qstat works")
	}
	offers := offersOf(f.Hosts, d.config.Consumable)
	failed, hopeless := map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		if row.Amount > 0 && strings.Contains(row.State, "E") {
			failed[strconv.Itoa(row.Number)] = true
		} else if row.Amount > 0 && !slices.ContainsFunc(offers, func(o offer) bool { return o.suits(row) }) {
			hopeless[strconv.Itoa(row.Number)] = true
		}
	}
	d.wrongOn(slices.Sorted(maps.Keys(failed)), "do as the job's output says; if it need not be submitted again: qmod -cj NAMES", "GPU jobs in error: %s")
	d.wrongOn(slices.Sorted(maps.Keys(hopeless)), "compare with gpusensor status --cluster, and match a model as in '*h100*'; then: qdel NAMES",
		"jobs wait for a number, model, size or capability of GPUs that no host has: %s")
}

// offer is the GPUs of one kind of host.
type offer struct {
	count int
	spec.Offer
}

func offersOf(hosts []cluster.Host, consumable string) (offers []offer) {
	for _, h := range hosts {
		value := func(name string) string { return cmp.Or(h.Values.Get(name), h.Load.Get(name)) }
		o := offer{h.Capacity(consumable).Count, spec.Offer{Model: value("cuda.model")}}
		o.Memory, _ = units.Number(value("cuda.mem"))
		if o.Capability, _ = units.Number(value("cuda.cc")); !slices.Contains(offers, o) {
			offers = append(offers, o)
		}
	}
	return offers
}

func (o offer) suits(job qstat.Row) bool {
	return job.Amount <= float64(o.count) && job.Needs.Unmet(o.Offer) == ""
}
