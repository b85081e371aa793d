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

// Offer is what a host has and has free. Site.Offer is the one place where a host's load
// values and complex_values are decoded.
type Offer struct {
	Host string
	// Up says that qmaster hears from the host, and Reporting that its sensor has answered.
	Up, Reporting bool
	// Error is the sensor's; its Text has underscores for blanks.
	Error gpu.Fault
	// Cards counts them all, and Unusable and MIG some of them.
	Cards, Unusable, MIG int
	// Unconfined counts the running jobs that are outside their cgroups.
	Unconfined int
	// Launcher says that gpusensor-hook is installed, and SlowStart that the driver starts slowly.
	Launcher, SlowStart bool
	// Reported is what the sensor says of the cards. Stored is in complex_values, and hides it.
	Reported, Stored Kind
	Capacity         Capacity
	// Free is known from qhost, and from qconf only while the sensor reports it.
	Free gpu.Reading[int]
}

// Offer decodes a host's values.
func (s Site) Offer(host cluster.Host) Offer {
	reported := func(name string) bool { return host.Load.Get(name) != "" }
	number := func(name string) int { return int(min(numberIn(host.Load, name), 1<<31)) }
	return Offer{
		Host: host.Name,
		Up:   host.Up(),
		// The C sensor has some of the same attributes, but not this one.
		Reporting:  reported(attribute.Healthy.Name),
		Error:      gpu.Fault{Code: number(attribute.Error.Name), Text: host.Load.Get(attribute.ErrorText.Name)},
		Cards:      number(attribute.Cards.Name),
		Unusable:   number(attribute.Unusable.Name),
		MIG:        number(attribute.MIG.Name),
		Unconfined: number(attribute.Unconfined.Name),
		Launcher:   number(attribute.Launcher.Name) == 1,
		SlowStart:  reported(attribute.SlowStart.Name),
		Reported:   KindIn(host.Load),
		Stored:     KindIn(host.Values),
		Capacity:   ParseCapacity(host.Values.Get(s.Count.Name)),
		Free:       gpu.Reading[int]{Value: number(s.Count.Name), Known: reported(s.Count.Name)},
	}
}

// Names returns the load values that Offer reads, for qhost -F.
func (s Site) Names() []string {
	names := []string{s.Count.Name}
	for _, row := range attribute.OfHost {
		names = append(names, row.Name)
	}
	return names
}

func numberIn(values cluster.Object, name string) float64 {
	number, _ := syntax.Number(values.Get(name))
	return number
}

// Trusted reports whether the sensor has answered without an error, so that setup may act on it.
func (o Offer) Trusted() bool { return o.Reporting && o.Error.Code == 0 }

// HasGPUs reports whether the host reports cards, has lost them, or has a capacity.
func (o Offer) HasGPUs() bool { return o.Cards+o.Unusable > 0 || o.Capacity.Count > 0 }

// HandsOutCards reports whether the hooks grant the host's cards. They leave a host with MIG
// on to the site, unless it has a capacity.
func (o Offer) HandsOutCards() bool { return o.HasGPUs() && (o.MIG == 0 || o.Capacity.Set) }

// ErrorText returns the sensor's error in words.
func (o Offer) ErrorText() string { return strings.ReplaceAll(o.Error.Text, "_", " ") }

// CapacityDiffers reports whether the capacity does not fit the cards. An RSMAP's ids may
// leave cards out or repeat them, and a plain count may leave out those with MIG on.
func (o Offer) CapacityDiffers() bool {
	switch {
	case !o.Capacity.Set || !o.Trusted():
		return false
	case o.Capacity.IDs != nil:
		return len(o.Capacity.IDs) > o.Cards
	}
	return o.Capacity.Count > o.Cards || o.Capacity.Count < o.Cards-o.MIG
}

// Kind returns the kind of cards that the scheduler takes the host to have.
func (o Offer) Kind() Kind {
	return Kind{cmp.Or(o.Stored.Model, o.Reported.Model), cmp.Or(o.Stored.Memory, o.Reported.Memory), cmp.Or(o.Stored.Capability, o.Reported.Capability)}
}

// Offers are those of several hosts.
type Offers []Offer

// Offers decodes each host's values.
func (s Site) Offers(hosts []cluster.Host) Offers {
	offers := make(Offers, len(hosts))
	for i, host := range hosts {
		offers[i] = s.Offer(host)
	}
	return offers
}

// Where returns the offers for which holds is true.
func (all Offers) Where(holds func(Offer) bool) (some Offers) {
	for _, offer := range all {
		if holds(offer) {
			some = append(some, offer)
		}
	}
	return some
}

// Hosts returns the hosts' names; nil if there are none.
func (all Offers) Hosts() (names []string) {
	for _, offer := range all {
		names = append(names, offer.Host)
	}
	return names
}

// MostCards returns the most cards that any of the hosts reports.
func (all Offers) MostCards() (most int) {
	for _, offer := range all {
		most = max(most, offer.Cards)
	}
	return most
}

// Kind is the model, memory and compute capability of a card, or of all cards of a host.
// What is unknown is zero.
type Kind struct {
	Model              string
	Memory, Capability float64
}

// KindIn reads the kind from load values or complex_values.
func KindIn(values cluster.Object) Kind {
	return Kind{values.Get(attribute.Model.Name), numberIn(values, attribute.Memory.Name), numberIn(values, attribute.Capability.Name)}
}

// KindOf returns a card's kind, as the sensor would report it for a host with only that card.
func KindOf(card *gpu.Device) Kind {
	return Kind{attribute.ModelOf(card), float64(attribute.MemoryOf(card).Value), float64(attribute.CapabilityOf(card).Value) / 10}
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

// Contradicting returns the parts of the kind that the other knows to be different.
func (k Kind) Contradicting(other Kind) Kind {
	return k.Without(Kind{cmp.Or(other.Model, k.Model), cmp.Or(other.Memory, k.Memory), cmp.Or(other.Capability, k.Capability)})
}
