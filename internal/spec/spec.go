// Package spec gives a card's model, memory and capability in the terms in which jobs ask
// for them, so that the sensor offers and the prolog checks the same thing.
package spec

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/pattern"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
)

// Mixed is the model of a host whose cards differ.
const Mixed = "mixed"

// Model returns the card's name as a load value.
func Model(d *gpu.Device) string { return string(text.AppendValue(nil, strings.TrimSpace(d.Name))) }

// Capability returns the compute capability in tenths: 86 for 8.6.
func Capability(d *gpu.Device) gpu.Reading[int] {
	return gpu.Reading[int]{
		Value: d.CapabilityMajor.Value*10 + d.CapabilityMinor.Value,
		Known: d.CapabilityMajor.Known && d.CapabilityMinor.Known,
	}
}

// Memory returns the size that is printed on the box. That is the total rounded up to a GiB,
// after adding back the sixteenth that ECC takes from GDDR. HBM loses nothing, and neither
// has a card whose memory already rounds to a multiple of 8 GiB.
func Memory(d *gpu.Device) gpu.Reading[uint64] {
	const gib, blackwellUltra = 1 << 30, 103
	roundUp := func(bytes uint64) uint64 { return (bytes + gib - 1) / gib * gib }
	size := roundUp(d.TotalBytes.Value)
	if Capability(d).Value == blackwellUltra && size > 256*gib {
		size = max(size, 288*gib) // the B300 shows 269 GiB of it
	} else if d.ECC && !hasHBM(d) && size%(8*gib) != 0 {
		size = roundUp(d.TotalBytes.Value + d.TotalBytes.Value/15)
	}
	return gpu.Reading[uint64]{Value: size, Known: d.TotalBytes.Known}
}

func hasHBM(d *gpu.Device) bool {
	cc := Capability(d).Value
	return cc == 60 || cc == 70 || cc == 80 || cc == 90 || cc/10 == 10
}

// Needs is what a job asks of each of its cards. The zero Needs takes any card.
type Needs struct {
	// Models are expressions that must all match.
	Models             []string
	Memory, Capability float64
}

// Add takes in a request, and ignores one that is not about the cards.
func (n *Needs) Add(name, value string) {
	number, _ := units.Number(value)
	switch name {
	case "cuda.model":
		n.Models = append(n.Models, value)
	case "cuda.mem":
		n.Memory = max(n.Memory, number)
	case "cuda.cc":
		n.Capability = max(n.Capability, number)
	}
}

// Offer is what one card has, or all cards of a host.
type Offer struct {
	Model              string
	Memory, Capability float64
}

// Unmet returns the first need that the offer does not meet, or "".
func (n Needs) Unmet(o Offer) string {
	for _, expression := range n.Models {
		if !pattern.MatchFold(expression, o.Model) {
			return fmt.Sprintf("its model is %s, and the job asks for %s", o.Model, text.Cut(expression, 60))
		}
	}
	switch {
	case o.Memory < n.Memory:
		return fmt.Sprintf("it has %s of memory, and the job asks for %s", units.Size(o.Memory), units.Size(n.Memory))
	case o.Capability < n.Capability:
		return fmt.Sprintf("its capability is %.1f, and the job asks for %v", o.Capability, n.Capability)
	}
	return ""
}

// UnmetBy is Unmet for a card. A job that asks for a mixed host takes any model.
func (n Needs) UnmetBy(d *gpu.Device) string {
	n.Models = slices.DeleteFunc(slices.Clone(n.Models), func(expression string) bool {
		return strings.Contains(strings.ToLower(expression), Mixed) && pattern.MatchFold(expression, Mixed)
	})
	return n.Unmet(Offer{Model(d), float64(Memory(d).Value), float64(Capability(d).Value) / 10})
}
