package why

import (
	"slices"

	"gpusensor/internal/gridengine/qstat"
)

// addServiceLimits adds what setup's quota leaves of a host's units. qhost shows the others as free.
func (f *fit) addServiceLimits(d *demand, seats []*seat) {
	host := seats[0].host
	for _, pool := range f.cluster.pools[host.Host] {
		usable, isReported := host.Values[pool.LoadValue]
		if pool.Count.Name != d.Name || !isReported {
			continue
		}
		l, within := &limit{demand: d, size: unlimited, sound: usable.Amount}, seats
		if pool.Queues == nil {
			l.holdings = f.holdingsOf(d, host.Host, "")
		} else {
			within = slices.DeleteFunc(slices.Clone(seats), func(s *seat) bool { return !slices.Contains(pool.Queues, s.Queue) })
		}
		for _, queue := range pool.Queues {
			l.holdings = append(l.holdings, f.holdingsOf(d, host.Host, queue)...)
		}
		l.free = l.sound - sum(l.holdings)
		f.allowForBadCards(l, host)
		f.add(l, within...)
	}
}

// allowForBadCards lowers a limit on GPUs for the cards that have gone out of service under a
// job: the scheduler counts those until the job ends.
func (f *fit) allowForBadCards(l *limit, host *qstat.Supply) {
	bad := float64(host.Drained + host.Faulty)
	switch count := l.demand.count; {
	case count.IsGeneral() && f.cluster.site.Layouts[host.Host].IsZero() && host.Unusable > 0:
		l.sound = max(min(l.sound, float64(host.Cards-host.Unusable)), l.free)
	case bad > 0 && count.IsWhole():
		l.doubtful = bad
	case bad > 0:
		l.doubtful = unlimited
	}
}
