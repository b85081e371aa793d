package why

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// explainLimit is for a consumable or a quota.
func (f explainer) explainLimit(o fit.Outcome, verdict Verdict, a *Answer) {
	s, d := o.Failed, o.Failed.Resource
	b := f.Offers(o)[0]
	wanted, host := d.Amount, b.Instance.Supply.Host
	if b.Limit.IsPerSlot() && (b.Limit.Global || o.Rule == fit.AnyNumber) {
		wanted *= float64(f.FewestSlots)
	} else if b.Limit.IsPerSlot() {
		wanted *= float64(o.Rule)
	}
	asks, has := f.phrase(d, wanted), d.Spell(b.Amount)
	if d.Implicit && !d.IsSlots() {
		asks += " by default"
	}
	say := func(format string, args ...any) {
		a.say(verdict, s.Cause, "asks for %s"+format, append([]any{asks}, args...)...)
	}
	a.Figures = &Figures{Resource: d.Name, Wanted: wanted, Available: b.Amount}
	switch {
	case b.Limit.Quota != nil:
		a.Figures.Rule = b.Limit.Quota.Rule
		inUse := ""
		if verdict != Never {
			inUse = ", with " + d.Spell(b.Limit.Size-b.Limit.Free) + " in use"
		}
		say(", and the quota %s allows %s%s%s", a.Figures.Rule, d.Spell(b.Limit.Size), scopeOf(b.Limit.Quota), inUse)
		return
	case b.Limit.Global && verdict == Never:
		say(", and the cluster has %s", has)
		return
	case b.Limit.Global:
		say(", and the cluster has %s free", noneForZero(has))
		return
	case o.Rule != f.FewestSlots && b.Limit.Resource.Per == site.PerSlot && !b.Limit.Each && (o.Rule == fit.AnyNumber || b.Amount >= wanted):
		_, slots := f.Place(o.Rule, o.Instances)
		a.Figures.Wanted, a.Figures.Available = d.Amount*float64(f.FewestSlots), d.Amount*float64(slots)
		if asks = f.slotsPhrase(); !d.IsSlots() {
			asks += " with " + f.phrase(d, d.Amount) + " each"
		}
		if slots == 0 && s.Cause == fit.OthersTaken && slices.ContainsFunc(f.Resources, (*fit.Resource).IsGPUs) {
			say("; the hosts where its GPUs are free have no room for one")
			break
		}
		say("; %s enough for %d", [...]string{fit.ForGood: "the hosts for it have", fit.UntilRepaired: "what is in service is", fit.UntilFree: "what is free is"}[s.Term], slots)
	default:
		a.Figures.Host = host
		if wanted > 1 && (d.IsSlots() || d.IsGPUs() && !d.Count.Share) || f.FewestSlots > 1 && b.Limit.IsPerSlot() {
			asks += " on one host"
		}
		f.explainOneHost(s, b, has, say)
		if s.Cause == fit.OthersTaken && slices.ContainsFunc(f.Resources, (*fit.Resource).IsGPUs) {
			a.say(verdict, s.Cause, "finds its GPUs free on %s, but needs %s there, and the host has %s left", host, f.phrase(d, wanted), noneForZero(has))
		}
	}
	if s.Cause == fit.OutOfService {
		a.Advice = "It will start once an administrator has brought enough cards back."
	}
	if r, isReserved := f.ReservationOn(host, true); isReserved && s.Term == fit.UntilFree {
		a.notef("Part of %s is kept for %s until %s.", host, nameOf(r), clock(r.End, f.Now))
		if b.Limit.Holdings == nil {
			a.Cause = fit.Reservation
		}
	}
}

func (f explainer) explainOneHost(s *fit.Stage, b fit.Best, has string, say func(format string, args ...any)) {
	host, forIt := b.Instance.Supply.Host, "a host for it"
	if s.Resource.IsGPUs() {
		forIt = "a host"
	}
	switch {
	case s.Term == fit.ForGood && b.Amount == 0:
		say(", and no host for it has any")
	case s.Term == fit.ForGood && s.Resource.Count.Share:
		say(", and the largest shared card has %s (%s)", has, host)
	case s.Term == fit.ForGood && b.Limit.Each:
		say(", and the most that a queue for it allows is %s (%s)", has, b.Instance.Queue)
	case s.Term == fit.ForGood:
		say(", and the most that %s has is %s (%s)", forIt, has, host)
	case s.Term == fit.UntilRepaired && b.Amount == 0:
		say("; none is in service (%s, where %s)", host, cmp.Or(outOfServiceOn(b.Instance.Supply), "the sensor finds none"))
	case s.Term == fit.UntilRepaired:
		say("; the most in service is %s (%s, where %s)", has, host, cmp.Or(outOfServiceOn(b.Instance.Supply), "the rest is out of service"))
	case b.Amount == 0:
		say("; none is free")
	case s.Resource.Type == qstat.Memory:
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
