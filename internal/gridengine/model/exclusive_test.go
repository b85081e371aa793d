package model_test

import (
	"testing"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

func TestAJobOnWholeHostsLeavesNoCardFree(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	master, other := testcluster.Running(1, "q@a", "gpu=3,cuda.host=10000000"), testcluster.Running(1, "q@b", "gpu=3,cuda.host=10000000")
	master.Slots, other.Slots, other.Master = 2, 2, false
	// Of its second host, qhost shows the whole capacity, or else the sensor's lower value.
	for _, listed := range []string{"gpu=4", "gpu=hl:1"} {
		c := model.Cluster{Site: s, Jobs: []qstat.Row{master, other}, Supplies: []qstat.Supply{
			testcluster.Host(s, "a", "@q gpu=1"), testcluster.Host(s, "b", "@q", listed),
		}}.Indexed()
		for i, host := range c.Supplies {
			cards, _ := c.Host(&c.Supplies[i]).WholeCards()
			size := c.Stock(model.Consumable{Name: "gpu", Per: site.PerJob}).Pools(host.Host)[0].Size
			if cards != (model.Units{InUse: 3}) || size != 4 {
				t.Errorf("%s: %s has %+v of %v, want 3 of 4 in use and none free", listed, host.Host, cards, size)
			}
		}
	}
}
