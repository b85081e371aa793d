package cpus

import (
	"maps"
	"slices"

	"k8s.io/utils/cpuset"
)

// pool is the usable part of one NUMA node, and the ranks that share it.
type pool struct {
	node  int
	cores [][]int
	// room is how many ranks it can take.
	room  int
	ranks []int
}

func (p *pool) full() bool { return len(p.ranks) >= p.room }

// Place shares the allowed CPUs out among ranks, where near[r] has the NUMA nodes of rank
// r's GPUs. It returns nil if there are more ranks than CPUs.
//
// A rank gets whole cores unless there are more ranks than cores. It stays in the nodes of
// its GPUs while they have room, and else goes to the one node where it gets most. The ranks
// of a node get equal shares.
func Place(t Topology, allowed cpuset.CPUSet, near [][]int) []cpuset.CPUSet {
	pools := t.pools(allowed, len(near))
	if pools == nil {
		return nil
	}
	placed := make([]bool, len(near))
	spare := -len(near)
	for _, p := range pools {
		spare += p.room
	}
	// Every rank gets a first node before any gets a second, which takes spare room.
	for _, second := range []bool{false, true} {
		for rank, nodes := range near {
			for _, p := range pools {
				if placed[rank] == second && slices.Contains(nodes, p.node) && !p.full() && !slices.Contains(p.ranks, rank) && (!second || spare > 0) {
					p.ranks, placed[rank] = append(p.ranks, rank), true
					if second {
						spare--
					}
				}
			}
		}
	}
	var homeless []int
	for rank := range near {
		if !placed[rank] {
			homeless = append(homeless, rank)
		}
	}
	if len(homeless) == len(near) && len(near) < len(pools) {
		for i, p := range pools { // or whole nodes would idle
			p.ranks = []int{i * len(near) / len(pools)}
		}
	} else {
		spread(pools, homeless)
	}
	shares := make([]cpuset.CPUSet, len(near))
	for _, p := range pools {
		p.deal(shares)
	}
	return shares
}

// pools returns nil if they cannot take that many ranks.
func (t Topology) pools(allowed cpuset.CPUSet, ranks int) []*pool {
	nodeOf := map[int]int{}
	for node, members := range t.Nodes {
		for _, cpu := range members.UnsortedList() {
			nodeOf[cpu] = node
		}
	}
	byNode := map[int]*pool{}
	var cores, threads int
	for _, core := range t.Cores {
		usable := core.Intersection(allowed).List()
		if len(usable) == 0 {
			continue
		}
		node := nodeOf[usable[0]]
		if byNode[node] == nil {
			byNode[node] = &pool{node: node}
		}
		byNode[node].cores = append(byNode[node].cores, usable)
		cores, threads = cores+1, threads+len(usable)
	}
	if ranks > threads {
		return nil
	}
	var pools []*pool
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		p := byNode[node]
		if p.room = len(p.cores); ranks > cores {
			p.room = len(slices.Concat(p.cores...))
		}
		pools = append(pools, p)
	}
	return pools
}

// spread gives each rank the pool where its share is largest, keeping neighbours together.
func spread(pools []*pool, ranks []int) {
	added := make([]int, len(pools))
	for range ranks {
		best := 0
		for i, p := range pools {
			if p.room*(len(pools[best].ranks)+added[best]+1) > pools[best].room*(len(p.ranks)+added[i]+1) {
				best = i
			}
		}
		added[best]++
	}
	for i, p := range pools {
		p.ranks, ranks = append(p.ranks, ranks[:added[i]]...), ranks[added[i]:]
	}
}

func (p *pool) deal(shares []cpuset.CPUSet) {
	units := p.cores
	if len(p.ranks) > len(units) {
		units = slices.Collect(slices.Chunk(slices.Concat(p.cores...), 1))
	}
	slices.Sort(p.ranks)
	for i, rank := range p.ranks {
		each := len(units) / len(p.ranks)
		shares[rank] = shares[rank].Union(cpuset.New(slices.Concat(units[i*each : (i+1)*each]...)...))
	}
}
