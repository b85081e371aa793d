package state

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/text"
)

// ordersFile has the orders that have been carried out, so that none undoes what has happened here since.
func (h Host) ordersFile() string { return h.Spool.Path("gpusensor.orders") }

// obeyed is empty for a damaged file. The orders are then carried out again, which ends no later drain.
func (h Host) obeyed() []attribute.Order {
	value, _, _ := file.ReadState[string](h.ordersFile())
	return attribute.ParseOrders(value)
}

// Ordered returns the value of attribute.Ordered.
func (h Host) Ordered() (latest uint64) {
	for _, order := range h.obeyed() {
		latest = max(latest, uint64(max(order.Since.UnixMilli(), 0)))
	}
	return latest
}

// AskOrders asks qmaster for the drains and resumes that managers have stored for this host.
func (h Host) AskOrders(inventory Inventory, timeout time.Duration) ([]attribute.Order, error) {
	const leastAsked = 8 // for a host that has no inventory yet
	client := qstat.Client{Env: h.Env, Timeout: timeout}
	orders, err := client.Orders(context.Background(), cmp.Or(h.KnownAs, h.Name()), max(inventory.Most, leastAsked))
	if err != nil {
		return nil, fmt.Errorf("cannot ask qmaster which GPUs are drained: %w", err)
	}
	return orders, nil
}

// Obey carries out those of the host's orders that are new. They come oldest first, and uuids are those of
// all the host's GPUs. An order by number waits until the host has such a GPU.
func (h Host) Obey(orders []attribute.Order, uuids []string, lockTimeout time.Duration) error {
	if obeyed := h.obeyed(); len(uuids) == 0 || slices.Equal(withoutWaiting(orders, obeyed, uuids), obeyed) {
		return nil
	}
	return h.Locked(lockTimeout, func() error {
		obeyed := h.obeyed()
		orders := withoutWaiting(orders, obeyed, uuids)
		for _, order := range orders {
			if slices.Contains(obeyed, order) {
				continue
			}
			if err := h.carryOut(order, uuids); err != nil {
				return err
			}
			h.Logf("%s of %s, ordered %s", order.Verb, order.Cards(), text.Line(order.Origin()))
		}
		return h.Spool.AsOwner(func() error {
			if len(orders) == 0 {
				return file.Remove(h.ordersFile())
			}
			return file.WriteState(h.ordersFile(), attribute.OrdersValue(orders...))
		})
	})
}

// withoutWaiting leaves out the new orders for a number that no GPU has now, unless a later order replaces them.
func withoutWaiting(orders, obeyed []attribute.Order, uuids []string) (due []attribute.Order) {
	for i, order := range orders {
		replacesIt := func(later attribute.Order) bool { return later.Covers(order.Index, "") }
		hasNoCard := order.UUID == "" && order.Index >= len(uuids)
		if !hasNoCard || slices.Contains(obeyed, order) || slices.ContainsFunc(orders[i+1:], replacesIt) {
			due = append(due, order)
		}
	}
	return due
}

func (h Host) carryOut(order attribute.Order, uuids []string) error {
	// cards has the UUIDs by index. A card that is missing keeps its drain, in case it comes back.
	cards := map[int]string{}
	for index, uuid := range uuids {
		if order.Covers(index, uuid) {
			cards[index] = cmp.Or(uuid, order.UUID)
		}
	}
	if len(cards) == 0 && order.UUID != "" {
		cards[attribute.NoIndex] = order.UUID
	}
	if order.Verb == attribute.ToResume {
		return h.endEarlierDrains(order, cards, uuids)
	}
	for _, index := range slices.Sorted(maps.Keys(cards)) {
		if err := h.addDrain(h.manualDrainsFile(), Drain{
			UUID: cards[index], Index: index, Since: order.Since, By: order.By, Reason: order.Reason,
			Release: order.Verb == attribute.ToRelease,
		}); err != nil {
			return err
		}
	}
	return nil
}

// endEarlierDrains leaves a drain that has come while the order was on its way. It ends a failed row
// remap as Resume does, and so only for a card that is named.
func (h Host) endEarlierDrains(resume attribute.Order, cards map[int]string, uuids []string) error {
	ends := func(d Drain) bool {
		isCovered := resume.IsForAll() || d.UUID != "" && d.UUID == resume.UUID
		for index := range cards {
			isCovered = isCovered || index != attribute.NoIndex && d.isAt(uuids, index)
		}
		return isCovered && !d.Since.After(resume.Since) && (!d.RemapFailed || !resume.IsForAll())
	}
	_, err := h.endDrains(ends)
	return err
}
