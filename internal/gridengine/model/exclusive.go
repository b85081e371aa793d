package model

import (
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// hostPartOf returns how much of attribute.WholeHost each of a holder's slots takes.
func hostPartOf(h Holder) float64 {
	if part, isGiven := qstat.Amount(h.Row.Requested(attribute.WholeHost)); isGiven {
		return part
	}
	return attribute.HostPerSlot
}

// withExclusiveJobs corrects a host's pools for what no listing shows: a job that takes a whole host
// waits for all other jobs there, and once it runs, leaves them neither slots nor cards.
func (s *Stock) withExclusiveJobs(host string, pools []*Pool) []*Pool {
	holders := s.cluster.holders[host]
	if s.name == attribute.WholeHost && pools != nil {
		whole := NewPool(attribute.HostCapacity, pools[0].Free)
		for i, h := range holders {
			whole.Holdings = append(whole.Holdings, Holding{&holders[i], hostPartOf(h) * float64(h.Place.Slots)})
		}
		return []*Pool{&whole}
	}
	if !s.isGPUs && s.name != site.Slots.Name {
		return pools
	}
	i := slices.IndexFunc(holders, func(h Holder) bool { return site.TakesHost(hostPartOf(h), h.Place.Slots) })
	if i < 0 {
		return pools
	}
	for _, pool := range pools {
		if !pool.Global && !pool.Each {
			pool.Free, pool.Holdings = 0, []Holding{{&holders[i], pool.InService}}
		}
	}
	return pools
}

// uncharged returns how much of the holdings the scheduler still lists as free: the cards on such a job's other hosts.
func (s *Stock) uncharged(holdings []Holding) (amount float64) {
	for _, h := range holdings {
		if s.count.Per == site.PerJob && !h.Place.Master {
			amount += h.Amount
		}
	}
	return amount
}
