package cpus

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/utils/cpuset"
	"pgregory.net/rapid"
)

// machineOf has NUMA nodes with that many cores each, and numbers its CPUs in order.
func machineOf(threads int, cores ...int) Topology {
	t := Topology{Nodes: map[int]List{}}
	for node, count := range cores {
		for range count {
			core := Blocks(threads*(len(t.Cores)+1), len(t.Cores)+1)[len(t.Cores)]
			t.Cores = append(t.Cores, List{core})
			t.Nodes[node] = List{core.Union(t.Nodes[node].CPUSet)}
		}
	}
	return t
}

func TestNoRankIsStarved(t *testing.T) {
	for name, c := range map[string]struct {
		cores   []int
		allowed string
		near    [][]int
		want    string
	}{
		"one CPU before the boundary": {[]int{16, 16}, "15-30", [][]int{{0}, {1}}, "[15-22 23-30]"},
		"and no GPUs":                 {[]int{16, 16}, "15-30", [][]int{nil, nil}, "[16-22 23-29]"},
		"both GPUs on the small node": {[]int{16, 16}, "14-29", [][]int{{0}, {0}}, "[14,16-18 15,19-21]"},
		"a lone rank on a small node": {[]int{16, 16}, "15-30", [][]int{{0}}, "[15-22]"},
		"three GPUs on one node": {
			[]int{8, 8}, "0-15", [][]int{{0}, {0}, {0}, {1}}, "[0-2,8 3-5,9 6-7,10-11 12-15]",
		},
		"slightly uneven nodes":        {[]int{6, 10}, "0-15", [][]int{{0}, {1}}, "[0-5 6-15]"},
		"the other node of the socket": {[]int{4, 4, 4, 4}, "0-15", [][]int{{2}}, "[8-15]"},
	} {
		allowed, _ := cpuset.Parse(c.allowed)
		if got := fmt.Sprint(Place(machineOf(1, c.cores...), allowed, c.near)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func drawMachine(t *rapid.T) (topology Topology, allowed cpuset.CPUSet) {
	topology = machineOf(rapid.IntRange(1, 2).Draw(t, "threads"),
		rapid.SliceOfN(rapid.IntRange(1, 16), 1, 4).Draw(t, "cores")...)
	all := topology.All().List()
	first := rapid.IntRange(0, len(all)-1).Draw(t, "first")
	last := rapid.IntRange(first, len(all)-1).Draw(t, "last")
	holes := cpuset.New(rapid.SliceOf(rapid.IntRange(first+1, len(all))).Draw(t, "holes")...)
	return topology, cpuset.New(all[first : last+1]...).Difference(holes)
}

// gpuNodes draws the NUMA nodes of a rank's GPUs, unknown ones and ones without CPUs included.
var gpuNodes = rapid.SliceOfN(rapid.IntRange(-1, 4), 0, 2)

func TestPlaceKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topology, allowed := drawMachine(t)
		near := rapid.SliceOfN(gpuNodes, 1, allowed.Size()).Draw(t, "near")
		var pieces []cpuset.CPUSet
		for _, core := range topology.Cores {
			if usable := core.Intersection(allowed); !usable.IsEmpty() {
				pieces = append(pieces, usable)
			}
		}
		if len(near) > len(pieces) {
			pieces = nil
			for _, cpu := range allowed.List() {
				pieces = append(pieces, cpuset.New(cpu))
			}
		}
		shares := Place(topology, allowed, near)
		taken, takenNear, sizes := cpuset.New(), cpuset.New(), make([]int, len(near))
		nearby := make([]cpuset.CPUSet, len(near))
		for rank, share := range shares {
			if share.IsEmpty() || !share.IsSubsetOf(allowed.Difference(taken)) {
				t.Fatalf("rank %d has %v, after %v of %v", rank, share, taken, allowed)
			}
			for _, node := range near[rank] {
				nearby[rank] = nearby[rank].Union(topology.Nodes[node].Intersection(allowed))
			}
			taken, takenNear = taken.Union(share), takenNear.Union(share.Intersection(nearby[rank]))
			for _, piece := range pieces {
				if piece.IsSubsetOf(share) {
					sizes[rank]++
				} else if !piece.Intersection(share).IsEmpty() {
					t.Fatalf("rank %d has only part of core %v", rank, piece)
				}
			}
		}
		if even := len(pieces) / len(near); 2*slices.Min(sizes) < max(even, slices.Max(sizes)) {
			t.Fatalf("a rank is starved: %v, where an even share is %d", sizes, even)
		}
		for rank, share := range shares {
			if !share.IsSubsetOf(nearby[rank]) && !nearby[rank].IsSubsetOf(takenNear) {
				t.Fatalf("rank %d is far from its GPUs without need: %v", rank, shares)
			}
		}
	})
}

func TestOverlappingRanksGetHalfAnEvenShareOfTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topology, allowed := drawMachine(t)
		near := rapid.SliceOfN(gpuNodes, allowed.Size()+1, 2*allowed.Size()).Draw(t, "near")
		shares := make([]cpuset.CPUSet, len(near))
		for rank := range near {
			shares[rank] = Overlapping(topology, allowed, near, rank)
			if shares[rank].IsEmpty() || !shares[rank].IsSubsetOf(allowed) {
				t.Fatalf("rank %d has %v of %v", rank, shares[rank], allowed)
			}
		}
		for _, share := range shares {
			confined := 0
			for _, other := range shares {
				if other.IsSubsetOf(share) {
					confined++
				}
			}
			if confined*allowed.Size() > 2*len(near)*share.Size() {
				t.Fatalf("%d of %d ranks have only %v of %v", confined, len(near), share, allowed)
			}
		}
	})
}

func TestOverlappingRanksStayNearWhereThatIsFair(t *testing.T) {
	topology, near := machineOf(1, 4, 4), slices.Repeat([][]int{{0}, {1}}, 5)
	for allowed, want := range map[string]string{"0-7": "0-3", "3-7": "3-7"} {
		set, _ := cpuset.Parse(allowed)
		if got := Overlapping(topology, set, near, 0).String(); got != want {
			t.Errorf("of %s: got %s, want %s", allowed, got, want)
		}
	}
}
