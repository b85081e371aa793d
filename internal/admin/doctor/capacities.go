package doctor

import (
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

var capacityChecks = family{section: "capacities", applies: (*facts).hasCluster, checks: []check{
	bySetup("capacity-missing", Problem, "none on %s, so no GPU job runs there"),
	bySetup("capacity-wrong", Problem, "%s"),
	bySetup("rsmap-without-ids", Problem, "the count is an RSMAP, but has no ids on %s"),
	bySetup("stored-model-wrong", Problem,
		"the pinned model, memory, capability or CUDA version does not match the driver or hardware on %s"),
	bySetup("quota-wrong", Problem, "the resource quota %s is missing, changed or disabled, "+
		"so jobs can be sent to cards that are out of service (--quota=false does without it)"),
	{"cards-uncounted", Problem, func(f *facts) []Finding {
		hosts := f.hostsWhere(func(o site.Offer) bool {
			return o.Cards > 0 && o.MIG == 0 && o.Capacities == nil && f.isOursToCount(o) &&
				f.setup.wouldNotMend(o.Host, "capacity-missing")
		})
		return aboutHosts(hosts, "give them a capacity, or a queue, as on the site's other hosts",
			"no job can ask for the cards of %s")
	}},
	{"capacity-without-cards", Problem, onMisfits(capacityWithoutCards)},
	{"own-capacity-wrong", Problem, func(f *facts) []Finding { return onMisfits(f.ownCapacityWrong)(f) }},
	{"cards-kept-back", Note, onMisfits(func(m misfit) []Finding {
		return when(m.keepsBack(), noRemedy, "%s", describeCapacity(m.Offer, m.count, m.cards))
	})},
	{"forced-count-on-host", Problem, forcedCountsOnHosts},
	{"own-model-wrong", Problem, ownModelsWrong},
	{"cards-out-of-service", Problem, func(f *facts) []Finding { return each(f.offers, f.cardsOutOfService) }},
}}

// isOursToCount reports whether the host's report can be used, and the site has no other count for its cards.
func (f *facts) isOursToCount(o site.Offer) bool {
	return o.Trusted() && f.survey.OtherCountOn(o, f.Site, f.goals[0].Told.Ignore) == ""
}

// cardsOutOfService finds a capacity that the cards in service do not fill, which a host's own checks do not
// know of. It leaves out those that are drained on purpose.
func (f *facts) cardsOutOfService(o site.Offer) []Finding {
	most := 0
	for _, capacity := range o.Capacities {
		if capacity.Name != site.ShareCount.Name && !site.IsProfileName(capacity.Name) {
			most = max(most, min(capacity.Cards(), o.Cards))
		}
	}
	inService := o.Cards - o.Unusable + o.Drained
	if o.Cards == 0 || inService >= most || f.isFoundBy(o.Host, "cards-out-of-service") {
		return nil
	}
	return []Finding{finding("run gpusensor doctor on "+o.Host+", which names the cards and their remedies",
		"%s has a capacity of %d but %s in service", o.Host, most, text.Count(inService, "GPU")).on(o.Host)}
}

// misfit is a capacity that does not fit the host's cards, and that setup leaves to the site.
type misfit struct {
	site.Offer
	count site.Count
	total site.Capacity
	cards int
}

// keepsBack reports whether a queue has fewer than there are, which a site may well want.
func (m misfit) keepsBack() bool { return m.total.Queue != "" && m.total.Count < m.cards }

func onMisfits(find func(misfit) []Finding) func(*facts) []Finding {
	return func(f *facts) (found []Finding) {
		counts := append(slices.Clone(f.Site.Counts), site.Slots)
		for _, o := range f.offers {
			for _, count := range counts {
				m := misfit{Offer: o, count: count, total: o.Total(count.Name)}
				isRightlyZero := m.total.Count == 0 && (o.Cards == 0 || o.MIG > 0)
				if !f.Site.Differs(count, o) || isRightlyZero || lacksCards(o) {
					continue
				}
				if !f.setup.wouldNotMend(o.Host, "capacity-wrong", "rsmap-without-ids", "mig-changed", "models-changed") ||
					f.setup.wouldChangeQueue(o.Host, cluster.SplitList(m.total.Queue)) {
					continue
				}
				m.cards, _ = f.Site.CardsFor(count, o)
				for _, one := range find(m) {
					found = append(found, one.on(o.Host))
				}
			}
		}
		return found
	}
}

// describeCapacity sets the host's capacity against the number that it should be.
func describeCapacity(o site.Offer, count site.Count, cards int) string {
	total := o.Total(count.Name)
	has, should := fmt.Sprintf("%s has %s=%s", o.Host, count.Name, total.Text), text.Count(cards, "GPU")
	if total.Queue != "" {
		has += " in " + total.Queue
	}
	switch {
	case o.Cards == 0:
		return has + ", but no GPU"
	case count.Profile != "":
		should = text.Count(cards, "such instance")
	case count.Model != "":
		should += " of the model " + count.Model
	case o.MIG > 0 || !o.Layout.IsZero():
		should += " to hand out whole"
	}
	return has + " but " + should
}

func removeValue(name, host string) string {
	return "qconf -dattr exechost complex_values " + name + " " + host
}

func capacityWithoutCards(m misfit) []Finding {
	remedy := removeValue(m.count.Name, m.Host)
	if m.total.Queue != "" {
		remedy = m.total.EditQueues()
	}
	return when(m.Cards == 0, remedy, "%s", describeCapacity(m.Offer, m.count, 0))
}

func (f *facts) ownCapacityWrong(m misfit) []Finding {
	remedy := "qconf -me " + m.Host
	if m.total.Queue != "" {
		remedy = m.total.EditQueues()
	} else if m.cards == 0 && m.count.Model != "" {
		remedy = fmt.Sprintf("if it is for the cards that are there: %s; else: %s",
			f.setupWith("--count "+m.count.Name+"=MODEL"), removeValue(m.count.Name, m.Host))
	}
	return when(m.Cards > 0 && !m.keepsBack(), remedy, "%s", describeCapacity(m.Offer, m.count, m.cards))
}

func forcedCountsOnHosts(f *facts) []Finding {
	return each(f.Site.Counts, func(count site.Count) []Finding {
		hosts := f.hostsWhere(func(o site.Offer) bool {
			inQueues := 0
			for _, c := range o.Capacities {
				if c.Name == count.Name && c.Queue != "" {
					inQueues++
				}
			}
			return count.IsForced() && o.OnHost(count.Name).Set && inQueues > 0 && inQueues < len(o.Queues)
		})
		return aboutHosts(hosts, removeValue(count.Name, list(hosts)),
			"%[2]s is FORCED and has a capacity on the host as well as in a queue, which shuts all other jobs out of %[1]s",
			count.Name)
	})
}

// ownModelsWrong finds a model, memory or capability that setup does not keep, and that hides the
// reported one: the scheduler then sends jobs that the prolog has to refuse, or none.
func ownModelsWrong(f *facts) []Finding {
	global, inQueues, withoutCards := groups{}, groups{}, groups{}
	for i, o := range f.offers {
		if o.Layout.Models != nil { // setup keeps those
			continue
		}
		addWrong := func(to groups, values cluster.Object, item string) {
			for _, value := range o.Reported.Without(site.KindIn(values)).Values() {
				if values.Get(value.Name) != "" {
					to.add(value.Name, item)
				}
			}
		}
		addWrong(global, f.GlobalHost.Values, o.Host)
		for _, instance := range f.Hosts[i].Instances {
			addWrong(inQueues, instance.Values(), instance.Name())
		}
		if o.Reporting && !o.HasGPUs() {
			for _, value := range o.Stored.Values() {
				withoutCards.add(value.Name, o.Host)
			}
		}
	}
	return slices.Concat(global.each(func(name string, hosts []string) []Finding {
		return aboutHosts(hosts, removeValue(name, "global"),
			"the global host has %[2]s=%[3]s, which the cards of %[1]s do not match",
			name, f.GlobalHost.Values.Get(name))
	}), inQueues.each(func(name string, instances []string) []Finding {
		return aboutHosts(instances, "take it out of the queue's complex_values with qconf -mq",
			"the stored %[2]s does not match the hardware in %[1]s", name)
	}), withoutCards.each(func(name string, hosts []string) []Finding {
		return aboutHosts(hosts, removeValue(name, list(hosts)), "%[2]s is stored, but no GPU is on %[1]s", name)
	}))
}
