package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// explainLimit is for a consumable or a quota.
func (e *explainer) explainLimit() {
	o, s, r := e.outcome, e.outcome.Failed, e.outcome.Failed.Resource
	best := e.Offers(o)[0]
	limit, has := best.Limit, r.Spell(best.Amount)
	wanted := limit.Draw(e.FewestSlots)
	if !limit.Global && o.Rule != fit.AnyNumber {
		wanted = limit.Draw(o.Rule)
	}
	asks := e.phrase(r, wanted)
	if limit.Global && r.IsGPUs() && r.Per == site.PerHost && o.Rule != fit.AnyNumber && o.Rule < e.FewestSlots {
		asks += " on each host"
	}
	if r.Implicit && !r.IsSlots() {
		asks += " by default"
	}
	e.reply.Figures = &Figures{Resource: r.Name, Wanted: wanted, Available: best.Amount}
	switch {
	case limit.Quota != nil:
		allows := r.Spell(limit.Size) + scopeOf(limit.Quota)
		if !o.IsForGood() {
			allows += ", with " + r.Spell(limit.Size-limit.Free) + " in use"
		}
		e.reply.Figures.Rule = limit.Quota.Rule
		e.blame("asks for %s, and the quota %s allows %s", asks, limit.Quota.Rule, allows)
		return
	case limit.Global && o.IsForGood():
		e.blame("asks for %s, and the cluster has %s", asks, has)
		return
	case limit.Global:
		e.blame("asks for %s, and the cluster has %s free", asks, noneForZero(has))
		return
	case e.isSpread():
		e.explainTooFewHosts(limit)
	case o.Rule != e.FewestSlots && limit.IsPerSlot() && (o.Rule == fit.AnyNumber || best.Amount >= wanted):
		e.explainSeveralHosts(limit)
	case s.Cause == fit.OthersTaken && e.GPUs() != nil:
		e.reply.Figures.Host = best.Instance.Host
		e.blame("finds its GPUs free on %s, but needs %s there, and the host has %s left",
			best.Instance.Host, e.phrase(r, wanted), noneForZero(has))
	default:
		e.reply.Figures.Host = best.Instance.Host
		if wanted > 1 && (r.IsSlots() || r.IsGPUs() && !r.Count.Share) || e.FewestSlots > 1 && limit.IsPerSlot() {
			asks += " on one host"
		}
		e.blame("asks for %s%s", asks, whatOneHostHas(s, best))
	}
	if s.Cause == fit.OutOfService {
		e.reply.Advice = "It will start once an administrator has brought enough cards back."
	}
	if kept := e.keptFor(best.Instance.Host); kept != "" && s.Lasts == fit.UntilFree {
		e.reply.notef("Part of %s is %s.", best.Instance.Host, kept)
		if limit.Holdings == nil {
			e.reply.Cause = fit.Reservation
		}
	}
}

// explainSeveralHosts is for a job that may be spread, and of whose slots too few fit.
func (e *explainer) explainSeveralHosts(limit *fit.Limit) {
	s, r := e.outcome.Failed, limit.Resource
	_, slots := e.Place(e.outcome.Rule, e.outcome.Instances)
	e.reply.Figures.Wanted, e.reply.Figures.Available = limit.Draw(e.FewestSlots), r.Amount*float64(slots)
	if slots == 0 && s.Cause == fit.OthersTaken && e.GPUs() != nil {
		e.blame("asks for %s; the hosts where its GPUs are free have no room for one", e.slotsWith(r))
		return
	}
	what := [...]string{
		fit.ForGood: "the hosts for it have", fit.UntilRepaired: "what is in service is", fit.UntilFree: "what is free is",
	}
	e.blame("asks for %s; %s enough for %d", e.slotsWith(r), what[s.Lasts], slots)
}

// whatOneHostHas ends a sentence that says what the job asks for.
func whatOneHostHas(s *fit.Condition, best fit.Best) string {
	has, host := s.Resource.Spell(best.Amount), best.Instance.Host
	most := fmt.Sprintf("%s (%s)", has, host)
	switch {
	case s.Lasts == fit.ForGood && best.Amount == 0:
		return ", and no host for it has any"
	case s.Lasts == fit.ForGood && s.Resource.Count.Share:
		return ", and the largest shared card has " + most
	case s.Lasts == fit.ForGood && best.Limit.Each:
		return fmt.Sprintf(", and the most that a queue for it allows is %s (%s)", has, best.Instance.Queue)
	case s.Lasts == fit.ForGood && s.Resource.IsGPUs():
		return ", and the most that a host has is " + most
	case s.Lasts == fit.ForGood:
		return ", and the most that a host for it has is " + most
	case s.Lasts == fit.UntilRepaired && best.Amount == 0:
		fault := cmp.Or(outOfServiceOn(best.Instance.Supply), "the sensor finds none")
		return fmt.Sprintf("; none is in service (%s, where %s)", host, fault)
	case s.Lasts == fit.UntilRepaired:
		fault := cmp.Or(outOfServiceOn(best.Instance.Supply), "the rest is out of service")
		return fmt.Sprintf("; the most in service is %s (%s, where %s)", has, host, fault)
	case best.Amount == 0:
		return "; none is free"
	case s.Resource.Type == qstat.Memory:
		return "; the most that is free is " + most
	}
	return "; the most that are free is " + most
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
			preposition := [...]string{" for ", " in project ", " in environment ", " in ", " on "}[i]
			scope += preposition + strings.Join(filter, ",")
		}
	}
	return scope
}
