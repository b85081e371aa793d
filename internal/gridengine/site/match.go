package site

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// Reason is one way in which an offer does not meet a request.
type Reason struct {
	Lack Lack
	// The rest is kept to put the reason into words.
	request  Request
	kind     Kind
	capacity Capacity
}

// Lack is what an offer has too little of, or the wrong kind of.
type Lack int

// The kinds of Lack.
const (
	TooFewCards Lack = iota
	WrongModel
	TooLittleMemory
	TooLowCapability
)

// Match returns why the offer could never meet the request; nil if it can. It goes by the
// capacities, and not by what is free. The request's Amounts are totals for the host.
func Match(request Request, offer Offer) (reasons []Reason) {
	for i, part := range offer.byModel() {
		if against := matchOneKind(request, part); i == 0 || len(against) < len(reasons) {
			reasons = against
		}
	}
	return reasons
}

// byModel returns an offer for each queue of a host that is split by model, and else the offer itself.
func (o Offer) byModel() Offers {
	if o.Layout.Models == nil {
		return Offers{o}
	}
	var parts Offers
	add := func(queue string, kind Kind) {
		part := Offer{Stored: kind}
		for _, c := range o.Capacities {
			switch c.Queue {
			case queue:
				c.Queue = "" // and so comes before the host's own, which is never less
				part.Capacities = slices.Insert(part.Capacities, 0, c)
			case "":
				part.Capacities = append(part.Capacities, c)
			}
		}
		parts = append(parts, part)
	}
	for _, model := range o.Layout.Models {
		add(model.Queue, model.Kind)
	}
	for _, card := range o.Layout.Shares {
		if card.Card < len(o.Kinds) {
			add(card.Queue, o.Kinds[card.Card])
		}
	}
	return parts
}

func matchOneKind(request Request, offer Offer) (reasons []Reason) {
	kind := offer.Kind()
	check := func(lack Lack, lacking bool) {
		if lacking {
			reasons = append(reasons, Reason{Lack: lack, request: request, kind: kind})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(request.Amounts)) {
		const roundingError = 1e-9
		if total := offer.Total(name); request.Amounts[name] > float64(total.Count)+roundingError {
			reasons = append(reasons, Reason{TooFewCards, request, kind, total})
		}
	}
	check(WrongModel, slices.ContainsFunc(request.Models, func(expression string) bool { return !syntax.MatchFold(expression, kind.Model) }))
	check(TooLittleMemory, request.Memory > kind.Memory)
	check(TooLowCapability, request.Capability > kind.Capability)
	return reasons
}

// MatchCard is Match for one of a job's cards. A job that asks for a mixed host takes any model.
func MatchCard(request Request, card *gpu.Device) []Reason {
	asksForMixed := func(expression string) bool {
		return strings.Contains(strings.ToLower(expression), attribute.Mixed) && syntax.MatchFold(expression, attribute.Mixed)
	}
	request.Amounts = nil
	request.Models = slices.DeleteFunc(slices.Clone(request.Models), asksForMixed)
	return Match(request, Offer{Reported: KindOf(card)})
}

// String returns a clause whose subject is the host or the card.
func (r Reason) String() string {
	switch r.Lack {
	case TooFewCards:
		if name := r.capacity.Name; name == ShareCount.Name {
			return fmt.Sprintf("it has %s=%s, and the job asks for %s", name, syntax.Size(float64(r.capacity.Count)), syntax.Size(r.request.Amounts[name]))
		}
		return fmt.Sprintf("it has %s=%d, and the job asks for %.6g", r.capacity.Name, r.capacity.Count, r.request.Amounts[r.capacity.Name])
	case WrongModel:
		return fmt.Sprintf("its model is %s, and the job asks for %s", r.kind.Model, text.Cut(strings.Join(r.request.Models, " and "), 60))
	case TooLittleMemory:
		return fmt.Sprintf("it has %s of memory, and the job asks for %s", syntax.Size(r.kind.Memory), syntax.Size(r.request.Memory))
	}
	return fmt.Sprintf("its capability is %.1f, and the job asks for %v", r.kind.Capability, r.request.Capability)
}
