package why

import (
	"slices"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/sys/list"
)

// settleQuotas decides by the trials on each quota that may not cover the user. One that stays
// in doubt is never given as the reason, and no time counts on its absence.
func (e *explainer) settleQuotas() {
	blamed, _ := rulesIn(slices.Concat(e.now.Lines, e.idle.Lines))
	for _, l := range e.Limits {
		rule := l.IfItApplies
		if rule == nil {
			continue
		}
		wanted, r := rule.Draw(e.FewestSlots), rule.Resource
		switch {
		case slices.Contains(blamed, rule.Quota.Rule):
			*l = *rule
		case e.idle.Fits && wanted > rule.Size:
			l.IfItApplies = nil
		case e.now.Fails && e.FewestSlots > 1: // the scheduler need not name a rule for a parallel job
			*l = *rule
		case wanted > rule.Free:
			e.reply.notef("The quota %s allows %s=%s, with %s in use, unless an earlier rule of its set covers %s.",
				rule.Quota.Rule, r.Name, r.Spell(rule.Size), r.Spell(rule.Size-rule.Free), e.Owner)
		}
	}
}

// explainHiddenQuota is for a rule that qquota does not show for the user, since none of their jobs counts against it.
func (e *explainer) explainHiddenQuota(verdict Verdict, rule string) {
	limits, err := e.client.LimitsOf(e.ctx, rule, list.Map(e.Resources, func(r *fit.Resource) string { return r.Name }))
	e.Faults.Warn("read the quotas", err)
	if limits == "" {
		e.reply.say(verdict, fit.Quota, "asks for %s, which is more than the quota %s allows", e.asks(), rule)
		e.reply.notef("Grid Engine shows this host a quota's limit only while a job counts against it.")
		return
	}
	e.reply.say(verdict, fit.Quota, "asks for %s, and the quota %s allows %s", e.asks(), rule, limits)
}
