package site

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/cluster"
)

// Capacity is a count's value in the complex_values of a host or a queue instance.
type Capacity struct {
	// Name is the count's, and Queue is empty for a host's own capacity.
	Name, Queue string
	// Set is false where there is none.
	Set bool
	// Text is the value as qconf prints it.
	Text  string
	Count int
	// IDs are an RSMAP's, each once. How often each is repeated is not kept, since qconf
	// prints that wrongly where ids differ in it.
	IDs []string
}

// maxIDs bounds what a range of ids is spelled out to.
const maxIDs = 4096

// characteristics are what an id can have after it, from Open Cluster Scheduler 9.1.5 on.
var characteristics = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[[^\]]*\]`) })

// ParseCapacity reads "4", "4(0 0 1 1)", "3(1-3)" or "1(gpu0[memory=80G])"; "" is no capacity.
func ParseCapacity(value string) Capacity {
	number, list, _ := strings.Cut(value, "(")
	if strings.Contains(list, "[") {
		list = characteristics().ReplaceAllString(list, "")
	}
	count, _ := Amount(cmp.Or(number, "0"))
	c := Capacity{Set: value != "", Text: value, Count: int(min(count, 1<<53))}
	for _, item := range cluster.SplitList(strings.TrimSuffix(list, ")")) {
		for _, id := range spellOut(item) {
			if len(c.IDs) < maxIDs && !slices.Contains(c.IDs, id) {
				c.IDs = append(c.IDs, id)
			}
		}
	}
	return c
}

func spellOut(item string) (ids []string) {
	from, to, _ := strings.Cut(item, "-")
	first, firstError := strconv.Atoi(from)
	last, lastError := strconv.Atoi(to)
	if firstError != nil || lastError != nil || last < first {
		return []string{item}
	}
	for offset := range min(last-first, maxIDs) + 1 {
		ids = append(ids, strconv.Itoa(first+offset))
	}
	return ids
}

// Shared reports whether ids are repeated, which is how a site lets jobs share a card.
func (c Capacity) Shared() bool { return c.IDs != nil && c.Count > len(c.IDs) }

// Cards returns the number of cards that the capacity stands for.
func (c Capacity) Cards() int {
	if c.IDs != nil {
		return len(c.IDs)
	}
	return c.Count
}

func (s Site) capacitiesOf(host cluster.Host) (capacities []Capacity) {
	add := func(name, queue, value string) {
		if c := ParseCapacity(value); c.Set {
			c.Name, c.Queue = name, queue
			capacities = append(capacities, c)
		}
	}
	for _, count := range s.Counts {
		add(count.Name, "", host.Values.Get(count.Name))
	}
	for _, instance := range host.Instances {
		values := instance.Values()
		for _, count := range s.Counts {
			add(count.Name, instance.Queue, values.Get(count.Name))
		}
		if s.CountsSlotsOf(instance.Queue) {
			add(Slots.Name, instance.Queue, instance.Get("slots"))
		}
	}
	return capacities
}

// EditQueues returns the commands that edit the queues of a Total. qconf takes one at a time.
func (c Capacity) EditQueues() string {
	return "qconf -mq " + strings.ReplaceAll(c.Queue, ",", "; qconf -mq ")
}

// OnHost returns the host's own capacity of a count.
func (o Offer) OnHost(count string) Capacity {
	for _, c := range o.Capacities {
		if c.Name == count && c.Queue == "" {
			return c
		}
	}
	return Capacity{Name: count}
}

// Total returns how much of a count one job could have on the host: its own capacity, or else
// that of its queues together. A share is on one card, so for that it is the largest.
func (o Offer) Total(count string) Capacity {
	total := o.OnHost(count)
	if total.Set {
		return total
	}
	for _, c := range o.Capacities {
		switch {
		case c.Name != count || c.Count == 0:
		case !total.Set:
			total = c
		case count == ShareCount.Name && o.Layout.Shares != nil:
			if c.Count > total.Count {
				total = c
			}
		default:
			total.Queue += "," + c.Queue
			total.Count += c.Count
			total.Text, total.IDs = strconv.Itoa(total.Count), nil
		}
	}
	return total
}

// CardsFor returns how many of the host's cards, or MIG instances, a count is for. known is
// false if the host does not report their models.
func (s Site) CardsFor(count Count, o Offer) (cards int, known bool) {
	switch {
	case count.Share:
		return 0, false
	case !count.IsWhole():
		return o.Instances[count.Profile], o.Trusted()
	case count.IsGeneral() && o.Layout.IsZero():
		return o.Cards, o.Trusted()
	}
	for _, index := range o.WholeCards() {
		if o.Kinds[index].Model == "" && !count.IsGeneral() {
			return 0, false
		}
		if s.Covers(count, o.Kinds[index]) {
			cards++
		}
	}
	return cards, o.Trusted()
}

// WholeCards returns the indices of the cards that the layout leaves to be handed out whole.
func (o Offer) WholeCards() (indices []int) {
	for index := range o.Kinds {
		isSplit := o.Layout.HasMIG && index < len(o.Hardware) && o.Hardware[index].MIG
		if !isSplit && !o.Layout.IsShared(index) {
			indices = append(indices, index)
		}
	}
	return indices
}

// HasSeveralModels reports whether the host has whole cards, and cards of more than one model.
func (o Offer) HasSeveralModels() bool {
	isUnlikeFirst := func(kind Kind) bool { return !kind.IsLike(o.Kinds[0]) }
	return slices.ContainsFunc(o.Kinds, isUnlikeFirst) && o.WholeCards() != nil
}

// Differs reports whether the host's Total of a count does not fit its cards. An RSMAP's ids
// may leave cards out or repeat them, a plain count may leave out those with MIG on where
// their instances are not handed out, and a BOOL has no number.
func (s Site) Differs(count Count, o Offer) bool {
	total := o.Total(count.Name)
	cards, known := s.CardsFor(count, o)
	switch {
	case !total.Set || !known:
		return false
	case total.IDs != nil, count.Boolean:
		return total.Cards() > cards
	case o.Layout.HasMIG:
		return total.Count != cards
	}
	return total.Count > cards || total.Count < cards-o.MIG
}
