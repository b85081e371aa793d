package loadsensor

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/pick"
)

// addAmounts adds the load values that keep the scheduler from sending jobs to units which they
// cannot have. withholdsCards says that the hooks would refuse some card that Grid Engine counts.
// Unless stateIsKnown, nothing can be had.
func (k *keeper) addAmounts(report *attribute.Report, supply pick.Supply, withholdsCards, stateIsKnown bool) {
	ifKnown := func(amount int) int {
		if !stateIsKnown {
			return 0
		}
		return amount
	}
	s := supply.Site
	main := site.QuotaPool{Count: site.Count{Name: s.Main().Name}, LoadValue: attribute.Usable.Name}
	usable := supply.Usable(main)
	if !withholdsCards { // a process without a grant is then a job's
		for i := range supply.Cards {
			card := &supply.Cards[i]
			if card.Occupied() && card.OutOfService() == "" && card.Shared == nil && !card.MIG {
				usable++
			}
		}
	}
	report.Usable = gpu.Known(ifKnown(usable))
	pools := s.Pools(supply.Bookings.Layout)
	report.Placeholders = allUnits(supply, pools, k.capacity.last(capacities{}))
	isTooHigh := func(pool site.QuotaPool) bool { return countIsTooHigh(supply, pool, withholdsCards) }
	withholdsAny := withholdsCards || slices.ContainsFunc(pools, isTooHigh)
	report.Withholds = gpu.Reading[bool]{Value: withholdsAny, Known: k.hasState}
	if k.hasState && s.HasQuota(k.host.Name()) {
		for _, pool := range pools {
			if pool.LoadValue != main.LoadValue {
				report.Others = append(report.Others, attribute.Number{
					Name: pool.LoadValue, Value: ifKnown(supply.Usable(pool)),
				})
			}
		}
		if !report.Withholds.Value {
			k.inQuota.forget()
		}
		// tend takes a sound host out of the quota's rule, and may not have put it back yet.
		needsLoadValue := report.First || report.Withholds.Value && !k.ruleNamesHost(s, supply.Bookings.Grants != nil)
		if !needsLoadValue || !site.CanDoWithoutQuota(pools, k.askCapacities(s).Offer) {
			return
		}
		supply.Offer = k.askCapacities(s).Offer
	}
	for _, pool := range pools {
		if pool.Narrowed { // a load value holds for all of the host's queues
			pool.Queues = nil
		}
		isFirstOnHost := report.First && pool.Queues == nil && supply.Offer.OnHost(pool.Count.Name).Set
		if countIsTooHigh(supply, pool, withholdsCards) || isFirstOnHost {
			report.Others = append(report.Others, attribute.Number{
				Name: pool.Count.Name, Value: ifKnown(supply.Free(pool)),
			})
		}
	}
}

// countIsTooHigh reports whether a count needs a load value, on a host without the quota. The
// scheduler's own count is exact and a load value lags, so it is reported only then. On a host
// without a capacity, or beside one in a queue, it would let in jobs that nothing counts.
func countIsTooHigh(supply pick.Supply, pool site.QuotaPool, withholdsCards bool) bool {
	count := pool.Count
	switch {
	case pool.Queues != nil:
		return false
	case !count.IsWhole():
		return supply.Usable(pool) < supply.Bookings.Layout.Instances[count.Profile]
	}
	return withholdsCards &&
		(supply.Offer.OnHost(count.Name).Set || len(supply.Site.OfWholeCards().Counts) == 1 && count.Queues == nil)
}

// allUnits returns for each count a load value that keeps no job out. It leaves out those that are known to have no
// capacity on the host, where that would let in jobs which nothing counts.
func allUnits(supply pick.Supply, pools []site.QuotaPool, heard capacities) (amounts []attribute.Number) {
	for _, pool := range pools {
		all := attribute.Number{Name: pool.Count.Name, Value: max(supply.MostCards, len(supply.Cards))}
		if !pool.Count.IsWhole() {
			all.Value = supply.Bookings.Layout.Instances[pool.Count.Profile]
		}
		if (!heard.known || heard.OnHost(all.Name).Set) && !slices.Contains(amounts, all) {
			amounts = append(amounts, all)
		}
	}
	return amounts
}
