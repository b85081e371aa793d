package site

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
)

// The names of the resource quota sets that setup adds. Only the first rule of a set that
// matches a job counts, so the rules for queues need a set of their own.
const (
	HostQuotaSet  = "gpusensor"
	QueueQuotaSet = "gpusensor_queues"
)

// IsSetupsRule reports whether a rule, as qquota names it, is in one of those sets.
func IsSetupsRule(rule string) bool {
	set, _, _ := strings.Cut(rule, "/")
	return set == HostQuotaSet || set == QueueQuotaSet
}

// Pool is some of a host's units, which the quota limits to the number that is in service.
type Pool struct {
	Count Count
	// Queues, unless nil, are the only ones whose jobs draw on it.
	Queues []string
	// LoadValue is the name under which the sensor reports that number.
	LoadValue string
}

// HasQuota reports whether the quota covers the host.
func (s Site) HasQuota(host string) bool {
	return slices.ContainsFunc(s.QuotaHosts, func(name string) bool { return cluster.SameHost(name, host) })
}

// Pools returns those of a host with this layout.
func (s Site) Pools(layout Layout) (pools []Pool) {
	for _, count := range s.Counts {
		// A quota charges a count's default to the jobs of every queue, even of one without a capacity.
		var queues []string
		if count.Default > 0 {
			queues = count.Queues
		}
		switch {
		case count.Boolean, count.Share, queues != nil && layout.Models != nil:
		case count.IsGeneral():
			pools = append(pools, Pool{count, queues, attribute.Usable.Name})
		case count.IsWhole(), layout.Instances[count.Profile] > 0:
			pools = append(pools, Pool{count, queues, attribute.UsableOf(count.Name)})
		}
	}
	for _, model := range layout.Models {
		pools = append(pools, Pool{s.Main(), []string{model.Queue}, attribute.UsableOf(model.Queue)})
	}
	for _, card := range layout.Shares {
		pools = append(pools, Pool{ShareCount, []string{card.Queue}, attribute.UsableOf(card.Queue)})
	}
	if s.SlotQueues != nil {
		pools = append(pools, Pool{Slots, s.SlotQueues, attribute.Usable.Name})
	}
	return pools
}
