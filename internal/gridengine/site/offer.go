package site

import (
	"cmp"
	"slices"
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
	// Cards is the total. Unusable and MIG count those out of service and those with MIG on.
	Cards, Unusable, MIG int
	// Faulty counts the unhealthy ones, and Drained the healthy ones that an administrator has drained.
	Faulty, Drained int
	// Orders are those that are stored for the host, oldest first. Ordered is as in attribute.Host, and unknown
	// for a sensor that is too old to take them.
	Orders  []attribute.Order
	Ordered gpu.Reading[uint64]
	// WithholdsNothing says that the sensor withholds nothing, and would by a load value where the quota does not.
	WithholdsNothing bool
	// Slow counts those with a hardware slowdown that lasts.
	Slow int
	// Unconfined counts the running jobs that are outside their cgroups.
	Unconfined int
	// Confinement is as in attribute.Host. A sensor that is too old to have the task wrapper cover all queues has none.
	Confinement string
	// Launcher says that gpusensor-hook is installed.
	Launcher bool
	// OpenLogins says that the host has an sshd whose logins are not confined.
	OpenLogins bool
	// Digest is that of the site file that the host has.
	Digest string
	// UsageLag is for how many seconds its usage records have been held up.
	UsageLag int
	// Observed sums up what hooks in observe mode have seen.
	Observed attribute.Observed
	// Reported is what the sensor says of the cards. Stored comes from complex_values and overrides it.
	Reported, Stored Kind
	// Kinds has the kind of each card, as far as the host reports that.
	Kinds []Kind
	// Hardware has more on each card, and is nil if the host does not report that for all.
	Hardware []attribute.CardFacts
	// Instances counts the MIG instances that the host has now, by profile.
	Instances map[string]int
	Layout    Layout
	// Capacities are those of the host, of its queue instances, and the slots that count as cards.
	Capacities []Capacity
	// Queues are those that have an instance on the host.
	Queues []string
	// Load has the amount of each count: from qhost what is free, and from qconf the load value.
	Load map[string]float64
}

// Offer decodes the values of a host and of its queue instances.
func (s Site) Offer(host cluster.Host) Offer {
	reported := func(name string) bool { return host.Load.Get(name) != "" }
	number := func(name string) int { return int(min(numberIn(host.Load, name), 1<<31)) }
	offer := Offer{
		Host: host.Name,
		Up:   host.Up(),
		// The C sensor has some of the same attributes, but not this one.
		Reporting:        reported(attribute.Healthy.Name),
		Error:            gpu.Fault{Code: number(attribute.Error.Name), Text: host.Load.Get(attribute.ErrorText.Name)},
		Cards:            number(attribute.Cards.Name),
		Unusable:         number(attribute.Unusable.Name),
		Faulty:           max(number(attribute.Cards.Name)-number(attribute.Healthy.Name), 0),
		Drained:          number(attribute.Drained.Name),
		Orders:           append(OrdersIn(host.Values), OrdersIn(host.Load)...), // qhost shows them as load values
		Ordered:          readingOf[uint64](host.Load.Get(attribute.Ordered.Name)),
		MIG:              number(attribute.MIG.Name),
		Unconfined:       number(attribute.Unconfined.Name),
		Confinement:      attribute.Unescape(host.Load.Get(attribute.Confinement.Name)),
		Launcher:         number(attribute.Launcher.Name) == 1,
		WithholdsNothing: host.Load.Get(attribute.Withholds.Name) != "" && number(attribute.Withholds.Name) == 0,
		OpenLogins:       reported(attribute.Logins.Name) && number(attribute.Logins.Name) == 0,
		Slow:             number(attribute.Slow.Name),
		UsageLag:         number(attribute.UsageLag.Name),
		Digest:           host.Load.Get(attribute.SiteFile.Name),
		Observed: attribute.Observed{
			Jobs: number(attribute.ObservedJobs.Name), Refused: number(attribute.WouldRefuse.Name),
			Unasked:       number(attribute.Unasked.Name),
			LatestUnasked: host.Load.Get(attribute.UnaskedJobs.Name),
		},
		Reported:   KindIn(host.Load),
		Stored:     KindIn(host.Values),
		Capacities: s.capacitiesOf(host),
		Load:       map[string]float64{},
	}
	for _, instance := range host.Instances {
		offer.Queues = append(offer.Queues, instance.Queue)
	}
	if !offer.Reporting {
		offer.Faulty = 0
	}
	offer.Hardware = attribute.ParseHardware(host.Load.Get(attribute.Hardware.Name), min(offer.Cards, maxIDs))
	offer.Instances = attribute.ParseProfiles(host.Load.Get(attribute.Profiles.Name))
	offer.Layout = s.LayoutOf(host.Name)
	offer.Kinds = kindsOfCards(host.Load, offer)
	for _, count := range s.Counts {
		if reported(count.Name) {
			offer.Load[count.Name] = numberIn(host.Load, count.Name)
		}
	}
	return offer
}

// Names returns the load values that Offer reads, for qhost -F.
func (s Site) Names() []string {
	names := s.CountNames()
	for _, row := range attribute.OfHost {
		names = append(names, row.Name)
	}
	return names
}

func numberIn(values cluster.Object, name string) float64 {
	number, _ := syntax.Number(cmp.Or(values.Get(name), "0")) // an error for each absent value would be slow
	return number
}

// Trusted reports whether the sensor has answered without an error, so that setup may act on it.
func (o Offer) Trusted() bool { return o.Reporting && o.Error.Code == 0 }

// LacksLauncher reports whether the sensor has answered, and has not found gpusensor-hook.
func (o Offer) LacksLauncher() bool { return o.Reporting && !o.Launcher }

// HasGPUs reports whether the host reports cards, has lost them, or has a capacity.
func (o Offer) HasGPUs() bool {
	isOfHost := func(c Capacity) bool { return c.Count > 0 && c.Queue == "" }
	return o.Cards+o.Unusable > 0 || slices.ContainsFunc(o.Capacities, isOfHost)
}

// HandsOutCards reports whether the hooks grant the host's cards. They leave a host with MIG
// on to the site, unless it has a capacity.
func (o Offer) HandsOutCards() bool { return o.HasGPUs() && (o.MIG == 0 || o.Capacities != nil) }

// CannotConfine reports whether the sensor has failed to confine a process, where jobs must be confined.
func (o Offer) CannotConfine() bool {
	harmless := []string{"", attribute.ConfinementWorks, attribute.ConfinementWaived, attribute.ConfinementUntried}
	return !slices.Contains(harmless, o.Confinement)
}

// ErrorText returns the sensor's error in words.
func (o Offer) ErrorText() string { return strings.ReplaceAll(o.Error.Text, "_", " ") }

// Kind returns the kind of cards that the scheduler takes the host to have.
func (o Offer) Kind() Kind {
	return Kind{
		cmp.Or(o.Stored.Model, o.Reported.Model), cmp.Or(o.Stored.Memory, o.Reported.Memory),
		cmp.Or(o.Stored.Capability, o.Reported.Capability),
	}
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
