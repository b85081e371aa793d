package cpus

import (
	"slices"

	"k8s.io/utils/cpuset"
)

// fairSize reports whether the shares starve a rank, and if so how many pieces each is to
// get instead: as many as the best-served rank had, within half and the whole of an even share.
func fairSize(pools []*pool, shares []cpuset.CPUSet) (size int, starved bool) {
	startsPiece := map[int]bool{}
	for _, p := range pools {
		for _, piece := range p.pieces {
			startsPiece[piece[0]] = true
		}
	}
	sizes := make([]int, len(shares))
	for rank, share := range shares {
		for _, cpu := range share.UnsortedList() {
			if startsPiece[cpu] {
				sizes[rank]++
			}
		}
	}
	even, most := len(startsPiece)/len(shares), slices.Max(sizes)
	return max((even+1)/2, min(even, most)), 2*slices.Min(sizes) < max(even, most)
}

// equalShares gives every rank size pieces, which the pools must have. No piece goes to a
// rank that is far from it while one that is near lacks any.
func equalShares(pools []*pool, near [][]int, size int) []cpuset.CPUSet {
	// takers[i] has a rank for each piece that is taken from pools[i].
	takers, held := make([][]int, len(pools)), make([]int, len(near))
	left := func(i int) int { return len(pools[i].pieces) - len(takers[i]) }
	take := func(rank, i, count int) {
		takers[i] = append(takers[i], slices.Repeat([]int{rank}, count)...)
		held[rank] += count
	}
	// The ranks take turns, so that those of a small node each get some of it.
	for range size {
		for rank, nodes := range near {
			for i, p := range pools {
				if left(i) > 0 && slices.Contains(nodes, p.node) {
					take(rank, i, 1)
					break
				}
			}
		}
	}
	for rank, nodes := range near {
		for held[rank] < size {
			best := 0
			for i, p := range pools {
				if left(i) > left(best) || left(i) == left(best) && p.distance(nodes) < pools[best].distance(nodes) {
					best = i
				}
			}
			take(rank, best, min(left(best), size-held[rank]))
		}
	}
	members := make([][]int, len(near))
	for i, p := range pools {
		slices.Sort(takers[i])
		for piece, rank := range takers[i] {
			members[rank] = append(members[rank], p.pieces[piece]...)
		}
	}
	shares := make([]cpuset.CPUSet, len(near))
	for rank := range shares {
		shares[rank] = cpuset.New(members[rank]...)
	}
	return shares
}

// distance is a guess at how far the pool is from the first of the NUMA nodes: the nodes of
// one socket usually differ only in the low bits of their numbers.
func (p *pool) distance(nodes []int) int {
	if len(nodes) == 0 || nodes[0] < 0 {
		return 0
	}
	return p.node ^ nodes[0]
}

// Overlapping returns the CPUs of one rank where there are more ranks than CPUs, with near as
// for Place. They are those near its GPUs, unless that would load some CPU with more than
// twice the average; then every rank gets all.
func Overlapping(t Topology, allowed cpuset.CPUSet, near [][]int, rank int) cpuset.CPUSet {
	const rounding = 1e-6
	var own cpuset.CPUSet
	load := map[int]float64{}
	for other, nodes := range near {
		share := t.Near(nodes).Intersection(allowed)
		if share.IsEmpty() {
			share = allowed
		}
		for _, cpu := range share.UnsortedList() {
			load[cpu] += 1 / float64(share.Size())
		}
		if other == rank {
			own = share
		}
	}
	for _, ranks := range load {
		if ranks > 2*float64(len(near))/float64(allowed.Size())+rounding {
			return allowed
		}
	}
	return own
}
