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
func (f *explainer) explainLimit() {
	o, s, r := f.outcome, f.outcome.Failed, f.outcome.Failed.Resource
	best := f.Offers(o)[0]
	limit, has := best.Limit, r.Spell(best.Amount)
	wanted := limit.Draw(f.FewestSlots)
	if !limit.Global && o.Rule != fit.AnyNumber {
		wanted = limit.Draw(o.Rule)
	}
	asks := f.phrase(r, wanted)
	if limit.Global && r.IsGPUs() && r.Per == site.PerHost && o.Rule != fit.AnyNumber && o.Rule < f.FewestSlots {
		asks += " on each host"
	}
	if r.Implicit && !r.IsSlots() {
		asks += " by default"
	}
	f.reply.Figures = &Figures{Resource: r.Name, Wanted: wanted, Available: best.Amount}
	switch {
	case limit.Quota != nil:
		allows := r.Spell(limit.Size) + scopeOf(limit.Quota)
		if !o.IsForGood() {
			allows += ", with " + r.Spell(limit.Size-limit.Free) + " in use"
		}
		f.reply.Figures.Rule = limit.Quota.Rule
		f.blame("asks for %s, and the quota %s allows %s", asks, limit.Quota.Rule, allows)
		return
	case limit.Global && o.IsForGood():
		f.blame("asks for %s, and the cluster has %s", asks, has)
		return
	case limit.Global:
		f.blame("asks for %s, and the cluster has %s free", asks, noneForZero(has))
		return
	case f.isSpread():
		f.explainTooFewHosts(limit)
	case o.Rule != f.FewestSlots && limit.IsPerSlot() && (o.Rule == fit.AnyNumber || best.Amount >= wanted):
		f.explainSeveralHosts(limit)
	case s.Cause == fit.OthersTaken && f.GPUs() != nil:
		f.reply.Figures.Host = best.Instance.Host
		f.blame("finds its GPUs free on %s, but needs %s there, and the host has %s left",
			best.Instance.Host, f.phrase(r, wanted), noneForZero(has))
	default:
		f.reply.Figures.Host = best.Instance.Host
		if wanted > 1 && (r.IsSlots() || r.IsGPUs() && !r.Count.Share) || f.FewestSlots > 1 && limit.IsPerSlot() {
			asks += " on one host"
		}
		f.blame("asks for %s%s", asks, whatOneHostHas(s, best))
	}
	if s.Cause == fit.OutOfService {
		f.reply.Advice = "It will start once an administrator has brought enough cards back."
	}
	if kept := f.keptFor(best.Instance.Host); kept != "" && s.Term == fit.UntilFree {
		f.reply.notef("Part of %s is %s.", best.Instance.Host, kept)
		if limit.Holdings == nil {
			f.reply.Cause = fit.Reservation
		}
	}
}

// explainSeveralHosts is for a job that may be spread, and of whose slots too few fit.
func (f *explainer) explainSeveralHosts(limit *fit.Limit) {
	s, r := f.outcome.Failed, limit.Resource
	_, slots := f.Place(f.outcome.Rule, f.outcome.Instances)
	f.reply.Figures.Wanted, f.reply.Figures.Available = limit.Draw(f.FewestSlots), r.Amount*float64(slots)
	if slots == 0 && s.Cause == fit.OthersTaken && f.GPUs() != nil {
		f.blame("asks for %s; the hosts where its GPUs are free have no room for one", f.slotsWith(r))
		return
	}
	what := [...]string{
		fit.ForGood: "the hosts for it have", fit.UntilRepaired: "what is in service is", fit.UntilFree: "what is free is",
	}
	f.blame("asks for %s; %s enough for %d", f.slotsWith(r), what[s.Term], slots)
}

// whatOneHostHas ends a sentence that says what the job asks for.
func whatOneHostHas(s *fit.Stage, best fit.Best) string {
	has, host := s.Resource.Spell(best.Amount), best.Instance.Host
	most := fmt.Sprintf("%s (%s)", has, host)
	switch {
	case s.Term == fit.ForGood && best.Amount == 0:
		return ", and no host for it has any"
	case s.Term == fit.ForGood && s.Resource.Count.Share:
		return ", and the largest shared card has " + most
	case s.Term == fit.ForGood && best.Limit.Each:
		return fmt.Sprintf(", and the most that a queue for it allows is %s (%s)", has, best.Instance.Queue)
	case s.Term == fit.ForGood && s.Resource.IsGPUs():
		return ", and the most that a host has is " + most
	case s.Term == fit.ForGood:
		return ", and the most that a host for it has is " + most
	case s.Term == fit.UntilRepaired && best.Amount == 0:
		fault := cmp.Or(outOfServiceOn(best.Instance.Supply), "the sensor finds none")
		return fmt.Sprintf("; none is in service (%s, where %s)", host, fault)
	case s.Term == fit.UntilRepaired:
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
