package doctor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

func (d *doctor) checkQueuesAndJobs(ctx context.Context, f facts) {
	d.section("queues and jobs")
	client := qstat.Client{Env: d.Cluster.Env, Timeout: d.Cluster.Timeout}
	inError, err := client.QueuesIn(ctx, "E")
	if err != nil {
		d.failed(err, "check that qstat -f works")
		return
	}
	d.problemOn(inError, "see why with qstat -f -explain E, then: qmod -cq NAMES", "in error: %s")
	hosts := f.hostsWhere(site.Offer.HandsOutCards)
	closed, _ := client.QueuesIn(ctx, "dDsSC")
	closed = slices.DeleteFunc(closed, func(instance string) bool {
		return !slices.Contains(hosts, instance[strings.IndexByte(instance, '@')+1:])
	})
	if len(closed) > 0 {
		d.note("disabled or suspended: %s", text.Some(closed))
	}
	rows, err := client.Jobs(ctx, f.site, "-s", "p", "-u", "*")
	if err != nil {
		d.failed(err, "check that qstat works")
	}
	d.checkWaitingJobs(rows, f.offers)
}

func (d *doctor) checkWaitingJobs(rows []qstat.Row, offers site.Offers) {
	offers = distinctOffers(offers)
	failed, unmatched := map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		if row.GPUs() > 0 && strings.Contains(row.State, "E") {
			failed[strconv.Itoa(row.Number)] = true
		} else if row.GPUs() > 0 && !slices.ContainsFunc(offers, func(o site.Offer) bool { return site.Match(row.Request.Largest(), o) == nil }) {
			unmatched[strconv.Itoa(row.Number)] = true
		}
	}
	d.problemOn(slices.Sorted(maps.Keys(failed)), "do as the job's output says; if it need not be submitted again: qmod -cj NAMES", "GPU jobs in error: %s")
	d.problemOn(slices.Sorted(maps.Keys(unmatched)), "compare with gpusensor status --cluster, and match a model as in '*h100*'; then: qdel NAMES",
		"jobs wait for a number, model, size or capability of GPUs that no host has: %s")
}

// distinctOffers leaves one of each kind and capacity, so that matching many jobs stays quick.
func distinctOffers(all site.Offers) (distinct site.Offers) {
	for _, offer := range all {
		if !slices.ContainsFunc(distinct, func(o site.Offer) bool { return o.Kind() == offer.Kind() && o.Capacity.Count == offer.Capacity.Count }) {
			distinct = append(distinct, offer)
		}
	}
	return distinct
}
