package policy

import (
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

func TestLimitsCountTheCardsOfWholeHosts(t *testing.T) {
	p := (&Policy{MemoryComplex: "h_vmem"}).For(site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}})
	rules := func() cluster.AllocationRules { return cluster.AllocationRules{"per_host.16": "16"} }
	for asked, want := range map[string]int{"gpu=4": 4, "gpu=4,cuda.host=625000": 12} {
		job := Job{Environment: "per_host.16", MinSlots: 48, MaxSlots: 48, Global: Scope{Resources: asked}, Rules: rules}
		d, err := p.resourcesOf(&job)
		if got := d.gpusAt(48); got != want || err != nil {
			t.Errorf("%s: got %d, want %d; %v", asked, got, want, err)
		}
	}
}
