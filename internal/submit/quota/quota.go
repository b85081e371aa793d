// Package quota shows a user the resource quotas that limit their GPUs.
package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// User is whose quotas are wanted.
type User struct {
	Name string
	// GroupsOf returns the groups of any user.
	GroupsOf func(user string) []string
	// HeldInTiers are the complexes that the quotas of the policy's tiers count.
	HeldInTiers []string
}

// Quota is one rule's limit on one count.
type Quota struct {
	Rule     string  `json:"rule"`
	Resource string  `json:"resource"`
	Used     float64 `json:"used"`
	// Limit is nil where it is a Formula, which has a value for each host.
	Limit   *float64 `json:"limit,omitempty"`
	Formula string   `json:"formula,omitempty"`
	// Filter says which jobs count, in the words of a rule; it is empty for all.
	Filter string `json:"filter"`
	// Uncertain says that an earlier rule of the set, which this host may not read, may apply in its place.
	Uncertain bool `json:"uncertain,omitempty"`

	isSize bool
}

// List is a user's quotas.
type List struct {
	Quotas []Quota `json:"quotas"`
	// Complete is false on a host that may see only the quotas that are in use.
	Complete bool `json:"quotas_complete"`
}

// Of returns the user's quotas: from qquota those in use, and from qconf, where that answers,
// the rest. It leaves out setup's sets for cards that are out of service.
func Of(ctx context.Context, use qstat.Client, configuration cluster.Client, s site.Site, user User) (List, error) {
	list := List{Quotas: []Quota{}}
	resources := slices.Concat(s.CountNames(), []string{site.Slots.Name, site.Held}, user.HeldInTiers)
	uses, err := use.Quotas(ctx, user.Name, resources)
	if err != nil {
		return list, err
	}
	held, err := readHoldings(ctx, use, s, uses)
	if err != nil {
		return list, err
	}
	lists := accessLists{members: map[string][]string{}, read: func(list string) (string, error) {
		return configuration.Run(ctx, "-su", list)
	}}
	held.isUser = func(item, name string) bool {
		return User{Name: name, GroupsOf: user.GroupsOf}.matches(item, lists.membersOf)
	}
	sets, err := configuration.Quotas(ctx)
	rules := applicable(sets, user, lists.membersOf)
	err = cmp.Or(err, lists.err)
	list.Complete = err == nil
	for _, u := range uses {
		isSameRule := func(r *qstat.QuotaUse) bool { return r.Rule == u.Rule }
		applies := u.SurelyCovers(user.Name) || slices.ContainsFunc(rules, isSameRule)
		if applies || !list.Complete {
			list.add(s, u, held, !applies)
		}
	}
	if errors.Is(err, cell.ErrDenied) {
		return list, nil
	} else if err != nil {
		return list, err
	}
	for _, r := range rules {
		isSame := func(u qstat.QuotaUse) bool { return u.Rule == r.Rule && u.Limit.Resource == r.Limit.Resource }
		if !slices.ContainsFunc(uses, isSame) {
			list.add(s, *r, holdings{}, false)
		}
	}
	return list, nil
}

// add takes in a quota if it is one of GPUs.
func (l *List) add(s site.Site, u qstat.QuotaUse, held holdings, uncertain bool) {
	count, isCount := s.Count(u.Limit.Resource)
	slotsAreCards := u.Limit.Resource == site.Slots.Name && u.Queues != nil &&
		slices.ContainsFunc(s.SlotQueues, u.CoversQueue)
	if !isCount && !slotsAreCards && !site.IsHeld(u.Limit.Resource) || site.IsSetupsRule(u.Rule) {
		return
	}
	q := Quota{Rule: u.Rule, Resource: u.Limit.Resource, Uncertain: uncertain, isSize: count.Share}
	q.Used, _ = syntax.Number(cmp.Or(u.Limit.Used, "0"))
	if isCount && !count.Share {
		q.Used = held.used(u)
	}
	if limit, err := site.Amount(u.Limit.Most); err == nil {
		q.Limit = &limit
	} else {
		q.Formula = u.Limit.Most
	}
	for i, items := range [][]string{u.Users, u.Projects, u.Environments, u.Queues, u.Hosts} {
		if name := [...]string{"users", "projects", "pes", "queues", "hosts"}[i]; items != nil {
			q.Filter = strings.TrimSpace(q.Filter + " " + name + " " + strings.Join(items, ","))
		}
	}
	l.Quotas = append(l.Quotas, q)
	slices.SortStableFunc(l.Quotas, func(a, b Quota) int { return cmp.Compare(a.Rule, b.Rule) })
}

func (q Quota) spell(amount float64) string {
	if q.isSize && amount > 0 {
		return syntax.Size(amount)
	}
	return strconv.FormatFloat(amount, 'g', 5, 64) // fractions for each slot add up to 0.999999
}

// String returns the list for a terminal.
func (l List) String() (page string) {
	if len(l.Quotas) > 0 {
		table := text.NewTable("QUOTA", "OF", "USED", "LIMIT", "COUNTS THE JOBS OF")
		for _, q := range l.Quotas {
			limit := q.Formula
			if q.Limit != nil {
				limit = q.spell(*q.Limit)
			}
			table.Add(q.Rule, q.Resource, q.spell(q.Used), limit, cmp.Or(q.Filter, "everyone"))
		}
		page = table.String()
	}
	if slices.ContainsFunc(l.Quotas, func(q Quota) bool { return site.IsHeld(q.Resource) }) {
		page += site.Held + " counts each card, MIG instance and share as one.\n"
	}
	var uncertain []string
	for _, q := range l.Quotas {
		if q.Uncertain {
			uncertain = append(uncertain, q.Rule)
		}
	}
	if uncertain != nil {
		names := text.Some(slices.Compact(uncertain))
		page += text.Line("An earlier rule of the same set may apply in place of "+names) + ".\n"
	}
	switch {
	case !l.Complete && page == "":
		return "No GPU quota is in use. Grid Engine shows this host a quota only while a job counts against it.\n"
	case !l.Complete:
		return page + "There may be more: Grid Engine shows this host a quota only while a job counts against it.\n"
	}
	return cmp.Or(page, "No GPU quota applies.\n")
}
