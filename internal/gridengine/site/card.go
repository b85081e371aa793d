package site

import (
	"cmp"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// CardReport is what a host's load values say of one card.
type CardReport struct {
	// Model is empty for a card that is lost. Memory is as on the box, or 0.
	Model  string
	Memory float64
	UUID   string
	// Live says that the host reports the UUID and the rest.
	Live, Healthy          bool
	Utilization, Processes gpu.Reading[int]
	UsedBytes, FreeBytes   gpu.Reading[uint64]
	attribute.Use
}

// CardNames returns the values that CardReports reads for that many cards, for qhost -F.
func CardNames(cards int) (names []string) {
	for index := range cards {
		for _, name := range []string{
			attribute.CardName.Name, attribute.CardHealthy.Name, attribute.CardUtilization.Name,
			attribute.CardProcesses.Name, attribute.CardUsed.Name, attribute.CardFree.Name,
			attribute.CardJobs.Name, attribute.CardInstances.Name, attribute.CardReason.Name, attribute.CardSlow.Name,
			attribute.CardUUID.Name, attribute.CardDrain.Name,
		} {
			names = append(names, attribute.CardPrefix(index)+name)
		}
	}
	if cards > 0 {
		names = append(names, attribute.OrderNames(cards)...)
	}
	return names
}

// CardReports decodes the host's first cards, up to that many, from its load values.
func (o Offer) CardReports(load cluster.Object, cards int) (reports []CardReport) {
	for index := range min(cards, o.Cards) {
		card := cardReport(load, attribute.CardPrefix(index))
		if index < len(o.Kinds) {
			card.Model, card.Memory = cmp.Or(card.Model, o.Kinds[index].Model), o.Kinds[index].Memory
		}
		reports = append(reports, o.withOrders(card, index))
	}
	return reports
}

func cardReport(load cluster.Object, prefix string) CardReport {
	get := func(name string) string { return load.Get(prefix + name) }
	healthy := readingOf[int](get(attribute.CardHealthy.Name))
	card := CardReport{
		Model: get(attribute.CardName.Name), Live: healthy.Known, Healthy: healthy.Value == 1,
		Utilization: readingOf[int](get(attribute.CardUtilization.Name)),
		Processes:   readingOf[int](get(attribute.CardProcesses.Name)),
		UsedBytes:   readingOf[uint64](get(attribute.CardUsed.Name)),
		FreeBytes:   readingOf[uint64](get(attribute.CardFree.Name)),
		Use: attribute.ParseUse(get(attribute.CardJobs.Name), get(attribute.CardInstances.Name),
			get(attribute.CardReason.Name), get(attribute.CardSlow.Name)),
	}
	card.UUID, card.Drain = get(attribute.CardUUID.Name), attribute.ParseDrain(get(attribute.CardDrain.Name))
	card.XIDs = attribute.ParseXIDs(get(attribute.CardXIDs.Name))
	return card
}

func readingOf[N int | uint64](value string) gpu.Reading[N] {
	if value == "" {
		return gpu.Reading[N]{}
	}
	number, err := syntax.Number(value)
	return gpu.Reading[N]{Value: N(min(max(number, 0), 1<<53)), Known: err == nil}
}
