package pick

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// Supply is what a host has to give.
type Supply struct {
	Site     site.Site
	Bookings state.Bookings
	// Cards are those of the Bookings.
	Cards []state.Card
	// Offer, unless zero, has the RSMAPs whose ids may leave cards out.
	Offer site.Offer
	// MostCards is the most cards that the host has had.
	MostCards int
}

// Usable returns how much of a pool the scheduler may hand out in all: what is free, and what
// jobs hold. A unit that fails under a job counts until that ends, or a good one would idle.
func (s Supply) Usable(pool site.QuotaPool) int {
	if pool.Count.Share {
		return s.Free(pool)
	}
	var held []grant.Unit
	for _, g := range s.Bookings.Grants {
		for _, unit := range g.Units {
			if s.isIn(pool, unit) && !unit.Among(held) {
				held = append(held, unit)
			}
		}
	}
	return s.Free(pool) + len(held)
}

// HasLost reports whether a unit that was given out is gone or out of service.
func (s Supply) HasLost(unit grant.Unit) bool {
	i := slices.IndexFunc(s.Cards, func(c state.Card) bool { return c.UUID == unit.CardID() })
	switch {
	case i < 0 || s.Cards[i].OutOfService() != "":
		return true
	case unit.Profile != "":
		isUnit := func(instance gpu.Instance) bool { return instance.UUID == unit.ID }
		return !slices.ContainsFunc(s.Cards[i].Instances, isUnit)
	}
	return s.Cards[i].Split || unit.Share != (s.Cards[i].Shared != nil)
}

func (s Supply) isIn(pool site.QuotaPool, held grant.Unit) bool {
	if held.Share || held.Profile != pool.Count.Profile {
		return false
	}
	i := slices.IndexFunc(s.Cards, func(c state.Card) bool { return c.UUID == held.ID && c.Name != "" })
	if i < 0 { // an instance, or a card that no longer tells its model
		return pool.Count.IsGeneral() && pool.LoadValue == attribute.Usable.Name ||
			pool.Queues == nil && held.Resource == pool.Count.Name
	}
	return s.isOfModel(pool, &s.Cards[i].Device)
}

func (s Supply) isOfModel(pool site.QuotaPool, card *gpu.Device) bool {
	if pool.Queues != nil {
		if model, isByModel := s.Bookings.Layout.ModelIn(pool.Queues[0]); isByModel {
			return model.Kind.IsLike(site.KindOf(card))
		}
	}
	return pool.Count.Model == "" || s.Site.Covers(pool.Count, site.KindOf(card))
}

// Free returns how many units of a pool a job could have now. For a shared card it is all of
// its bytes or none, since the scheduler's own sum of the shares is exact.
func (s Supply) Free(pool site.QuotaPool) (free int) {
	if pool.Count.IsWhole() {
		return s.freeCards(pool)
	}
	for i := range s.Cards {
		card := &s.Cards[i]
		if pool.Count.Share && card.Shared != nil &&
			slices.Contains(pool.Queues, card.Shared.Queue) && card.WhyNoShares() == "" {
			return int(card.ShareableBytes())
		}
		for _, instance := range card.Instances {
			if instance.Profile == pool.Count.Profile && card.WhyInstanceNotFree(instance) == "" {
				free++
			}
		}
	}
	return free
}

// freeCards leaves out those whose ids an RSMAP lacks.
func (s Supply) freeCards(pool site.QuotaPool) (free int) {
	all := make([]grant.Unit, len(s.Cards))
	for i := range s.Cards {
		all[i] = grant.Unit{ID: s.Cards[i].UUID, Card: i}
	}
	otherModel := func(u grant.Unit) bool { return !s.isOfModel(pool, &s.Cards[u.Card].Device) }
	offered, _ := grant.Offered(all, s.Offer.OnHost(pool.Count.Name).IDs, s.MostCards)
	if slices.ContainsFunc(offered, otherModel) {
		offered = all // the ids count only that model's cards
	}
	for _, unit := range offered {
		if card := &s.Cards[unit.Card]; !otherModel(unit) && !card.MIG && card.WhyNotFree() == "" {
			free++
		}
	}
	return free
}
