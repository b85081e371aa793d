package why

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// findPools notes what setup's quota limits on each host, and returns the load values that it goes by.
func (p *picture) findPools() (names []string) {
	p.pools = map[string][]site.Pool{}
	for _, host := range p.site.QuotaHosts {
		p.pools[host] = p.site.Pools(p.site.Layouts[host])
		for _, pool := range p.pools[host] {
			names = append(names, pool.LoadValue)
		}
	}
	return names
}

// addServiceLimits adds what setup's quota leaves of a host's units. qhost shows the others as free.
func (f *fit) addServiceLimits(d *demand, seats []*seat) {
	host := seats[0].host
	for _, pool := range f.pools[host.Host] {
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
	case count.IsGeneral() && f.site.Layouts[host.Host].IsZero() && host.Unusable > 0:
		l.sound = max(min(l.sound, float64(host.Cards-host.Unusable)), l.free)
	case bad > 0 && count.IsWhole():
		l.doubtful = bad
	case bad > 0:
		l.doubtful = unlimited
	}
}

// outOfServiceOn says what is wrong with a host's cards; "" if nothing is known to be.
func outOfServiceOn(host *qstat.Supply) string {
	if host.Error.Code != 0 && host.Cards == 0 {
		return "its driver does not answer (" + host.ErrorText() + ")"
	}
	var parts []string
	add := func(cards int, state string) {
		if cards > 0 {
			parts = append(parts, fmt.Sprint(text.Count(cards, "card"), plural(cards, " is ", " are "), state))
		}
	}
	add(host.Drained, "drained")
	add(host.Faulty, "faulty")
	if parts == nil {
		add(host.Unusable, "out of service or in use outside Grid Engine")
	}
	return strings.Join(parts, " and ")
}
