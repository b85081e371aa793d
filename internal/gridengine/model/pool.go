package model

import (
	"math"
	"slices"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Unlimited is the amount of a pool that bounds nothing.
var Unlimited = math.Inf(1)

// Pool is an amount of one consumable that some jobs draw on. A job draws on all that cover its
// queue instance: the cluster's or the host's capacity, the queue's, and setup's quota.
type Pool struct {
	// Queues, unless nil, are the only ones on the host whose jobs draw on it.
	Queues []string
	// Size is all there is, InService what is neither drained nor faulty, and Free what no job has.
	// The first two are Unlimited where they cannot be told.
	Size, InService, Free float64
	Holdings              []Holding
	// Each says that a request is only compared with it, and takes nothing from it.
	Each bool
	// Global says that it is not one host's.
	Global bool
	// OfSensor says that it is what the sensor reports to setup's quota.
	OfSensor bool

	// doubtful is how much of what jobs have may be out of service once they end.
	doubtful float64
}

// NewPool returns one that is all in service.
func NewPool(size, free float64) Pool { return Pool{Size: size, InService: size, Free: free} }

// Covers reports whether the jobs of a queue on the pool's host draw on it.
func (p *Pool) Covers(queue string) bool { return p.Queues == nil || slices.Contains(p.Queues, queue) }

// FreeWithout returns what is free once some jobs have ended.
func (p *Pool) FreeWithout(hasEnded func(*Holder) bool) float64 {
	released := 0.0
	for _, h := range p.Holdings {
		if hasEnded(h.Holder) {
			released += h.Amount
		}
	}
	return min(p.Free+max(released-p.doubtful, 0), p.InService)
}

// IsHeldWithoutEnd reports whether a job without a run time limit has some of it.
func (p *Pool) IsHeldWithoutEnd() bool {
	return slices.ContainsFunc(p.Holdings, func(h Holding) bool { return h.End.IsZero() })
}

// Consumable is a complex that jobs take, with what it is charged for.
type Consumable struct {
	Name string
	Per  site.Per
}

// Stock is one consumable over the whole cluster: its pools, and who holds it.
type Stock struct {
	cluster *Cluster
	name    string
	// count is zero unless isGPUs.
	count    site.Count
	isGPUs   bool
	holdings map[place][]Holding
	pools    map[string][]*Pool
	global   *Pool
}

// Stock works a consumable's out once.
func (c *Cluster) Stock(k Consumable) *Stock {
	return c.stocks.Get(k, func() *Stock {
		s := &Stock{cluster: c, name: k.Name, holdings: c.findHoldings(k), pools: map[string][]*Pool{}}
		s.count, s.isGPUs = c.Site.Count(k.Name)
		for i := range c.Supplies {
			s.pools[c.Supplies[i].Host] = s.withExclusiveJobs(c.Supplies[i].Host, s.findPools(&c.Supplies[i]))
		}
		return s
	})
}

// Pools returns those that a host's jobs draw on. The caller must not change them.
func (s *Stock) Pools(host string) []*Pool { return s.pools[host] }

// OfSensor returns the pool that setup's quota has for the jobs of a queue on a host, or nil.
func (s *Stock) OfSensor(host, queue string) *Pool {
	for _, p := range s.pools[host] {
		if p.OfSensor && p.Covers(queue) {
			return p
		}
	}
	return nil
}

// Holdings returns who has the consumable in a queue on a host, or in any if queue is empty.
func (s *Stock) Holdings(host, queue string) []Holding { return s.holdings[place{host, queue}] }

// Held adds the Holdings up.
func (s *Stock) Held(host, queue string) float64 { return sum(s.Holdings(host, queue)) }

// Free returns how much more the jobs of some queues can have on a host together; Unlimited if
// nothing is known to bound it. Without queues it goes by the pools of the whole host.
func (s *Stock) Free(host string, queues ...string) (free float64) {
	if len(queues) == 0 {
		queues = []string{""}
	}
	pools := s.pools[host]
	taken := make([]float64, len(pools))
	for _, queue := range queues {
		here := Unlimited
		for i, p := range pools {
			if p.Covers(queue) {
				here = min(here, max(p.Free-taken[i], 0))
			}
		}
		if here == Unlimited {
			return here
		}
		for i, p := range pools {
			if p.Covers(queue) {
				taken[i] += here
			}
		}
		free += here
	}
	return free
}

func (s *Stock) findPools(host *qstat.Supply) (pools []*Pool) {
	switch value, found := host.Values[s.name]; {
	case !found:
	case value.Level == qstat.OfCluster:
		pools = append(pools, s.globalPool(value))
	default:
		pools = append(pools, s.listedPool(host, "", value))
	}
	for _, instance := range host.Instances {
		if pool := s.queuePool(host, instance); pool != nil {
			pool.Queues = []string{instance.Queue}
			pools = append(pools, pool)
		}
	}
	for _, limited := range s.cluster.quotaPools[host.Host] {
		if usable, isReported := host.Values[limited.LoadValue]; isReported && limited.Count.Name == s.name {
			pools = append(pools, s.sensorPool(host, limited.Queues, usable.Amount))
		}
	}
	return pools
}

// queuePool is nil for an instance that has no capacity of its own.
func (s *Stock) queuePool(host *qstat.Supply, instance qstat.QueueInstance) *Pool {
	holdings := s.Holdings(host.Host, instance.Queue)
	if s.name == site.Slots.Name {
		pool := NewPool(float64(instance.Slots), float64(instance.Slots-instance.Used))
		pool.Holdings = holdings
		return &pool
	}
	if value := instance.Values[s.name]; value.Level == qstat.OfQueue {
		return s.listedPool(host, instance.Queue, value)
	}
	// No listing shows what setup has given the queue of a model or a shared card while the host has less free.
	capacity, isLaidOut := s.cluster.Site.CapacityIn(host.Layout, instance.Queue, s.name)
	if !isLaidOut {
		return nil
	}
	pool := NewPool(capacity, capacity-sum(holdings))
	pool.Holdings = holdings
	return s.withBadCards(&pool, host)
}

// listedPool works out the size from what is free and what jobs hold, since only qconf shows it.
func (s *Stock) listedPool(host *qstat.Supply, queue string, value qstat.Value) *Pool {
	free := value.Amount
	switch {
	case value.Source == qstat.Fixed:
		return &Pool{Size: free, InService: free, Free: free, Each: true}
	case value.Source == qstat.Load && !s.isGPUs:
		return new(NewPool(Unlimited, free))
	}
	holdings := s.Holdings(host.Host, queue)
	if value.Source == qstat.Consumable {
		free -= s.uncharged(holdings)
	}
	pool := NewPool(free+sum(holdings), free)
	pool.Holdings = holdings
	isReserved := s.cluster.ReservationInForceOn(host.Host) != nil
	if isReserved || value.Source == qstat.Load { // some of it is neither free nor held
		pool.Size = Unlimited
		if s.isGPUs && s.count.IsWhole() && host.Cards > 0 {
			pool.Size = max(pool.InService, float64(host.Cards))
		}
	}
	if isReserved {
		pool.InService = pool.Size
	}
	if !s.isGPUs {
		return &pool
	}
	return s.withBadCards(&pool, host)
}

func (s *Stock) globalPool(value qstat.Value) *Pool {
	if s.global != nil {
		return s.global
	}
	pool := NewPool(Unlimited, value.Amount)
	if value.Source != qstat.Load && s.cluster.Reservations == nil {
		for host := range s.cluster.holders {
			pool.Holdings = append(pool.Holdings, s.Holdings(host, "")...)
		}
		pool.Size = pool.Free + sum(pool.Holdings)
		pool.InService = pool.Size
	}
	pool.Global, s.global = true, &pool
	return s.global
}

// sensorPool is what setup's quota leaves of a host's units. qhost shows the others as free.
func (s *Stock) sensorPool(host *qstat.Supply, queues []string, usable float64) *Pool {
	pool := &Pool{Queues: queues, Size: Unlimited, InService: usable, OfSensor: true}
	if queues == nil {
		pool.Holdings = s.Holdings(host.Host, "")
	}
	for _, queue := range queues {
		pool.Holdings = append(pool.Holdings, s.Holdings(host.Host, queue)...)
	}
	pool.Free = usable - sum(pool.Holdings)
	return s.withBadCards(pool, host)
}

// withBadCards lowers a pool of GPUs for the cards that have gone out of service under a job:
// the scheduler counts those until the job ends.
func (s *Stock) withBadCards(pool *Pool, host *qstat.Supply) *Pool {
	switch bad := float64(host.Drained + host.Faulty); {
	case s.count.IsGeneral() && host.Layout.IsZero() && host.Unusable > 0:
		pool.InService = max(min(pool.InService, float64(usableCards(host))), pool.Free)
	case bad > 0 && s.count.IsWhole():
		pool.doubtful = bad
	case bad > 0:
		pool.doubtful = Unlimited
	}
	return pool
}

// memoryConsumables are the complexes by which sites hand out a host's memory.
var memoryConsumables = []string{
	"h_vmem", "s_vmem", "mem_free", "virtual_free", "m_mem_free", "h_rss", "s_rss", "h_data", "ram_free", "tmem",
}

// UsedUp names the consumable of a host, its slots or its memory, of which too little is left for
// a job to make use of a card; "" if there is none.
func UsedUp(host *qstat.Supply) string {
	const leastMemory = 1 << 30
	lacks := func(name string, least float64) bool {
		value := host.Values[name]
		return value.Level == qstat.OfHost && value.Source == qstat.Consumable && value.Amount < least
	}
	if lacks(site.Slots.Name, 1) {
		return site.Slots.Name
	}
	for _, name := range memoryConsumables {
		if lacks(name, leastMemory) {
			return name
		}
	}
	return ""
}
