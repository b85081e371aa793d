package site

import (
	"testing"
)

func TestLargestShareOnAHostThatIsSplitByModel(t *testing.T) {
	h100, t4 := Kind{"H100", 80 << 30, 9}, Kind{"T4", 16 << 30, 7.5}
	capacity := func(name, queue string, count int) Capacity {
		return Capacity{Name: name, Queue: queue, Set: true, Count: count}
	}
	offer := Offer{
		Kinds: []Kind{h100, h100, t4, h100, t4},
		Layout: Layout{
			Models: []ModelQueue{{Queue: "g.q", Kind: h100, Cards: 2}, {Queue: "g.t4.q", Kind: t4, Cards: 1}},
			Shares: []SharedCard{{Queue: "g.share3.q", Card: 3}, {Queue: "g.share4.q", Card: 4}},
		},
		Capacities: []Capacity{
			capacity("gpu", "", 3), capacity("gpu", "g.q", 2), capacity("gpu", "g.t4.q", 1), capacity("gpu", "g.share3.q", 0), capacity("gpu", "g.share4.q", 0),
			capacity("gpu_mem", "g.share3.q", 79<<30), capacity("gpu_mem", "g.share4.q", 14<<30),
		},
	}
	if total := offer.Total(ShareCount.Name); total.Count != 79<<30 {
		t.Errorf("the largest share is %d", total.Count)
	}
}
