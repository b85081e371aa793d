package why

import (
	"slices"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/sys/list"
)

// settleQuotas decides by the trials on each quota that may not cover the user. One that stays
// in doubt is never given as the reason, and no time counts on its absence.
func (f *explainer) settleQuotas() {
	blamed, _ := rulesIn(slices.Concat(f.now.Lines, f.idle.Lines))
	for _, l := range f.Limits {
		rule := l.IfItApplies
		if rule == nil {
			continue
		}
		wanted, r := rule.Draw(f.FewestSlots), rule.Resource
		switch {
		case slices.Contains(blamed, rule.Quota.Rule):
			*l = *rule
		case f.idle.Fits && wanted > rule.Size:
			l.IfItApplies = nil
		case f.now.Fails && f.FewestSlots > 1: // the scheduler need not name a rule for a parallel job
			*l = *rule
		case wanted > rule.Free:
			f.reply.notef("The quota %s allows %s=%s, with %s in use, unless an earlier rule of its set covers %s.",
				rule.Quota.Rule, r.Name, r.Spell(rule.Size), r.Spell(rule.Size-rule.Free), f.Owner)
		}
	}
}

// explainHiddenQuota is for a rule that qquota does not show for the user, since none of their jobs counts against it.
func (f *explainer) explainHiddenQuota(verdict Verdict, rule string) {
	limits, err := f.client.LimitsOf(f.ctx, rule, list.Map(f.Resources, func(r *fit.Resource) string { return r.Name }))
	f.Faults.Warn("read the quotas", err)
	if limits == "" {
		f.reply.say(verdict, fit.Quota, "asks for %s, which is more than the quota %s allows", f.asks(), rule)
		f.reply.notef("Grid Engine shows this host a quota's limit only while a job counts against it.")
		return
	}
	f.reply.say(verdict, fit.Quota, "asks for %s, and the quota %s allows %s", f.asks(), rule, limits)
}
