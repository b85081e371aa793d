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
	// pieces are what shares are counted in: the cores or, with more ranks than the machine has
	// cores, the threads. The pool can take a rank for each.
	pieces [][]int
	ranks  []int
}

// accepts reports whether the pool is one of these NUMA nodes, has room, and lacks the rank.
func (p *pool) accepts(rank int, nodes []int) bool {
	return slices.Contains(nodes, p.node) && len(p.ranks) < len(p.pieces) && !slices.Contains(p.ranks, rank)
}

// Place shares the allowed CPUs out among ranks, where near[r] has the NUMA nodes of rank
// r's GPUs. It returns nil if there are more ranks than CPUs.
//
// A rank gets whole cores, or threads if there are more ranks than cores. Counted in those, it
// gets at least half of an even share, and at least half of what any other rank gets. Within
// that, it stays in the NUMA nodes of its GPUs.
func Place(t Topology, allowed cpuset.CPUSet, near [][]int) []cpuset.CPUSet {
	pools := t.pools(allowed, len(near))
	if pools == nil {
		return nil
	}
	shares := sharesByNode(pools, near)
	if size, starved := fairSize(pools, shares); starved {
		return equalShares(pools, near, size)
	}
	return shares
}

// sharesByNode keeps a rank in the NUMA nodes of its GPUs while they have room, and otherwise
// puts it in the one where it gets most. The ranks of a NUMA node get equal shares.
func sharesByNode(pools []*pool, near [][]int) []cpuset.CPUSet {
	ranksWithoutNode := assignNear(pools, near)
	if len(ranksWithoutNode) == len(near) && len(near) < len(pools) {
		// With one NUMA node for each rank, the other nodes would stay idle.
		for i, p := range pools {
			p.ranks = []int{i * len(near) / len(pools)}
		}
	} else {
		spread(pools, ranksWithoutNode)
	}
	shares := make([]cpuset.CPUSet, len(near))
	for _, p := range pools {
		p.divide(shares)
	}
	return shares
}

// assignNear adds each rank to the pools of its GPUs' NUMA nodes, while those have room. It
// returns the ranks that got none.
func assignNear(pools []*pool, near [][]int) (ranksWithoutNode []int) {
	// Every rank gets a first pool before any gets a second.
	for rank, nodes := range near {
		if first := slices.IndexFunc(pools, func(p *pool) bool { return p.accepts(rank, nodes) }); first >= 0 {
			pools[first].ranks = append(pools[first].ranks, rank)
		} else {
			ranksWithoutNode = append(ranksWithoutNode, rank)
		}
	}
	// Further pools come only out of the room that is left once every rank has one.
	spareRoom := -len(near)
	for _, p := range pools {
		spareRoom += len(p.pieces)
	}
	for rank, nodes := range near {
		for _, p := range pools {
			if spareRoom > 0 && p.accepts(rank, nodes) {
				p.ranks = append(p.ranks, rank)
				spareRoom--
			}
		}
	}
	return ranksWithoutNode
}

// pools returns a pool for each NUMA node with allowed CPUs; nil if there are more ranks than CPUs.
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
		cores++
		threads += len(usable)
	}
	if ranks > threads {
		return nil
	}
	var pools []*pool
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		p := byNode[node]
		p.pieces = p.cores
		if ranks > cores {
			p.pieces = slices.Collect(slices.Chunk(slices.Concat(p.cores...), 1))
		}
		pools = append(pools, p)
	}
	return pools
}

// spread gives each rank the pool where its share is largest, keeping neighbours together.
func spread(pools []*pool, ranks []int) {
	added := make([]int, len(pools))
	sharers := func(i int) int { return len(pools[i].ranks) + added[i] + 1 }
	for range ranks {
		best := 0
		for i, p := range pools {
			// This compares pieces/sharers of the two pools, without rounding.
			if len(p.pieces)*sharers(best) > len(pools[best].pieces)*sharers(i) {
				best = i
			}
		}
		added[best]++
	}
	for i, p := range pools {
		p.ranks = append(p.ranks, ranks[:added[i]]...)
		ranks = ranks[added[i]:]
	}
}

// divide adds an equal part of the pool to the share of each of its ranks: whole cores, or
// threads if there are too few cores.
func (p *pool) divide(shares []cpuset.CPUSet) {
	pieces := p.cores
	if len(p.ranks) > len(pieces) {
		pieces = p.pieces
	}
	slices.Sort(p.ranks)
	for i, rank := range p.ranks {
		each := len(pieces) / len(p.ranks)
		part := slices.Concat(pieces[i*each : (i+1)*each]...)
		shares[rank] = shares[rank].Union(cpuset.New(part...))
	}
}
