package why

import "slices"

// settleQuotas decides by the trials on each quota that may not cover the user. One that stays
// in doubt is never given as the reason, and no time counts on its absence.
func (f explainer) settleQuotas(t trials, a *Answer) {
	blamed, _ := rulesIn(slices.Concat(t.now.Lines, t.idle.Lines))
	for _, l := range f.Limits {
		rule := l.IfItApplies
		if rule == nil {
			continue
		}
		wanted := rule.Resource.Amount
		if rule.IsPerSlot() {
			wanted *= float64(f.FewestSlots)
		}
		switch {
		case slices.Contains(blamed, rule.Quota.Rule):
			*l = *rule
		case t.idle.Fits && wanted > rule.Size:
			l.IfItApplies = nil
		case t.now.Fails && f.FewestSlots > 1: // the scheduler need not name a rule for a parallel job
			*l = *rule
		case wanted > rule.Free:
			a.notef("The quota %s allows %s=%s, with %s in use, unless an earlier rule of its set covers %s.",
				rule.Quota.Rule, rule.Resource.Name, rule.Resource.Spell(rule.Size), rule.Resource.Spell(rule.Size-rule.Free), f.Owner)
		}
	}
}
