package policy

import (
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

func TestCardsForEachHostBecomeAShareForEachSlot(t *testing.T) {
	perSlot := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerSlot}}}
	p := (&Policy{MemoryComplex: "h_vmem", GPUsPer: site.PerHost}).For(perSlot)
	rules := func() cluster.AllocationRules {
		return cluster.AllocationRules{"smp": "$pe_slots", "four": "4", "mpi": "$fill_up"}
	}
	for _, c := range []struct {
		environment string
		least, most int
		asked, want string
	}{
		{"", 0, 0, "gpu=2", "gpu=2"},
		{"smp", 8, 8, "h_rt=60,gpu=1", "h_rt=60,gpu=0.125"},
		{"smp", 3, 3, "gpu=2", "gpu=0.666666"},
		{"smp", 8, 8, "gpu=0.125", "gpu=0.125"},
		{"smp", 8, 8, "gpu=0.3", "a GPU count is a whole number"},
		{"smp", 2, 8, "gpu=1", "needs a fixed number of slots"},
		{"four", 8, 8, "gpu=4", "gpu=1.0"},
		{"four", 8, 8, "gpu=1.0", "gpu=1.0"},
		{"mpi", 8, 8, "gpu=4", "-l gpu=1.0. Or use -pe four"},
		{"mpi", 8, 8, "gpu=0", "gpu=0"},
		{"*", 8, 8, "gpu=1", "does not fix the slots"},
	} {
		job := Job{Environment: c.environment, MinSlots: c.least, MaxSlots: c.most, Global: Scope{Resources: c.asked}, Rules: rules}
		v := p.Decide(job)
		if v.Refusal == "" && v.Job.Global.Resources != c.want ||
			v.Refusal != "" && !strings.Contains(v.Refusal, c.want) {
			t.Errorf("-pe %s %d-%d -l %s: got %q and %q",
				c.environment, c.least, c.most, c.asked, v.Job.Global.Resources, v.Refusal)
		}
	}
}

func TestLimitsCountEveryWayToAskForCards(t *testing.T) {
	p := (&Policy{MemoryComplex: "h_vmem"}).For(site.Site{SlotQueues: []string{"slots.q"}, Counts: []site.Count{
		{Name: "gpus", Shortcut: "g", Per: site.PerSlot},
		{Name: "host", Per: site.PerHost},
		{Name: "v100", Model: "v100"},
		{Name: "t4", Model: "t4"},
	}})
	rules := func() cluster.AllocationRules { return cluster.AllocationRules{"four": "4"} }
	for asked, want := range map[Scope]int{
		{Resources: "g=0.25"}:            2,
		{Resources: "host=3"}:            6,
		{Resources: "v100=1,t4=2"}:       3,
		{Resources: "v100=1,gpus=0.125"}: 1,
		{Queues: "slots.q"}:              8,
		{}:                               0,
	} {
		d, err := p.resourcesOf(&Job{Environment: "four", MinSlots: 8, MaxSlots: 8, Global: asked, Rules: rules})
		if got := d.gpusAt(8); got != want || err != nil {
			t.Errorf("%+v: got %d, want %d; %v", asked, got, want, err)
		}
	}
	// Each slot of an environment with another rule may be on a host of its own.
	job := Job{Environment: "mpi", MinSlots: 8, MaxSlots: 8, Global: Scope{Resources: "host=3"}, Rules: rules}
	d, _ := p.resourcesOf(&job)
	if got := d.gpusAt(8); got != 24 {
		t.Errorf("got %d, want 24", got)
	}
}
