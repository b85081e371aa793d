package model

import (
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

func TestAJobThatHasEndedHoldsNoCard(t *testing.T) {
	heldBy := func(job string) site.CardReport {
		return site.CardReport{Processes: gpu.Known(1), Use: attribute.Use{Holders: []attribute.Holder{{Job: job}}}}
	}
	host := qstat.Supply{Offer: site.Offer{Host: "a"}}
	host.EachCard = []site.CardReport{heldBy("2.1"), heldBy("2.2"), heldBy("3.2")}
	jobs := []qstat.Row{{Number: 2, Tasks: "2", Queue: "all.q", Host: "a", Master: true, Slots: 1}}
	c := Cluster{Supplies: []qstat.Supply{host}, Jobs: jobs}.Indexed()
	c.dropEndedHolders()
	for i, card := range c.Supplies[0].EachCard {
		if runs := i == 1; (card.Holders != nil) != runs || card.Processes.Known != runs {
			t.Errorf("card %d: %+v", i, card)
		}
	}
}
