package loadsensor

import (
	"testing"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/state"
)

func TestObservedJobIsJudgedByItsQueue(t *testing.T) {
	h := newTestHost(t, "host-8xh100.yaml")
	s := site.New("gpu").WithCount(site.ShareCount)
	s.Layouts = map[string]site.Layout{hostName: {Shares: []site.SharedCard{{
		Queue: "gpu.share3.q", Card: 3, UUID: h.cards.Devices[3].UUID, Bytes: 70 << 30,
	}}}}
	h.check(h.SaveObservation(state.Observation{
		JobID: h.runJob(1, 0), Needs: []site.Need{{Count: site.ShareCount, Units: 1, Bytes: 10 << 30}},
		Place: site.Place{Slots: 1, Queues: map[string]int{"gpu.share3.q": 1}, FirstQueue: "gpu.share3.q"},
	}))
	k := keeper{host: h.Host, observing: true}
	k.observe(h.cards, s)
	if seen := h.Observations()[0]; seen.Refusal != "" || len(seen.Units) != 1 || seen.Units[0].Card != 3 {
		t.Errorf("judged as %+v", seen)
	}
}
