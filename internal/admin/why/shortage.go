package why

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// explainLimit is for a consumable or a quota.
func (f explainer) explainLimit(o outcome, verdict Verdict, a *Answer) {
	s, d := o.failed, o.failed.demand
	b := f.offers(o)[0]
	wanted, host := d.amount, b.seat.host.Host
	if b.limit.isPerSlot() && (b.limit.global || o.rule == anyNumber) {
		wanted *= float64(f.FewestSlots)
	} else if b.limit.isPerSlot() {
		wanted *= float64(o.rule)
	}
	asks, has := f.phrase(d, wanted), d.spell(b.amount)
	if d.implicit && !d.isSlots() {
		asks += " by default"
	}
	say := func(format string, args ...any) {
		a.say(verdict, s.cause, "asks for %s"+format, append([]any{asks}, args...)...)
	}
	a.Figures = &Figures{Resource: d.Name, Wanted: wanted, Available: b.amount}
	switch {
	case b.limit.quota != nil:
		a.Figures.Rule = b.limit.quota.Rule
		inUse := ""
		if verdict != Never {
			inUse = ", with " + d.spell(b.limit.size-b.limit.free) + " in use"
		}
		say(", and the quota %s allows %s%s%s", a.Figures.Rule, d.spell(b.limit.size), scopeOf(b.limit.quota), inUse)
		return
	case b.limit.global && verdict == Never:
		say(", and the cluster has %s", has)
		return
	case b.limit.global:
		say(", and the cluster has %s free", noneForZero(has))
		return
	case o.rule != f.FewestSlots && b.limit.demand.Per == site.PerSlot && !b.limit.each && (o.rule == anyNumber || b.amount >= wanted):
		_, slots := f.place(o.rule, o.seats)
		a.Figures.Wanted, a.Figures.Available = d.amount*float64(f.FewestSlots), d.amount*float64(slots)
		if asks = f.slotsPhrase(); !d.isSlots() {
			asks += " with " + f.phrase(d, d.amount) + " each"
		}
		if slots == 0 && s.cause == othersTaken && slices.ContainsFunc(f.demands, (*demand).isGPUs) {
			say("; the hosts where its GPUs are free have no room for one")
			break
		}
		say("; %s enough for %d", [...]string{forGood: "the hosts for it have", untilRepaired: "what is in service is", untilFree: "what is free is"}[s.term], slots)
	default:
		a.Figures.Host = host
		if wanted > 1 && (d.isSlots() || d.isGPUs() && !d.count.Share) || f.FewestSlots > 1 && b.limit.isPerSlot() {
			asks += " on one host"
		}
		f.explainOneHost(s, b, has, say)
		if s.cause == othersTaken && slices.ContainsFunc(f.demands, (*demand).isGPUs) {
			a.say(verdict, s.cause, "finds its GPUs free on %s, but needs %s there, and the host has %s left", host, f.phrase(d, wanted), noneForZero(has))
		}
	}
	if s.cause == outOfService {
		a.Advice = "It will start once an administrator has brought enough cards back."
	}
	if r, isReserved := f.reservationOn(host, true); isReserved && s.term == untilFree {
		a.notef("Part of %s is kept for %s until %s.", host, nameOf(r), clock(r.End, f.now))
		if b.limit.holdings == nil {
			a.Cause = reservation
		}
	}
}

func (f explainer) explainOneHost(s *stage, b best, has string, say func(format string, args ...any)) {
	host, forIt := b.seat.host.Host, "a host for it"
	if s.demand.isGPUs() {
		forIt = "a host"
	}
	switch {
	case s.term == forGood && b.amount == 0:
		say(", and no host for it has any")
	case s.term == forGood && s.demand.count.Share:
		say(", and the largest shared card has %s (%s)", has, host)
	case s.term == forGood && b.limit.each:
		say(", and the most that a queue for it allows is %s (%s)", has, b.seat.Queue)
	case s.term == forGood:
		say(", and the most that %s has is %s (%s)", forIt, has, host)
	case s.term == untilRepaired && b.amount == 0:
		say("; none is in service (%s, where %s)", host, cmp.Or(outOfServiceOn(b.seat.host), "the sensor finds none"))
	case s.term == untilRepaired:
		say("; the most in service is %s (%s, where %s)", has, host, cmp.Or(outOfServiceOn(b.seat.host), "the rest is out of service"))
	case b.amount == 0:
		say("; none is free")
	case s.demand.Type == qstat.Memory:
		say("; the most that is free is %s (%s)", has, host)
	default:
		say("; the most that are free is %s (%s)", has, host)
	}
}

func noneForZero(amount string) string {
	if amount == "0" {
		return "none"
	}
	return amount
}

// scopeOf says whose jobs a rule counts, as in " for users alice hosts node01".
func scopeOf(rule *qstat.QuotaUse) (scope string) {
	for i, filter := range [][]string{rule.Users, rule.Projects, rule.Environments, rule.Queues, rule.Hosts} {
		if filter != nil && !slices.Equal(filter, []string{"*"}) {
			scope += [...]string{" for ", " in project ", " in environment ", " in ", " on "}[i] + strings.Join(filter, ",")
		}
	}
	return scope
}
