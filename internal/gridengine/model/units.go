package model

import (
	"math"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// Units are cards, instances or bytes. What goes bad under a job is both InUse and Unusable.
type Units struct{ Free, InUse, Unusable int }

// Host tells what a job can really have on one: what its [Stock] has left, less what the sensor
// finds unusable. The two differ where neither the quota nor a load value tells the scheduler.
type Host struct {
	cluster *Cluster
	*qstat.Supply
}

// Host takes one of the Supplies.
func (c *Cluster) Host(supply *qstat.Supply) Host { return Host{c, supply} }

func (h Host) stock(count site.Count) *Stock {
	return h.cluster.Stock(Consumable{Name: count.Name, Per: count.Per})
}

// left returns how many units of a count the scheduler has for some queues, or for the whole host.
func (h Host) left(count site.Count, queues ...string) int {
	const unbookedRest = 0.1 // what jobs that ask for a fraction for each slot may leave over, or take too much
	return int(min(h.stock(count).Free(h.Host, queues...)+unbookedRest, math.MaxInt32))
}

// held returns how many units of a count the jobs in a queue have, or all jobs if it is empty.
func (h Host) held(count site.Count, queue string) int {
	return int(min(math.Round(h.stock(count).Held(h.Host, queue)), 1<<53))
}

// Own returns those of the queues that are on the host.
func (h Host) Own(queues []string) []string {
	return list.Where(queues, func(queue string) bool { return slices.Contains(h.Queues, queue) })
}

// usableCards counts those that are not out of service, whether or not a job has them.
func usableCards(host *qstat.Supply) int { return host.Cards - host.Unusable }

// ifUp leaves nothing free on a host that is down.
func (h Host) ifUp(n Units) Units {
	if n.Free = max(n.Free, 0); !h.Up {
		n.Free, n.Unusable = 0, n.Free
	}
	return n
}

// WholeCards also reports whether the scheduler counts any on the host.
func (h Host) WholeCards() (n Units, counted bool) {
	for _, holder := range h.cluster.HoldersOn(h.Host) {
		if holder.Charged.Amounts != nil {
			n.InUse += h.cluster.Site.Cards(holder.Charged)
		}
	}
	n.Free, counted = h.cardsLeft(n.InUse)
	if n.Unusable = h.Unusable; h.Up && h.Reporting && (h.Unusable > 0 || h.Cards == 0) {
		n.Free = min(n.Free, usableCards(h.Supply))
	}
	for index, card := range h.EachCard {
		if h.isInParts(index) && card.Reason != "" {
			n.Unusable = max(n.Unusable-1, 0)
		}
	}
	return h.ifUp(n), counted
}

// cardsLeft goes by all counts. Those for any model count the same cards, and those of single models add up.
func (h Host) cardsLeft(inUse int) (free int, counted bool) {
	var bounds []int
	ofModels, hasModels := 0, false
	for _, count := range h.cluster.Site.Counts {
		_, onHost := h.Load[count.Name]
		switch queues := h.Own(count.Queues); {
		case !count.IsWhole():
		case !onHost && len(queues) > 0: // qhost does not show a queue's capacity
			bounds = append(bounds, h.Cards-inUse, h.left(count, queues...))
		case onHost && count.IsGeneral():
			bounds = append(bounds, h.left(count, queues...))
		case onHost:
			ofModels, hasModels = ofModels+h.left(count, queues...), true
		}
	}
	if slots := h.Total(site.Slots.Name); slots.Set {
		// The host's own slots are no bound: cards beside which it lacks them are stranded, and still free.
		bounds = append(bounds, slots.Count-inUse)
		if quota := h.stock(site.Slots).OfSensor(h.Host, h.cluster.Site.SlotQueues[0]); quota != nil {
			bounds = append(bounds, int(quota.Free))
		}
	}
	if hasModels {
		bounds = append(bounds, ofModels)
	}
	if bounds == nil {
		return 0, false
	}
	return max(slices.Min(bounds), 0), true
}

// isInParts reports whether the card is handed out in instances or shares.
func (h Host) isInParts(index int) bool {
	return h.Layout.IsShared(index) || h.Layout.HasMIG && h.EachCard[index].Instances != nil
}

// seen counts cards or instances as the sensor last saw them.
type seen struct {
	Units
	all int
}

func (s *seen) add(inUse, unusable bool) {
	s.all++
	if inUse {
		s.InUse++
	}
	if unusable {
		s.Unusable++
	} else if !inUse {
		s.Free++
	}
}

// seenOf counts the whole cards of a model.
func (h Host) seenOf(model string) (cards seen) {
	// Only with the hooks is a process without a holder a stray one. The sensor then counts its
	// card as unusable without giving a reason.
	withReason := list.Where(h.EachCard, func(card site.CardReport) bool { return card.Reason != "" })
	tellsStrays := h.Layout.Models != nil || h.Unusable > len(withReason)
	for index, card := range h.EachCard {
		if card.Model == model && !h.isInParts(index) {
			held, busy := card.Holders != nil, card.Processes.Value > 0
			cards.add(held || busy && !tellsStrays, card.Reason != "" || busy && !held && tellsStrays)
		}
	}
	return cards
}

// lessUnusable takes what is unusable out of what the scheduler has left. That includes the units which
// setup found and which are gone, as a card is that no longer tells its model.
func (h Host) lessUnusable(n Units, units seen, found int) Units {
	isLive := func(card site.CardReport) bool { return card.Live }
	if h.Reporting && (h.Cards == 0 || slices.ContainsFunc(h.EachCard, isLive)) {
		n.Unusable = units.Unusable + max(found-units.all, 0)
		n.Free = min(n.Free, units.Free+units.InUse-n.InUse)
	}
	return h.ifUp(n)
}

// Cards are the whole cards of one model.
type Cards struct {
	Model  string
	Memory float64
	Units
}

// MixedModels divides the WholeCards of a mixed host, which the scheduler counts as one pool. It
// returns nil unless the host reports each card.
func (h Host) MixedModels() (models []Cards) {
	unknown := func(card site.CardReport) bool { return !card.Live || card.Model == "" && card.Healthy }
	if h.Reported.Model != attribute.Mixed || slices.ContainsFunc(h.EachCard, unknown) {
		return nil
	}
	whole, _ := h.WholeCards()
	for index, card := range h.EachCard {
		if h.isInParts(index) || slices.ContainsFunc(models, func(m Cards) bool { return m.Model == card.Model }) {
			continue
		}
		n := h.seenOf(card.Model).Units
		n.Free = min(n.Free, whole.Free)
		whole.Free -= n.Free
		models = append(models, Cards{card.Model, card.Memory, n})
	}
	return models
}

// OfModelQueue takes one of the Layout's Models.
func (h Host) OfModelQueue(own site.ModelQueue) Units {
	main := h.cluster.Site.Main()
	booked := Units{Free: h.left(main, own.Queue), InUse: h.held(main, own.Queue)}
	return h.lessUnusable(booked, h.seenOf(own.Kind.Model), own.Cards)
}

// OfProfile takes the count of a MIG profile that the host has a capacity of.
func (h Host) OfProfile(count site.Count) Units {
	var instances seen
	for _, card := range h.EachCard {
		for at, instance := range card.Instances {
			if instance.Profile == count.Profile {
				holdsIt := func(holder attribute.Holder) bool { return holder.Instance == gpu.Known(uint64(at)) }
				instances.add(slices.ContainsFunc(card.Holders, holdsIt), card.Reason != "")
			}
		}
	}
	booked := Units{Free: h.left(count), InUse: h.held(count, "")}
	return h.lessUnusable(booked, instances, h.Layout.Instances[count.Profile])
}

// OfSharedCard takes one of the Layout's Shares, and returns bytes.
func (h Host) OfSharedCard(shared site.SharedCard) Units {
	outOfService := h.Reporting && shared.Card >= h.Cards
	if shared.Card < len(h.EachCard) {
		outOfService = h.EachCard[shared.Card].Reason != ""
	}
	if quota := h.stock(site.ShareCount).OfSensor(h.Host, shared.Queue); quota != nil {
		outOfService = quota.InService == 0
	}
	inUse := h.held(site.ShareCount, shared.Queue)
	if outOfService {
		return h.ifUp(Units{InUse: inUse, Unusable: int(shared.Bytes)})
	}
	return h.ifUp(Units{InUse: inUse, Free: int(shared.Bytes) - inUse}) // to the byte, where qhost rounds
}
