package accounting

import (
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
)

// Price says what a job is charged, for every report, budget and fair share.
// The zero Price gives each model a weight of 1.
type Price struct {
	Weights policy.Weights
	byModel map[string]float64
}

// Rate returns the seconds that are charged for each second on a GPU. A card that has failed under the job is free.
func (p *Price) Rate(g *usage.GPU) float64 {
	if g.Failed {
		return 0
	} else if len(p.Weights) == 0 {
		return g.Cards()
	}
	weight, isKnown := p.byModel[g.Model]
	if !isKnown {
		if p.byModel == nil {
			p.byModel = map[string]float64{}
		}
		weight = p.Weights.Of(g.Model)
		p.byModel[g.Model] = weight
	}
	return weight * g.Cards()
}

// Span spells a time as the reports do.
func Span(d time.Duration) string { return span(d.Seconds()) }
