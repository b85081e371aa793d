package fit

import (
	"slices"

	"gpusensor/internal/gridengine/qstat"
)

// addServiceLimits adds what setup's quota leaves of a host's units. qhost shows the others as free.
func (f *Fit) addServiceLimits(r *Resource, instances []*Instance) {
	host := instances[0].Supply
	for _, pool := range f.cluster.pools[host.Host] {
		usable, isReported := host.Values[pool.LoadValue]
		if pool.Count.Name != r.Name || !isReported {
			continue
		}
		l, within := &Limit{Resource: r, Size: Unlimited, sound: usable.Amount}, instances
		if pool.Queues == nil {
			l.Holdings = f.holdingsOf(r, host.Host, "")
		} else {
			within = slices.DeleteFunc(slices.Clone(instances), func(s *Instance) bool { return !slices.Contains(pool.Queues, s.Queue) })
		}
		for _, queue := range pool.Queues {
			l.Holdings = append(l.Holdings, f.holdingsOf(r, host.Host, queue)...)
		}
		l.Free = l.sound - sum(l.Holdings)
		f.allowForBadCards(l, host)
		f.add(l, within...)
	}
}

// allowForBadCards lowers a limit on GPUs for the cards that have gone out of service under a
// job: the scheduler counts those until the job ends.
func (f *Fit) allowForBadCards(l *Limit, host *qstat.Supply) {
	bad := float64(host.Drained + host.Faulty)
	switch count := l.Resource.Count; {
	case count.IsGeneral() && f.cluster.Site.Layouts[host.Host].IsZero() && host.Unusable > 0:
		l.sound = max(min(l.sound, float64(host.Cards-host.Unusable)), l.Free)
	case bad > 0 && count.IsWhole():
		l.doubtful = bad
	case bad > 0:
		l.doubtful = Unlimited
	}
}
