package status

import (
	"cmp"
	"math"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// counter counts what one host has free, in use and unusable.
type counter struct {
	site     site.Site
	stock    site.Stock
	bookings []qstat.Booking
}

func (c counter) host() ClusterHost {
	kind := c.stock.Kind()
	host := ClusterHost{Host: c.stock.Host, Pool: Pool{Model: kind.Model, MemoryBytes: uint64(min(kind.Memory, 1<<53))}}
	counted := true
	if c.stock.Layout.Models != nil {
		host.Model, host.Models = attribute.Mixed, c.modelQueues()
		for _, pool := range host.Models {
			host.Counts = host.plus(pool.Counts)
		}
	} else {
		host.Counts, counted = c.wholeCards()
		host.Models = c.models(host.Counts)
	}
	host.Instances, host.Shares = c.instances(), c.shares()
	if slices.ContainsFunc(slices.Concat([]Pool{host.Pool}, host.Instances, host.Shares), func(p Pool) bool { return p.Stranded > 0 }) {
		host.Lacks = cmp.Or(c.stock.UsedUp, site.Slots.Name)
	}
	host.Note = c.note(counted || !c.stock.Layout.IsZero(), host.Lacks)
	return host
}

func (c counter) note(counted bool, lacks string) string {
	switch offer := c.stock.Offer; {
	case !offer.Up:
		return "down"
	case !offer.Reporting:
		return "no sensor"
	case offer.MIG > 0 && !counted:
		return "MIG: not managed"
	case !counted:
		return "no capacity"
	case offer.Error.Code != 0:
		return offer.ErrorText()
	case offer.Unconfined > 0:
		return text.Count(offer.Unconfined, "job") + " not confined"
	case lacks != "":
		return "stranded: no " + lacks + " left"
	case offer.Reported.Model == attribute.Mixed && c.stock.Layout.Models == nil:
		return "mixed: not by model"
	}
	return ""
}

// withinQuota holds what is free to what the quota leaves, which goes by the load value.
func (c counter) withinQuota(n Counts, loadValue string) Counts {
	if usable, limited := c.stock.Usable[loadValue]; limited {
		n.Free = min(n.Free, usable-n.InUse)
	}
	return n
}

// onThisHost applies what holds for the whole host. Jobs come through the queues or, if there are
// none, through any.
func (c counter) onThisHost(n Counts, queues []string) Counts {
	n.Free = max(n.Free, 0)
	if !c.stock.Up {
		n.Free, n.Unusable = 0, n.Free
	}
	if queues == nil { // those that setup has added are for other cards
		queues = slices.DeleteFunc(slices.Clone(c.stock.Queues), func(queue string) bool {
			return c.site.Parents[queue] != "" || slices.Contains(c.stock.ShutQueues, queue)
		})
	}
	hasRoom := func(queue string) bool { return !slices.Contains(c.stock.FullQueues, queue) }
	if c.stock.UsedUp != "" || len(queues) > 0 && !slices.ContainsFunc(queues, hasRoom) {
		n.Stranded = n.Free
	}
	return n
}

// isPart reports whether the card is handed out in instances or shares.
func (c counter) isPart(index int) bool {
	return c.stock.Layout.IsShared(index) || c.stock.Layout.HasMIG && c.stock.EachCard[index].Instances != nil
}

func (c counter) wholeCards() (n Counts, counted bool) {
	offer := c.stock.Offer
	n = Counts{InUse: qstat.InUse(c.bookings, c.site)[offer.Host], Unusable: offer.Unusable}
	n.Free, counted = freeCards(c.site, offer, n.InUse)
	// Where the hooks are not in use, the scheduler counts unusable GPUs as free.
	if offer.Up && offer.Reporting && (offer.Unusable > 0 || offer.Cards == 0) {
		n.Free = min(n.Free, offer.Cards-offer.Unusable)
	}
	for index, card := range c.stock.EachCard {
		if c.isPart(index) && card.Reason != "" {
			n.Unusable = max(n.Unusable-1, 0)
		}
	}
	return c.onThisHost(c.withinQuota(n, attribute.Usable.Name), c.queuesWithCapacity()), counted
}

// queuesWithCapacity returns the host's queues in which the site keeps its counts of whole cards;
// nil if some are kept on hosts.
func (c counter) queuesWithCapacity() []string {
	queues := slices.Clone(c.site.SlotQueues)
	for _, count := range c.site.Counts {
		if _, onHost := c.stock.Load[count.Name]; count.IsWhole() && onHost && count.Queues == nil {
			return nil
		}
		queues = append(queues, count.Queues...)
	}
	if queues = slices.DeleteFunc(queues, func(queue string) bool { return !slices.Contains(c.stock.Queues, queue) }); len(queues) == 0 {
		return nil
	}
	return queues
}

// freeCards returns how many cards the scheduler has left on a host, and whether it counts any there.
func freeCards(s site.Site, offer site.Offer, inUse int) (free int, counted bool) {
	var general, ofModels []int
	for _, count := range s.Counts {
		amount, known := offer.Load[count.Name]
		const unbookedRest = 0.1 // what jobs that ask for a fraction for each slot may leave over, or take too much
		cards := int(min(max(amount+unbookedRest, 0), math.MaxInt32))
		inQueue := slices.ContainsFunc(count.Queues, func(queue string) bool { return slices.Contains(offer.Queues, queue) })
		switch {
		case !count.IsWhole():
		case !known && inQueue: // qhost does not show a queue's capacity
			general = append(general, offer.Cards-inUse)
		case known && count.IsGeneral():
			general = append(general, cards)
		case known:
			ofModels = append(ofModels, cards)
		}
	}
	if slots := offer.Total(site.Slots.Name); slots.Set {
		general = append(general, slots.Count-inUse)
	}
	if ofModels != nil {
		general = append(general, 0)
		for _, cards := range ofModels {
			general[len(general)-1] += cards
		}
	}
	if general == nil {
		return 0, false
	}
	return max(slices.Min(general), 0), true
}

// seen counts the whole cards of a model as the sensor last saw them.
func (c counter) seen(model string) (n Counts) {
	for index, card := range c.stock.EachCard {
		if card.Model != model || c.isPart(index) {
			continue
		}
		busy := card.Holders != nil || card.Processes.Value > 0
		if busy {
			n.InUse++
		}
		if card.Reason != "" {
			n.Unusable++
		} else if !busy {
			n.Free++
		}
	}
	return n
}

// models divides a mixed host whose cards the scheduler counts as one pool, if it reports each card.
func (c counter) models(whole Counts) (pools []Pool) {
	unknown := func(card site.CardReport) bool { return !card.Live || card.Model == "" && card.Healthy }
	if c.stock.Reported.Model != attribute.Mixed || slices.ContainsFunc(c.stock.EachCard, unknown) {
		return nil
	}
	for index, card := range c.stock.EachCard {
		if c.isPart(index) || slices.ContainsFunc(pools, func(p Pool) bool { return p.Model == card.Model }) {
			continue
		}
		n := c.seen(card.Model)
		n.Free = min(n.Free, whole.Free)
		n.Stranded = min(n.Free, whole.Stranded)
		whole.Free -= n.Free
		pools = append(pools, Pool{Model: card.Model, MemoryBytes: uint64(card.Memory), Counts: n})
	}
	return pools
}

// modelQueues counts a host that has a queue for each model.
func (c counter) modelQueues() (pools []Pool) {
	for _, model := range c.stock.Layout.Models {
		var n Counts
		for _, booking := range c.bookings {
			if booking.Place.Queues[model.Queue] > 0 {
				n.InUse += c.site.Cards(booking.Charged)
			}
		}
		var all []unit
		for index, card := range c.stock.EachCard {
			if card.Model == model.Kind.Model && !c.isPart(index) {
				held := card.Holders != nil
				all = append(all, unit{held, card.Reason != "" || !held && card.Processes.Value > 0})
			}
		}
		n.Free = model.Cards - n.InUse
		n = c.withinQuota(c.without(n, all, model.Cards), attribute.UsableOf(model.Queue))
		n = c.onThisHost(n, []string{model.Queue})
		pools = append(pools, Pool{Model: model.Kind.Model, MemoryBytes: uint64(model.Kind.Memory), Counts: n})
	}
	return pools
}

// unit is a card or an instance as the sensor last saw it.
type unit struct{ held, unusable bool }

// without takes what is unusable out of what the scheduler has left. That includes the units which
// setup found and which are gone, as a card is that no longer tells its model.
func (c counter) without(n Counts, seen []unit, found int) Counts {
	if !c.stock.Reporting || c.stock.Cards > 0 && !slices.ContainsFunc(c.stock.EachCard, func(card site.CardReport) bool { return card.Live }) {
		return n
	}
	usable := 0
	n.Unusable = max(found-len(seen), 0)
	for _, u := range seen {
		if u.unusable {
			n.Unusable++
		}
		if u.held || !u.unusable {
			usable++
		}
	}
	n.Free = min(n.Free, usable-n.InUse)
	return n
}

func (c counter) instances() (pools []Pool) {
	for _, count := range c.site.Counts {
		left, hasCapacity := c.stock.Load[count.Name]
		if count.Profile == "" || !hasCapacity {
			continue
		}
		pool := Pool{Request: count.Name, Counts: Counts{Free: int(min(left, math.MaxInt32))}}
		for _, booking := range c.bookings {
			units, _ := site.Whole(booking.Charged.Amounts[count.Name], count.Per)
			pool.InUse += units
		}
		var all []unit
		for _, card := range c.stock.EachCard {
			for at, instance := range card.Instances {
				if instance.Profile == count.Profile {
					pool.Model, pool.MemoryBytes = card.Model, instance.TotalBytes.Value
					held := slices.ContainsFunc(card.Holders, func(h attribute.Holder) bool { return h.Instance == gpu.Known(uint64(at)) })
					all = append(all, unit{held, card.Reason != ""})
				}
			}
		}
		n := c.withinQuota(c.without(pool.Counts, all, c.stock.Layout.Instances[count.Profile]), attribute.UsableOf(count.Name))
		if pool.Counts = c.onThisHost(n, nil); pool.Counts != (Counts{}) {
			pools = append(pools, pool)
		}
	}
	return pools
}

func (c counter) shares() (pools []Pool) {
	for _, shared := range c.stock.Layout.Shares {
		pool := Pool{Request: site.ShareCount.Name, Card: &shared.Card, MemoryBytes: shared.Bytes}
		for _, booking := range c.bookings {
			if booking.Place.Queues[shared.Queue] > 0 {
				pool.InUse += int(min(booking.Charged.Amounts[site.ShareCount.Name], 1<<53))
			}
		}
		pool.Free = int(shared.Bytes) - pool.InUse
		outOfService := c.stock.Reporting && shared.Card >= c.stock.Cards
		if shared.Card < len(c.stock.EachCard) {
			card := c.stock.EachCard[shared.Card]
			pool.Model, outOfService = card.Model, card.Reason != ""
		}
		if usable, limited := c.stock.Usable[attribute.UsableOf(shared.Queue)]; limited {
			outOfService = usable == 0
		}
		if outOfService {
			pool.Free, pool.Unusable = 0, int(shared.Bytes)
		}
		pool.Counts = c.onThisHost(pool.Counts, []string{shared.Queue})
		pools = append(pools, pool)
	}
	return pools
}
