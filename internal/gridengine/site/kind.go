package site

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// Kind is the model, memory and compute capability of a card, or of all cards of a host.
// What is unknown is zero.
type Kind struct {
	Model      string  `json:"model"`
	Memory     float64 `json:"memory"`
	Capability float64 `json:"capability"`
}

// KindIn reads the kind from load values or complex_values.
func KindIn(values cluster.Object) Kind {
	return Kind{
		values.Get(attribute.Model.Name), numberIn(values, attribute.Memory.Name),
		numberIn(values, attribute.Capability.Name),
	}
}

// KindOf returns a card's kind, as the sensor would report it for a host with only that card.
func KindOf(card *gpu.Device) Kind {
	return Kind{
		attribute.ModelOf(card),
		float64(attribute.MemoryOf(card).Value),
		float64(attribute.CapabilityOf(card).Value) / 10,
	}
}

// Values returns what is known of the kind, as entries for complex_values.
func (k Kind) Values() (values cluster.Object) {
	if k.Model != "" {
		values = values.With(attribute.Model.Name, k.Model)
	}
	if k.Memory > 0 {
		size := syntax.Size(k.Memory)
		if exact, _ := syntax.Number(size); exact != k.Memory {
			size = strconv.FormatFloat(k.Memory, 'f', -1, 64)
		}
		values = values.With(attribute.Memory.Name, size)
	}
	if k.Capability > 0 {
		values = values.With(attribute.Capability.Name, fmt.Sprintf("%.1f", k.Capability))
	}
	return values
}

// IsLike reports whether two cards are of one model. Their memory may differ a little with their ECC mode.
func (k Kind) IsLike(other Kind) bool { return k.Model == other.Model }

// Without returns the parts of the kind in which the other differs or is unknown.
func (k Kind) Without(other Kind) Kind {
	if strings.EqualFold(k.Model, other.Model) {
		k.Model = ""
	}
	if k.Memory == other.Memory {
		k.Memory = 0
	}
	if k.Capability == other.Capability {
		k.Capability = 0
	}
	return k
}

// HidesModels reports whether a host that is split by model has a load value for its model, which
// hides those of its queues. A sensor's first reports have one; see [attribute.Report.First].
func (o Offer) HidesModels() bool { return o.Layout.Models != nil && o.Reported.Model != "" }

// kindsOfCards reads each card's own attributes only where the cards may differ. A sensor that
// does not report its Hardware leaves their memory unknown there.
func kindsOfCards(load cluster.Object, o Offer) (kinds []Kind) {
	for index := range min(o.Cards, maxIDs) {
		of := func(row attribute.Row[gpu.Device]) string { return attribute.CardPrefix(index) + row.Name }
		switch {
		case o.Reported.Model != attribute.Mixed && o.Reported.Model != "":
			kinds = append(kinds, o.Reported)
		case o.Hardware != nil:
			card := o.Hardware[index]
			model := cmp.Or(load.Get(of(attribute.CardName)), card.Model)
			kinds = append(kinds, Kind{model, float64(card.Memory), float64(card.Capability) / 10})
		default:
			capability := (10*numberIn(load, of(attribute.CardMajor)) + numberIn(load, of(attribute.CardMinor))) / 10
			capability = cmp.Or(capability, o.Reported.Capability)
			kinds = append(kinds, Kind{Model: load.Get(of(attribute.CardName)), Capability: capability})
		}
	}
	return kinds
}
