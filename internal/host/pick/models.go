package pick

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
)

// modelNeed is a need that only some models can meet.
type modelNeed struct {
	site.Need
	// kinds are those of the job's queues; nil for any.
	kinds []site.Kind
}

func (n modelNeed) accepts(card *gpu.Device) bool {
	return n.kinds == nil || slices.ContainsFunc(n.kinds, site.KindOf(card).IsLike)
}

// byModel ties each need for whole cards to the models whose queues were charged for it.
func (e Entitlement) byModel(layout site.Layout) (needs []modelNeed) {
	for _, need := range e.Needs {
		first, isByModel := layout.ModelIn(e.Place.FirstQueue)
		switch {
		case !isByModel || !need.Count.IsGeneral():
			needs = append(needs, modelNeed{Need: need})
		case need.Count.Per == site.PerSlot:
			needs = append(needs, e.spread(need, layout)...)
		default:
			needs = append(needs, modelNeed{need, []site.Kind{first.Kind}})
		}
	}
	return needs
}

// spread divides a per-slot need as the job's slots are divided among the models' queues. If
// that would cut a card in two, any of those models will do.
func (e Entitlement) spread(need site.Need, layout site.Layout) (parts []modelNeed) {
	all, sum := modelNeed{Need: need}, 0
	for _, model := range layout.Models {
		if slots := e.Place.Queues[model.Queue]; slots > 0 {
			part := site.Need{Count: need.Count, Units: need.Units * slots / e.Place.Slots}
			parts, sum = append(parts, modelNeed{part, []site.Kind{model.Kind}}), sum+part.Units
			all.kinds = append(all.kinds, model.Kind)
		}
	}
	if sum != need.Units {
		return []modelNeed{all}
	}
	return parts
}
