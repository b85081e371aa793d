package site

import (
	"cmp"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// Stock is an Offer from qhost with what status needs beyond it.
type Stock struct {
	Offer
	// EachCard has the cards whose values were asked for.
	EachCard []CardReport
	// UsedUp names the consumable of the host, its slots or its memory, of which too little is
	// left for another job; "" if there is none.
	UsedUp string
	// FullQueues are those of Queues that have no slot left.
	FullQueues []string
	// ShutQueues are those of Queues that let in no job with a whole card, if that has been asked.
	ShutQueues []string
	// Usable has the limit of each Pool by its LoadValue, on a host that the quota covers.
	Usable map[string]int
}

// CardReport is what a host's load values say of one card.
type CardReport struct {
	// Model is empty for a card that is lost. Memory is as on the box, or 0.
	Model  string
	Memory float64
	// Live says that the host reports the rest.
	Live, Healthy          bool
	Utilization, Processes gpu.Reading[int]
	UsedBytes, FreeBytes   gpu.Reading[uint64]
	attribute.Use
}

// memoryConsumables are the complexes by which sites hand out a host's memory.
var memoryConsumables = []string{"h_vmem", "s_vmem", "mem_free", "virtual_free", "m_mem_free", "h_rss", "s_rss", "h_data", "ram_free", "tmem"}

// leastMemory is what a job needs to make use of a card.
const leastMemory = 1 << 30

// StockNames returns the values that Stock reads for that many cards, for qhost -F.
func (s Site) StockNames(cards int) []string {
	names := slices.Concat(s.Names(), []string{Slots.Name}, memoryConsumables)
	for _, layout := range s.Layouts {
		for _, pool := range s.Pools(layout) {
			if !slices.Contains(names, pool.LoadValue) {
				names = append(names, pool.LoadValue)
			}
		}
	}
	for index := range cards {
		for _, name := range []string{
			attribute.CardName.Name, attribute.CardHealthy.Name, attribute.CardUtilization.Name, attribute.CardProcesses.Name, attribute.CardUsed.Name,
			attribute.CardFree.Name, attribute.CardJobs.Name, attribute.CardInstances.Name, attribute.CardReason.Name, attribute.CardSlow.Name,
		} {
			names = append(names, attribute.CardPrefix(index)+name)
		}
	}
	return names
}

// Stock decodes a host as qhost shows it. left is what is left of the host's own consumables.
func (s Site) Stock(host cluster.Host, left cluster.Object, cards int) Stock {
	stock := Stock{Offer: s.Offer(host)}
	for _, entry := range left {
		amount, _ := syntax.Number(entry.Value)
		if entry.Name == Slots.Name && amount < 1 || stock.UsedUp == "" && slices.Contains(memoryConsumables, entry.Name) && amount < leastMemory {
			stock.UsedUp = entry.Name
		}
	}
	for _, instance := range host.Instances {
		if _, shown := instance.Lookup(Slots.Name); shown && numberIn(instance.Object, "slots_used") >= numberIn(instance.Object, Slots.Name) {
			stock.FullQueues = append(stock.FullQueues, instance.Queue)
		}
	}
	if s.HasQuota(host.Name) {
		stock.Usable = map[string]int{}
		for _, pool := range append(s.Pools(stock.Layout), Pool{LoadValue: attribute.Usable.Name}) {
			if usable := readingOf[int](host.Load.Get(pool.LoadValue)); usable.Known {
				stock.Usable[pool.LoadValue] = usable.Value
			}
		}
	}
	for index := range min(cards, stock.Cards) {
		card := cardReport(host.Load, attribute.CardPrefix(index))
		if index < len(stock.Kinds) {
			card.Model, card.Memory = cmp.Or(card.Model, stock.Kinds[index].Model), stock.Kinds[index].Memory
		}
		stock.EachCard = append(stock.EachCard, card)
	}
	return stock
}

func cardReport(load cluster.Object, prefix string) CardReport {
	get := func(name string) string { return load.Get(prefix + name) }
	healthy := readingOf[int](get(attribute.CardHealthy.Name))
	return CardReport{
		Model: get(attribute.CardName.Name), Live: healthy.Known, Healthy: healthy.Value == 1,
		Utilization: readingOf[int](get(attribute.CardUtilization.Name)), Processes: readingOf[int](get(attribute.CardProcesses.Name)),
		UsedBytes: readingOf[uint64](get(attribute.CardUsed.Name)), FreeBytes: readingOf[uint64](get(attribute.CardFree.Name)),
		Use: attribute.ParseUse(get(attribute.CardJobs.Name), get(attribute.CardInstances.Name), get(attribute.CardReason.Name), get(attribute.CardSlow.Name)),
	}
}

func readingOf[N int | uint64](value string) gpu.Reading[N] {
	if value == "" {
		return gpu.Reading[N]{}
	}
	number, err := syntax.Number(value)
	return gpu.Reading[N]{Value: N(min(max(number, 0), 1<<53)), Known: err == nil}
}
