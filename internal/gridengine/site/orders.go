package site

import (
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
)

// OrdersIn returns the orders among a host's values, oldest first.
func OrdersIn(values cluster.Object) (orders []attribute.Order) {
	for _, value := range values {
		if attribute.IsOrder(value.Name) {
			orders = append(orders, attribute.ParseOrders(value.Value)...)
		}
	}
	slices.SortStableFunc(orders, func(a, b attribute.Order) int { return a.Since.Compare(b.Since) })
	return orders
}

// OrderedDrains returns the drains that the host has not reported as carried out, and that no later order
// replaces. They hold all the same, since the prolog asks for them. On a host that is down, they are all
// that have not been resumed from another host.
func (o Offer) OrderedDrains() (drains []attribute.Order) {
	for i, order := range o.Orders {
		replacesIt := func(later attribute.Order) bool { return later.Covers(order.Index, order.UUID) }
		if order.Verb != attribute.ToResume && o.awaits(order) && !slices.ContainsFunc(o.Orders[i+1:], replacesIt) {
			drains = append(drains, order)
		}
	}
	return drains
}

func (o Offer) awaits(order attribute.Order) bool {
	return order.Since.UnixMilli() > int64(o.Ordered.Value)
}

// withOrders returns the card with a drain that its host has yet to report.
func (o Offer) withOrders(card CardReport, index int) CardReport {
	for _, order := range slices.Backward(o.Orders) {
		if !o.awaits(order) || !order.Covers(index, card.UUID) {
			continue
		}
		if order.Verb != attribute.ToResume {
			if card.Drain = &order.Drain; card.Healthy {
				card.Reason = order.String()
			}
		}
		break
	}
	return card
}
