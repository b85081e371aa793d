package fit

import (
	"slices"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// addQuotas adds the site's rules that are in use; qquota shows no others.
func (f *Fit) addQuotas(r *Resource, stock *model.Stock) {
	rules := f.rulesOfSetsWith(r)
	if len(rules) == 0 {
		return
	}
	under := map[*qstat.QuotaUse][]*Instance{}
	for _, s := range f.Instances {
		covers := func(rule *qstat.QuotaUse) bool { return rule.CoversInstance(s.Queue, s.Host, f.onHostsOf) }
		for _, rule := range qstat.UpToFirstMatch(rules, covers) {
			if rule.Limit.Resource == r.Name && covers(rule) {
				under[rule] = append(under[rule], s)
			}
		}
	}
	for _, rule := range rules {
		most, isAmount := qstat.Amount(rule.Limit.Most)
		if !isAmount || under[rule] == nil {
			continue
		}
		holdings := f.countedBy(rule, under[rule], stock)
		used, _ := rule.UsedBy(list.Map(holdings, func(h model.Holding) float64 { return h.Amount }))
		l := &Limit{Pool: model.NewPool(most, most-used), Resource: r, Quota: rule}
		l.Global, l.Holdings = true, holdings
		if !rule.SurelyCovers(f.Owner) {
			inDoubt := *l
			inDoubt.Size, inDoubt.InService, inDoubt.Free = model.Unlimited, model.Unlimited, model.Unlimited
			inDoubt.IfItApplies, l = l, &inDoubt
		}
		f.add(l, under[rule]...)
	}
}

// rulesOfSetsWith returns the site's rules that cover the job, of the sets that limit the resource.
func (f *Fit) rulesOfSetsWith(r *Resource) (rules []*qstat.QuotaUse) {
	uses, limitsIt := f.cluster.QuotaUses[f.Owner], map[string]bool{}
	for i := range uses {
		if rule := &uses[i]; !site.IsSetupsRule(rule.Rule) && rule.CoversJob(f.Project, f.Environment) {
			rules = append(rules, rule)
			limitsIt[rule.Set()] = limitsIt[rule.Set()] || rule.Limit.Resource == r.Name
		}
	}
	return slices.DeleteFunc(rules, func(rule *qstat.QuotaUse) bool { return !limitsIt[rule.Set()] })
}

func (f *Fit) onHostsOf(group string) qstat.Selection {
	return f.cluster.Qmaster.Select("-q", "*@"+group)
}

// countedBy takes instances that the rule covers, and returns the holdings there that are sure to count against it.
func (f *Fit) countedBy(rule *qstat.QuotaUse, instances []*Instance, stock *model.Stock) (counted []model.Holding) {
	if rule.Projects != nil { // a listing does not have a job's
		return nil
	}
	for _, s := range instances {
		for _, h := range stock.Holdings(s.Host, s.Queue) {
			if h.Row.Owner == f.Owner && rule.CoversJob(h.Row.Project, h.Row.Environment) {
				counted = append(counted, h)
			}
		}
	}
	return counted
}
