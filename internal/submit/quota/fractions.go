package quota

import (
	"context"
	"slices"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// holdings works out what is held under a rule where jobs ask for fractions of a card for each slot.
type holdings struct {
	bookings []qstat.Booking
	// isUser reports whether a filter's item surely stands for the user.
	isUser    func(item, user string) bool
	onHostsOf func(group string) qstat.Selection
}

// readHoldings asks for the jobs only if a count that may have fractions is in use.
func readHoldings(ctx context.Context, c qstat.Client, s site.Site, uses []qstat.QuotaUse) (h holdings, err error) {
	mayHaveFractions := func(u qstat.QuotaUse) bool {
		count, isCount := s.Count(u.Limit.Resource)
		return isCount && !count.Share && (count.Per == site.PerSlot || count.Per == "") && !site.IsSetupsRule(u.Rule)
	}
	if !slices.ContainsFunc(uses, mayHaveFractions) {
		return h, nil
	}
	rows, err := c.RunningWithProjects(ctx)
	h.bookings = qstat.Bookings(rows, c.WithCharging(ctx, rows, s))
	groups := map[string]qstat.Selection{}
	h.onHostsOf = func(group string) qstat.Selection {
		if _, isRead := groups[group]; !isRead {
			groups[group], _ = c.Select(ctx, "-q", "*@"+group) // without it, qquota's figure stands
		}
		return groups[group]
	}
	return h, err
}

// used returns the cards that are held under the rule: whole ones, where the jobs account for its use.
func (h holdings) used(rule qstat.QuotaUse) float64 {
	var charges []float64
	var cards float64
	for _, b := range h.bookings {
		amount := b.Charged.Amounts[rule.Limit.Resource]
		if amount == 0 || !h.countsAgainst(rule, b) {
			continue
		}
		charges = append(charges, amount)
		if whole, isWhole := site.Whole(amount, site.PerSlot); isWhole {
			amount = float64(whole)
		}
		cards += amount
	}
	if used, isTheirSum := rule.UsedBy(charges); !isTheirSum {
		return used
	}
	return cards
}

func (h holdings) countsAgainst(rule qstat.QuotaUse, b qstat.Booking) bool {
	return qstat.Admits(rule.Users, func(item string) bool { return h.isUser(item, b.Row.Owner) }) &&
		rule.CoversBooking(b, h.onHostsOf)
}
