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

// The names of the sets that tend keeps for the policy's budgets.
const (
	UserBudgetSet    = "gpusensor_user_budgets"
	ProjectBudgetSet = "gpusensor_project_budgets"
)

// IsBudgetSet reports whether a set, or a rule as qquota names it, is for those.
func IsBudgetSet(name string) bool {
	set, _, _ := strings.Cut(name, "/")
	return set == UserBudgetSet || set == ProjectBudgetSet
}

// IsSetupsRule reports whether a rule, as qquota names it, is in one of the sets that setup adds for bad cards.
func IsSetupsRule(rule string) bool {
	set, _, _ := strings.Cut(rule, "/")
	return set == HostQuotaSet || set == QueueQuotaSet
}

// QuotaPool is some of a host's units, which the quota limits to the number that is in service.
type QuotaPool struct {
	Count Count
	// Queues, unless nil, are the only ones whose jobs draw on it.
	Queues []string
	// LoadValue is the name under which the sensor reports that number.
	LoadValue string
	// Narrowed says that the Queues only keep the quota from charging the count's default elsewhere.
	// On a host with its own capacity, the jobs of other queues draw on the pool too.
	Narrowed bool
}

// HasQuota reports whether the quota covers the host.
func (s Site) HasQuota(host string) bool { return cluster.HasHost(s.QuotaHosts, host) }

// Pools returns those of a host with this layout.
func (s Site) Pools(layout Layout) (pools []QuotaPool) {
	for _, count := range s.Counts {
		// A quota charges a count's default to the jobs of every queue, even of one without a capacity.
		var queues []string
		if count.Default > 0 {
			queues = count.Queues
		}
		pool := QuotaPool{Count: count, Queues: queues, LoadValue: attribute.UsableOf(count.Name), Narrowed: queues != nil}
		switch {
		case count.Boolean, count.Share, queues != nil && layout.Models != nil:
		case count.IsGeneral():
			pool.LoadValue = attribute.Usable.Name
			pools = append(pools, pool)
		case count.IsWhole(), layout.Instances[count.Profile] > 0:
			pools = append(pools, pool)
		}
	}
	addOfQueue := func(count Count, queue string) {
		pools = append(pools, QuotaPool{Count: count, Queues: []string{queue}, LoadValue: attribute.UsableOf(queue)})
	}
	for _, model := range layout.Models {
		addOfQueue(s.Main(), model.Queue)
	}
	for _, card := range layout.Shares {
		addOfQueue(ShareCount, card.Queue)
	}
	if s.SlotQueues != nil {
		pools = append(pools, QuotaPool{Count: Slots, Queues: s.SlotQueues, LoadValue: attribute.Usable.Name})
	}
	return pools
}

// PoolValues returns the load values that the quota goes by on any host, each once.
func (s Site) PoolValues() (names []string) {
	add := func(layout Layout) {
		for _, pool := range s.Pools(layout) {
			if !slices.Contains(names, pool.LoadValue) {
				names = append(names, pool.LoadValue)
			}
		}
	}
	add(Layout{})
	for _, layout := range s.Layouts {
		add(layout)
	}
	return names
}

// CanDoWithoutQuota reports whether a load value can keep jobs from the bad units of a host's pools too.
// One holds for all of its queues, and only beside a capacity of the host's own.
func CanDoWithoutQuota(pools []QuotaPool, o Offer) bool {
	return !slices.ContainsFunc(pools, func(pool QuotaPool) bool {
		hasAny := pool.Count.Model == "" || o.Total(pool.Count.Name).Set
		return pool.Queues != nil || hasAny && !o.OnHost(pool.Count.Name).Set
	})
}
