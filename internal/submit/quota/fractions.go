package quota

import (
	"context"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// holdings works out what is held under a rule where jobs ask for fractions of a card for each slot.
// qquota cuts the use of an INT down to a whole number, and so shows 0 for three slots with gpu=0.333.
type holdings struct {
	bookings []qstat.Booking
	// isUser and isInstance report whether a filter's item surely stands for the user, or the queue instance.
	isUser     func(item, user string) bool
	isInstance func(hostGroup, instance string) bool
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
	h.isInstance = func(group, instance string) bool {
		if _, isRead := groups[group]; !isRead {
			groups[group], _ = c.Select(ctx, "-q", "*@"+group) // without it, qquota's figure stands
		}
		return groups[group][instance]
	}
	return h, err
}

// used returns the cards that are held under the rule. That is qquota's figure, unless the jobs account
// for it and hold more.
func (h holdings) used(rule qstat.QuotaUse, shown float64) float64 {
	var charged, cards float64
	for _, b := range h.bookings {
		amount := b.Charged.Amounts[rule.Limit.Resource]
		if amount == 0 || !h.countsAgainst(rule, b) {
			continue
		}
		charged += amount
		if whole, isWhole := site.Whole(amount, site.PerSlot); isWhole {
			amount = float64(whole)
		}
		cards += amount
	}
	const roundingError = 1e-6
	if charged >= shown+1+roundingError {
		return shown
	}
	return max(shown, cards)
}

func (h holdings) countsAgainst(rule qstat.QuotaUse, b qstat.Booking) bool {
	matches := func(name string) func(string) bool {
		return func(item string) bool { return name != "" && syntax.Match(item, name) }
	}
	isOnHost := func(item string) bool {
		if strings.HasPrefix(item, "@") {
			return h.isInstance(item, b.Row.Queue+"@"+b.Host)
		}
		return syntax.MatchFold(item, b.Host)
	}
	return qstat.Admits(rule.Users, func(item string) bool { return h.isUser(item, b.Row.Owner) }) &&
		qstat.Admits(rule.Projects, matches(b.Row.Project)) && qstat.Admits(rule.Environments, matches(b.Row.Environment)) &&
		qstat.Admits(rule.Queues, matches(b.Row.Queue)) && qstat.Admits(rule.Hosts, isOnHost)
}
