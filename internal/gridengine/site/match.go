package site

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// TakesModel reports whether a card of this model would do.
func (r Request) TakesModel(model string) bool {
	return !slices.ContainsFunc(r.Models, func(expression string) bool { return !syntax.MatchFold(expression, model) })
}

// MatchCard returns a clause for each way in which a card is not of the kind that is requested.
// A job that asks for a mixed host takes any model.
func MatchCard(request Request, card *gpu.Device) (reasons []string) {
	asksForMixed := func(expression string) bool {
		return strings.Contains(strings.ToLower(expression), attribute.Mixed) &&
			syntax.MatchFold(expression, attribute.Mixed)
	}
	request.Models = slices.DeleteFunc(slices.Clone(request.Models), asksForMixed)
	kind := KindOf(card)
	if !request.TakesModel(kind.Model) {
		wanted := text.Cut(strings.Join(request.Models, " and "), 60)
		reasons = append(reasons, fmt.Sprintf("its model is %s, and the job asks for %s", kind.Model, wanted))
	}
	if request.Memory > kind.Memory {
		reasons = append(reasons,
			fmt.Sprintf("it has %s of memory, and the job asks for %s", syntax.Size(kind.Memory), syntax.Size(request.Memory)))
	}
	if request.Capability > kind.Capability {
		reasons = append(reasons,
			fmt.Sprintf("its capability is %.1f, and the job asks for %v", kind.Capability, request.Capability))
	}
	return reasons
}
