package grant

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gpusensor/gpu"
)

func connected(n int, link func(a, b int) (nvLinks int, path string)) []gpu.Device {
	devices := make([]gpu.Device, n)
	for a := range devices {
		devices[a].NVLinks, devices[a].PCIe = make([]int, n), make([]string, n)
		for b := range a {
			nvLinks, path := link(b, a)
			devices[a].NVLinks[b], devices[b].NVLinks[a], devices[a].PCIe[b],
				devices[b].PCIe[a] = nvLinks, nvLinks, path, path
		}
	}
	return devices
}

// paired has two GPUs to a switch and four to a NUMA node.
func paired(n int) []gpu.Device {
	return connected(n, func(a, b int) (int, string) {
		switch {
		case a/2 == b/2:
			return 0, "PIX"
		case a/4 == b/4:
			return 0, "NODE"
		}
		return 0, "SYS"
	})
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

// merit is what Choose must maximise, worked out the plain way: NVLinks, switch and NUMA
// closeness inside the set, then the same to the GPUs left free, negated.
func merit(devices []gpu.Device, free, set []int) []int {
	figures := make([]int, 6)
	for _, a := range set {
		for _, b := range free {
			path := devices[a].PCIe[b]
			measures := []int{
				devices[a].NVLinks[b], map[string]int{"PIX": 2, "PXB": 1}[path],
				map[string]int{"PIX": 2, "PXB": 2, "PHB": 2, "NODE": 1}[path],
			}
			for i, measure := range measures {
				if slices.Contains(set, b) {
					figures[i] += measure
				} else {
					figures[3+i] -= measure
				}
			}
		}
	}
	return figures
}

func TestChooseMatchesBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 9).Draw(t, "GPUs")
		devices := connected(n, func(int, int) (int, string) {
			return rapid.SampledFrom([]int{0, 0, 1, 2, 18}).Draw(t, "NVLinks"),
				rapid.SampledFrom([]string{"PIX", "PXB", "PHB", "NODE", "SYS", "unknown"}).Draw(t, "path")
		})
		free := slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.IntRange(0, n-1),
			1, n, rapid.ID).Draw(t, "free")))
		count := rapid.IntRange(1, len(free)).Draw(t, "count")
		chosen := closestCards(devices, free, count, nil)
		strays := slices.ContainsFunc(chosen, func(i int) bool { return !slices.Contains(free, i) })
		if len(slices.Compact(slices.Clone(chosen))) != count || strays || !slices.IsSorted(chosen) {
			t.Fatalf("chose %v", chosen)
		}
		for mask := range uint(1) << len(free) {
			var set []int
			for i, index := range free {
				if mask>>i&1 == 1 {
					set = append(set, index)
				}
			}
			if bits.OnesCount(mask) == count &&
				slices.Compare(merit(devices, free, set), merit(devices, free, chosen)) > 0 {
				t.Fatalf("chose %v, but %v is better", chosen, set)
			}
		}
	})
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		gpus, count        int
		free, wanted, want []int
	}{
		"too few":                       {4, 3, []int{0, 1}, nil, nil},
		"the scheduler's ids":           {4, 2, upTo(4), []int{3, 0}, []int{0, 3}},
		"an id that cannot be had":      {4, 2, []int{0, 2, 3}, []int{1, 2}, []int{2, 3}},
		"one id granted twice":          {4, 2, upTo(4), []int{2, 2}, []int{2, 3}},
		"too many sets to try them all": {64, 8, upTo(64)[1:], nil, upTo(12)[4:]},
	} {
		if got := closestCards(paired(c.gpus), c.free, c.count, c.wanted); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestIdentify(t *testing.T) {
	devices := paired(4)
	devices[3].UUID = "GPU-0a1b2c3d-1111"
	got := cardsOf(Identify(WholeCards(devices, "gpu"), []string{"1", "gpu2", "GPU-0a1b", "GPU-ffff0", "4", "first"}))
	if !slices.Equal(got, []int{1, 2, 3}) {
		t.Error(got)
	}
}

func TestLostGPUMakesIndicesUnsafeWithoutConfinement(t *testing.T) {
	g := Grant{Units: []Unit{{ID: "GPU-b", Card: 2}}, UncertainIndices: true}
	if got := append(g.Visible(false), g.Visible(true)...); !slices.Equal(got, []string{"GPU-b", "0"}) {
		t.Error(got)
	}
}

func BenchmarkChoose8Of16(b *testing.B) {
	devices, free := paired(16), upTo(16)
	for b.Loop() {
		closestCards(devices, free, 8, nil)
	}
}
