package qstat

import (
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

func TestCardsOfAJobAndThoseThatABudgetMustAllow(t *testing.T) {
	s := site.Site{SlotQueues: []string{"gpu.q"}, Counts: []site.Count{
		{Name: "gpu", Per: site.PerHost},
		{Name: "a100", Model: "a100", Per: site.PerJob},
		{Name: "v100", Model: "v100", Per: site.PerJob},
	}}
	for name, c := range map[string]struct {
		row              Row
		cards, forBudget int
	}{
		"two hosts":        {Row{Slots: 4, Items: []Item{{Name: "gpu", Value: "3"}}}, 6, 3},
		"two models":       {Row{Slots: 1, Items: []Item{{Name: "a100", Value: "1"}, {Name: "v100", Value: "1"}}}, 2, 1},
		"slots are cards":  {Row{Slots: 4, Queues: []string{"gpu.q@a"}}, 0, 4},
		"slots may be any": {Row{Slots: 4, Queues: []string{"gpu.q", "all.q"}}, 0, 0},
	} {
		const rule cluster.AllocationRule = "2"
		cards := s.LeastCards(c.row.Request(s), c.row.Slots, rule)
		if forBudget := c.row.CardsForBudget(s); int(cards) != c.cards || forBudget != c.forBudget {
			t.Errorf("%s: got %v cards, and %d for a budget", name, cards, forBudget)
		}
	}
}
