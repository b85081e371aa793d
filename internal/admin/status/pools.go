package status

import (
	"cmp"
	"math"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// counter sorts one host's units into free, in use, unusable and stranded. What the scheduler has
// left comes from the cluster's pools, and what is wrong with the rest from the sensor.
type counter struct {
	cluster *model.Cluster
	*qstat.Supply
}

func (c counter) stock(count site.Count) *model.Stock {
	return c.cluster.Stock(model.Consumable{Name: count.Name, Per: count.Per})
}

// free returns how many units of a count the scheduler has left for some queues, or for the whole host.
func (c counter) free(count site.Count, queues ...string) int {
	const unbookedRest = 0.1 // what jobs that ask for a fraction for each slot may leave over, or take too much
	return int(min(c.stock(count).Free(c.Host, queues...)+unbookedRest, math.MaxInt32))
}

// held returns how many units of a count the jobs in a queue have, or all jobs if it is empty.
func (c counter) held(count site.Count, queue string) int {
	return int(math.Round(c.stock(count).Held(c.Host, queue)))
}

// cardsHeld returns the whole cards that jobs have, by whichever counts.
func (c counter) cardsHeld() (cards int) {
	for _, h := range c.cluster.HoldersOn(c.Host) {
		if h.Charged.Amounts != nil {
			cards += c.cluster.Site.Cards(h.Charged)
		}
	}
	return cards
}

// own returns those of the queues that are on the host.
func (c counter) own(queues []string) []string {
	return list.Where(queues, func(queue string) bool { return slices.Contains(c.Queues, queue) })
}

func (c counter) host() ClusterHost {
	kind := c.Kind()
	host := ClusterHost{Host: c.Host, Slow: c.Slow}
	host.Model, host.MemoryBytes = kind.Model, uint64(min(kind.Memory, 1<<53))
	counted := true
	if c.Layout.Models != nil {
		host.Model, host.Models = attribute.Mixed, c.modelQueues()
		for _, pool := range host.Models {
			host.Counts = host.plus(pool.Counts)
		}
	} else {
		host.Counts, counted = c.wholeCards()
		host.Models = c.models(host.Counts)
	}
	host.Instances, host.Shares = c.instances(), c.shares()
	if slices.ContainsFunc(host.pools(), func(p Pool) bool { return p.Stranded > 0 }) {
		host.Lacks = cmp.Or(model.UsedUp(c.Supply), site.Slots.Name)
	}
	host.Note = c.note(counted || !c.Layout.IsZero(), host.Lacks)
	return host
}

func (c counter) note(counted bool, lacks string) string {
	switch {
	case !c.Up:
		return "down"
	case !c.Reporting:
		return "no sensor"
	case c.MIG > 0 && !counted:
		return "MIG: not managed"
	case !counted:
		return "no capacity"
	case c.Error.Code != 0:
		return c.ErrorText()
	case c.Unconfined > 0:
		return text.Count(c.Unconfined, "job") + " not confined"
	case lacks != "":
		return "stranded: no " + lacks + " left"
	case c.Reported.Model == attribute.Mixed && c.Layout.Models == nil:
		return "mixed: not by model"
	}
	return ""
}

// onThisHost applies what holds for the whole host. Jobs come through the queues or, if there are
// none, through any.
func (c counter) onThisHost(n Counts, queues ...string) Counts {
	n.Free = max(n.Free, 0)
	if !c.Up {
		n.Free, n.Unusable = 0, n.Free
	}
	if n.Free > 0 && (model.UsedUp(c.Supply) != "" || c.areFull(queues)) {
		n.Stranded = n.Free
	}
	return n
}

// areFull reports whether the queues have no slot left. Without any, it goes by those that take jobs with whole cards.
func (c counter) areFull(queues []string) bool {
	hasRoom := func(i qstat.QueueInstance) bool { return i.Used < i.Slots }
	isFull := func(i qstat.QueueInstance) bool { return !hasRoom(i) }
	instances := list.Where(c.Instances, func(i qstat.QueueInstance) bool {
		// Those that setup has added are for other cards.
		return slices.Contains(queues, i.Queue) || len(queues) == 0 && c.cluster.Site.Parents[i.Queue] == ""
	})
	// qmaster is asked which queues let in a job with a card only where that matters.
	main := c.cluster.Site.Main()
	isPartlyFull := slices.ContainsFunc(instances, isFull) && slices.ContainsFunc(instances, hasRoom)
	if isPartlyFull && len(queues) == 0 && main.Name != "" && main.IsGeneral() && c.cluster.Site.SlotQueues == nil {
		open := c.cluster.Qmaster.Select("-l", main.Name+"=1")
		instances = slices.DeleteFunc(instances, func(i qstat.QueueInstance) bool { return !open[i.Name] })
	}
	return len(instances) > 0 && !slices.ContainsFunc(instances, hasRoom)
}

// isPart reports whether the card is handed out in instances or shares.
func (c counter) isPart(index int) bool {
	return c.Layout.IsShared(index) || c.Layout.HasMIG && c.EachCard[index].Instances != nil
}

func (c counter) wholeCards() (n Counts, counted bool) {
	n = Counts{InUse: c.cardsHeld(), Unusable: c.Unusable}
	n.Free, counted = c.freeCards(n.InUse)
	// Where the hooks are not in use, the scheduler counts unusable GPUs as free.
	if c.Up && c.Reporting && (c.Unusable > 0 || c.Cards == 0) {
		n.Free = min(n.Free, c.Cards-c.Unusable)
	}
	for index, card := range c.EachCard {
		if c.isPart(index) && card.Reason != "" {
			n.Unusable = max(n.Unusable-1, 0)
		}
	}
	return c.onThisHost(n, c.queuesWithCapacity()...), counted
}

// queuesWithCapacity returns the host's queues in which the site keeps its counts of whole cards;
// nil if some are kept on hosts.
func (c counter) queuesWithCapacity() []string {
	queues := slices.Clone(c.cluster.Site.SlotQueues)
	for _, count := range c.cluster.Site.Counts {
		if _, onHost := c.Load[count.Name]; count.IsWhole() && onHost && count.Queues == nil {
			return nil
		}
		queues = append(queues, count.Queues...)
	}
	return c.own(queues)
}

// freeCards returns how many cards the scheduler has left on a host, and whether it counts any there.
// Counts for any model all count the same cards, and those of single models add up.
func (c counter) freeCards(inUse int) (free int, counted bool) {
	var bounds []int
	ofModels, hasModels := 0, false
	for _, count := range c.cluster.Site.Counts {
		_, onHost := c.Load[count.Name]
		switch queues := c.own(count.Queues); {
		case !count.IsWhole():
		case !onHost && len(queues) > 0: // qhost does not show a queue's capacity
			bounds = append(bounds, c.Cards-inUse, c.free(count, queues...))
		case onHost && count.IsGeneral():
			bounds = append(bounds, c.free(count, queues...))
		case onHost:
			ofModels, hasModels = ofModels+c.free(count, queues...), true
		}
	}
	if slots := c.Total(site.Slots.Name); slots.Set {
		// The host's own slots are no bound: cards beside which it lacks them are stranded, and still free.
		bounds = append(bounds, slots.Count-inUse)
		if quota := c.stock(site.Slots).OfSensor(c.Host, c.cluster.Site.SlotQueues[0]); quota != nil {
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

// wholeCardsOf returns those of a model as the sensor last saw them.
func (c counter) wholeCardsOf(name string) (cards []site.CardReport) {
	for index, card := range c.EachCard {
		if card.Model == name && !c.isPart(index) {
			cards = append(cards, card)
		}
	}
	return cards
}

// models divides a mixed host whose cards the scheduler counts as one pool, if it reports each card.
func (c counter) models(whole Counts) (pools []Pool) {
	unknown := func(card site.CardReport) bool { return !card.Live || card.Model == "" && card.Healthy }
	if c.Reported.Model != attribute.Mixed || slices.ContainsFunc(c.EachCard, unknown) {
		return nil
	}
	// What the sensor counts as unusable without giving a reason is in use outside Grid Engine.
	hasStrays := c.Unusable > len(list.Where(c.EachCard, func(card site.CardReport) bool { return card.Reason != "" }))
	for index, card := range c.EachCard {
		if c.isPart(index) || slices.ContainsFunc(pools, func(p Pool) bool { return p.Model == card.Model }) {
			continue
		}
		var n Counts
		for _, alike := range c.wholeCardsOf(card.Model) {
			isStray := hasStrays && alike.Holders == nil && alike.Processes.Value > 0
			busy := alike.Holders != nil || alike.Processes.Value > 0 && !isStray
			if busy {
				n.InUse++
			}
			if alike.Reason != "" || isStray {
				n.Unusable++
			} else if !busy {
				n.Free++
			}
		}
		n.Free = min(n.Free, whole.Free)
		n.Stranded = min(n.Free, whole.Stranded)
		whole.Free -= n.Free
		pools = append(pools, Pool{Model: card.Model, MemoryBytes: uint64(card.Memory), Counts: n})
	}
	return pools
}

// modelQueues counts a host that has a queue for each model.
func (c counter) modelQueues() (pools []Pool) {
	for _, own := range c.Layout.Models {
		main := c.cluster.Site.Main()
		n := Counts{InUse: c.held(main, own.Queue), Free: c.free(main, own.Queue)}
		all := list.Map(c.wholeCardsOf(own.Kind.Model), func(card site.CardReport) unit {
			held := card.Holders != nil
			return unit{held, card.Reason != "" || !held && card.Processes.Value > 0}
		})
		n = c.onThisHost(c.lessUnusable(n, all, own.Cards), own.Queue)
		pools = append(pools, Pool{Model: own.Kind.Model, MemoryBytes: uint64(own.Kind.Memory), Counts: n})
	}
	return pools
}

// unit is a card or an instance as the sensor last saw it.
type unit struct{ held, unusable bool }

// lessUnusable takes what is unusable out of what the scheduler has left. That includes the units which
// setup found and which are gone, as a card is that no longer tells its model.
func (c counter) lessUnusable(n Counts, seen []unit, found int) Counts {
	if !c.Reporting || c.Cards > 0 && !slices.ContainsFunc(c.EachCard, func(card site.CardReport) bool { return card.Live }) {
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
	for _, count := range c.cluster.Site.Counts {
		if _, hasCapacity := c.Load[count.Name]; count.Profile == "" || !hasCapacity {
			continue
		}
		pool := Pool{Request: count.Name}
		pool.Free, pool.InUse = c.free(count), c.held(count, "")
		var all []unit
		for _, card := range c.EachCard {
			for at, instance := range card.Instances {
				if instance.Profile == count.Profile {
					pool.Model, pool.MemoryBytes = card.Model, instance.TotalBytes.Value
					holdsIt := func(h attribute.Holder) bool { return h.Instance == gpu.Known(uint64(at)) }
					all = append(all, unit{slices.ContainsFunc(card.Holders, holdsIt), card.Reason != ""})
				}
			}
		}
		n := c.lessUnusable(pool.Counts, all, c.Layout.Instances[count.Profile])
		if pool.Counts = c.onThisHost(n); pool.Counts != (Counts{}) {
			pools = append(pools, pool)
		}
	}
	return pools
}

func (c counter) shares() (pools []Pool) {
	for _, shared := range c.Layout.Shares {
		pool := Pool{Request: site.ShareCount.Name, Card: &shared.Card, MemoryBytes: shared.Bytes}
		stock := c.stock(site.ShareCount)
		pool.InUse = int(min(stock.Held(c.Host, shared.Queue), 1<<53))
		pool.Free = int(shared.Bytes) - pool.InUse // to the byte, where qhost rounds
		outOfService := c.Reporting && shared.Card >= c.Cards
		if shared.Card < len(c.EachCard) {
			card := c.EachCard[shared.Card]
			pool.Model, outOfService = card.Model, card.Reason != ""
		}
		if quota := stock.OfSensor(c.Host, shared.Queue); quota != nil {
			outOfService = quota.InService == 0
		}
		if outOfService {
			pool.Free, pool.Unusable = 0, int(shared.Bytes)
		}
		pool.Counts = c.onThisHost(pool.Counts, shared.Queue)
		pools = append(pools, pool)
	}
	return pools
}
