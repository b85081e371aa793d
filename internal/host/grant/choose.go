package grant

import (
	"cmp"
	"slices"

	"gpusensor/gpu"
)

// closeness scores how well two cards are connected. The weights make sums of scores compare
// by NVLinks first, then by PCIe switch, then by NUMA node. The names of the PCIe paths are
// those of "nvidia-smi topo -m".
func closeness(devices []gpu.Device, a, b int) int64 {
	const perNVLink, perSwitch = 1 << 40, 1 << 20
	var score int64
	if b < len(devices[a].NVLinks) {
		score = int64(min(max(devices[a].NVLinks[b], 0), 64)) * perNVLink
	}
	path := ""
	if b < len(devices[a].PCIe) {
		path = devices[a].PCIe[b]
	}
	sameNUMANode := devices[a].NUMANode.Known && devices[a].NUMANode == devices[b].NUMANode
	switch {
	case path == "PIX":
		score += 2*perSwitch + 2
	case path == "PXB":
		score += perSwitch + 2
	case path == "PHB":
		score += 2
	case path == "NODE", path != "SYS" && sameNUMANode:
		score++
	}
	return score
}

// exhaustiveLimit is the number of sets that are worth trying one by one; 8 of 16 has 12,870.
const exhaustiveLimit = 200_000

// Choose returns count of the free units, in the order of their cards, or nil if there are
// too few. It takes the wanted units that are free, and adds the best connected others.
func Choose(devices []gpu.Device, free []Unit, count int, wanted []Unit) []Unit {
	chosen := closestCards(devices, cardsOf(free), count, cardsOf(wanted))
	if chosen == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(free), func(u Unit) bool { return !slices.Contains(chosen, u.Card) })
}

func cardsOf(units []Unit) (cards []int) {
	for _, unit := range units {
		cards = append(cards, unit.Card)
	}
	return cards
}

// closestCards returns count of the free GPUs, ascending, or nil if there are too few. It takes
// the wanted ones that are free, and completes them to the closest set. Of equally close sets
// it takes the one least connected to the GPUs that stay free, which keeps well connected
// sets together for later jobs.
func closestCards(devices []gpu.Device, free []int, count int, wanted []int) []int {
	if count > len(free) {
		return nil
	}
	s := search{count: count, pair: make([][]int64, len(devices)), ties: make([]int64, len(devices))}
	for _, a := range free {
		s.pair[a] = make([]int64, len(devices))
		for _, b := range free {
			if a != b {
				s.pair[a][b] = closeness(devices, min(a, b), max(a, b))
				s.ties[a] += s.pair[a][b]
			}
		}
	}
	var start set
	var candidates []int
	for _, index := range free {
		if slices.Contains(wanted, index) && len(start.members) < count {
			start = s.with(start, index)
		} else {
			candidates = append(candidates, index)
		}
	}
	if combinations(len(candidates), count-len(start.members)) <= exhaustiveLimit {
		start.members = slices.Grow(start.members, count)
		s.tryAll(start, candidates)
	} else {
		s.growFromEach(start, candidates)
	}
	slices.Sort(s.best.members)
	return s.best.members
}

// set is a choice of cards, complete or not.
type set struct {
	members []int
	// inside sums the closeness of its pairs, and ties that of its members to all free GPUs.
	inside, ties int64
}

func (a set) beats(b set) bool {
	return b.members == nil || a.inside > b.inside || a.inside == b.inside && a.ties < b.ties
}

// search looks for the best set of count cards.
type search struct {
	count int
	// pair is the closeness of two free cards, and ties the sum of a card's pairs.
	pair [][]int64
	ties []int64
	best set
}

// with returns base plus one card. The result may share its array with base.
func (s *search) with(base set, index int) set {
	for _, member := range base.members {
		base.inside += s.pair[index][member]
	}
	return set{append(base.members, index), base.inside, base.ties + s.ties[index]}
}

func (s *search) consider(full set) {
	if full.beats(s.best) {
		full.members = slices.Clone(full.members)
		s.best = full
	}
}

// tryAll considers every way to complete base from the candidates.
func (s *search) tryAll(base set, candidates []int) {
	missing := s.count - len(base.members)
	if missing == 0 {
		s.consider(base)
		return
	}
	for i := 0; i+missing <= len(candidates); i++ {
		s.tryAll(s.with(base, candidates[i]), candidates[i+1:])
	}
}

// growFromEach is the greedy search for when there are too many sets to try them all. It
// starts from each candidate in turn and keeps adding the closest GPU.
func (s *search) growFromEach(base set, candidates []int) {
	for _, first := range candidates {
		grown := s.with(base, first)
		for len(grown.members) < s.count {
			var next set
			grown.members = slices.Clip(grown.members)
			for _, index := range candidates {
				// Of two that are equally close, the better connected leaves more to grow into.
				larger := s.with(grown, index)
				better := next.members == nil ||
					cmp.Or(cmp.Compare(larger.inside, next.inside), cmp.Compare(larger.ties, next.ties)) > 0
				if better && !slices.Contains(grown.members, index) {
					next = larger
				}
			}
			grown = next
		}
		s.consider(grown)
	}
}

func combinations(n, k int) float64 {
	ways := 1.0
	for i := range k {
		ways = ways * float64(n-i) / float64(i+1)
	}
	return ways
}
