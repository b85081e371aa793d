// Package orders drains and resumes the cards of other hosts. It stores each order in the host's
// complex_values, where only a manager can write, and where the host's prolog and sensor read it.
package orders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// Target is some cards of a host or of each host of a @group.
type Target struct {
	// Place is empty for the host that has the card, which is then named by its UUID.
	Place string
	// Cards are numbers or UUIDs; nil for all.
	Cards []string
}

// ForHost is what one host is told.
type ForHost struct {
	Host   string
	Orders []attribute.Order
	// Silent says that the host does not report its cards now.
	Silent bool
	// RemapFailed has those of the orders' cards that report a failed row remap.
	RemapFailed []int
	// values are the complex_values to set.
	values cluster.Object
}

// Send stores the order for each target's cards, and returns the hosts for which it has. It stores
// none if any target is wrong.
func Send(ctx context.Context, client cluster.Client, order attribute.Order, targets []Target) ([]ForHost, error) {
	complexes, err := client.Complexes(ctx)
	if err != nil {
		return nil, err
	}
	b := batch{order: order, complexes: complexes}
	for _, target := range targets {
		hosts, err := hostsOf(ctx, client, target.Place)
		if err == nil {
			err = b.add(target, hosts)
		}
		if err != nil {
			return nil, err
		}
	}
	for i, told := range b.hosts {
		_, err := client.Run(ctx, "-mattr", "exechost", "complex_values", told.values.Assignments(), told.Host)
		if errors.Is(err, cell.ErrNotManager) {
			err = hint.Errorf("run it as one (qconf -sm lists them), or as root on the card's host",
				"only a Grid Engine manager may drain or resume the GPUs of %s", told.Host)
		}
		if err != nil {
			return b.hosts[:i], err
		}
	}
	return b.hosts, nil
}

func hostsOf(ctx context.Context, client cluster.Client, place string) ([]cluster.Host, error) {
	if place == "" {
		return client.AllHosts(ctx)
	}
	names, err := client.Resolver(ctx).Resolve(place)
	if err != nil {
		return nil, err
	}
	return client.Hosts(ctx, names)
}

// batch collects what each host is to be told.
type batch struct {
	// order lacks its card.
	order     attribute.Order
	complexes qconf.ComplexList
	hosts     []ForHost
}

// add takes the hosts of the target's Place. It passes over those that have no GPUs.
func (b *batch) add(target Target, hosts []cluster.Host) error {
	found := false
	for _, host := range hosts {
		offer := site.Site{}.Offer(host)
		cards := offer.CardReports(host.Load, offer.Cards)
		uuids := list.Map(cards, func(c site.CardReport) string { return c.UUID })
		if offer.Reporting && !offer.HasGPUs() || target.Place == "" && !slices.Contains(uuids, target.Cards[0]) {
			continue
		}
		if offer.Reporting && !offer.Ordered.Known {
			return hint.Errorf("upgrade it there, or run this on that host with the GPU's number",
				"the gpusensor on %s is too old to be told from another host", host.Name)
		}
		orders, err := b.ordersFor(offer, uuids, target.Cards)
		if err != nil {
			return err
		}
		found = true
		b.store(host, orders, uuids == nil).noteFailedRemaps(cards)
	}
	switch {
	case found:
		return nil
	case target.Place == "":
		return hint.Errorf("if its host is down, name that too: HOST:"+target.Cards[0], "no host reports %s", target.Cards[0])
	}
	return fmt.Errorf("%s has no GPUs", target.Place)
}

// ordersFor names each card by its UUID, as far as the host reports them.
func (b *batch) ordersFor(host site.Offer, uuids, cards []string) (orders []attribute.Order, err error) {
	order := b.order
	if len(host.Orders) > 0 { // their sequence must not depend on this host's clock
		if last := host.Orders[len(host.Orders)-1].Since; !order.Since.After(last) {
			order.Since = last.Add(time.Millisecond)
		}
	}
	add := func(index int, uuid string) {
		order.Index, order.UUID = index, uuid
		orders = append(orders, order)
	}
	switch {
	case cards != nil:
	case uuids == nil || order.Verb == attribute.ToResume:
		add(attribute.NoIndex, "")
	default:
		for index, uuid := range uuids {
			add(index, uuid)
		}
	}
	tellsUUIDs := slices.ContainsFunc(uuids, func(uuid string) bool { return uuid != "" })
	for _, card := range cards {
		switch index, notANumber := strconv.Atoi(card); {
		case notANumber != nil && (slices.Contains(uuids, card) || !tellsUUIDs):
			add(slices.Index(uuids, card), card)
		case notANumber == nil && uuids == nil:
			add(index, "")
		case notANumber == nil && index < len(uuids):
			add(index, uuids[index])
		default:
			return nil, fmt.Errorf("there is no GPU %s: %s has %s, counted from 0",
				card, host.Host, text.Count(len(uuids), "GPU"))
		}
	}
	for _, order := range orders {
		name := attribute.OrderName(order.Index)
		if _, defined := b.complexes.Find(name); !defined {
			return nil, hint.Errorf("if the host has that GPU, run gpusensor setup",
				"%s cannot be told about %s: the complex %s is missing", host.Host, order.Cards(), name)
		}
	}
	return orders, nil
}

func (b *batch) store(host cluster.Host, orders []attribute.Order, silent bool) *ForHost {
	at := slices.IndexFunc(b.hosts, func(told ForHost) bool { return told.Host == host.Name })
	if at < 0 {
		at, b.hosts = len(b.hosts), append(b.hosts, ForHost{Host: host.Name, Silent: silent})
	}
	told := &b.hosts[at]
	for _, order := range orders {
		name := attribute.OrderName(order.Index)
		// An order for another card stays, since the host may not have seen it yet.
		others := attribute.ParseOrders(cmp.Or(told.values.Get(name), host.Values.Get(name)))
		others = slices.DeleteFunc(others, func(old attribute.Order) bool {
			return order.Index != attribute.NoIndex || order.Covers(old.Index, old.UUID)
		})
		told.values = told.values.With(name, attribute.OrdersValue(append(others, order)...))
	}
	told.Orders = append(told.Orders, orders...)
	return told
}

func (f *ForHost) noteFailedRemaps(cards []site.CardReport) {
	f.RemapFailed = nil
	for index, card := range cards {
		covers := func(order attribute.Order) bool { return order.Covers(index, card.UUID) }
		if card.Reason == (gpu.State{RemapFailed: true}).Unhealthy() && slices.ContainsFunc(f.Orders, covers) {
			f.RemapFailed = append(f.RemapFailed, index)
		}
	}
}
