package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/sys/list"
)

// A budget is kept by a resource quota, and not by holds. The scheduler then applies it to each job and task at the
// moment that it would start, whenever that was submitted and whatever its owner does with qalter or qrls.

const budgetQuotaDescription = `"gpusensor setup: kept by tend from the budgets in the policy"`

// unlimitedCards is the limit of one who needs a rule only so that the last does not apply.
const unlimitedCards = 1000000

// nameInRule matches a name that a rule can have, and that stands there for itself alone.
var nameInRule = regexp.MustCompile(`^[^\s,{}!*?\[\]|&()@#"'\\=$][^\s,{}!*?\[\]|&()#"'\\=]*$`)

// ForBudgets returns the plan that makes the quotas say what is left of them.
func ForBudgets(state State, standing *tended.Standing) (Plan, error) {
	settings, err := state.wantQuotas(
		state.budgetSet(site.UserBudgetSet, tended.OfUser, standing),
		state.budgetSet(site.ProjectBudgetSet, tended.OfProject, standing),
	)
	return Diff(state, Wanted{Settings: settings}), err
}

// budgetSet has no rule for those who could not take more cards than their budgets allow.
func (s *State) budgetSet(name string, kind tended.Kind, standing *tended.Standing) cluster.QuotaSet {
	if len(standing.Budgets) == 0 {
		return cluster.QuotaSet{Name: name}
	}
	installed := 0
	for _, o := range s.Site.Offers(s.Hosts) {
		installed += max(o.Cards, o.OnHost(s.Site.Main().Name).Cards())
	}
	cardsOf := map[string]int{}
	for _, b := range standing.Budgets {
		cards := b.Cards()
		if b.OnTrial || cards >= max(installed, 1) {
			cards = unlimitedCards
		}
		if earlier, isKnown := cardsOf[b.Name]; b.Kind == kind && (!isKnown || cards < earlier) {
			cardsOf[b.Name] = cards
		}
	}
	ofRest, hasRest := cardsOf[""]
	if !hasRest {
		ofRest = unlimitedCards
	}
	names := map[int][]string{}
	for _, name := range slices.Sorted(maps.Keys(cardsOf)) {
		exists := kind == tended.OfUser || slices.Contains(s.Projects, name) // qmaster refuses a rule for another
		if cardsOf[name] != ofRest && exists && nameInRule.MatchString(name) {
			names[cardsOf[name]] = append(names[cardsOf[name]], name)
		}
	}
	set := cluster.QuotaSet{Name: name, Description: budgetQuotaDescription, Enabled: true}
	for _, cards := range slices.Sorted(maps.Keys(names)) {
		filter := fmt.Sprintf("%ss {%s}", kind, strings.Join(names[cards], ","))
		set.Rules = append(set.Rules, s.budgetRules(filter, cards)...)
	}
	if ofRest != unlimitedCards {
		set.Rules = append(set.Rules, s.budgetRules(string(kind)+"s {*}", ofRest)...)
	}
	return set
}

// budgetRules allow so many cards at once, of each count.
func (s *State) budgetRules(filter string, cards int) (rules []string) {
	// A quota charges a count's default to the jobs of every queue, so such a count is limited only
	// where it has a capacity.
	var everywhere []string
	inQueue := map[string][]string{}
	for _, count := range s.Site.Counts {
		limit := fmt.Sprintf("%s=%d", count.Name, uint64(cards)*s.mostOnACard(count))
		switch {
		case !count.Exists(), cards > 0 && count.Boolean, cards == unlimitedCards && !count.IsWhole():
		case count.Default > 0 && count.Queues != nil:
			for _, queue := range count.Queues {
				inQueue[queue] = append(inQueue[queue], limit)
			}
		default:
			everywhere = append(everywhere, limit)
		}
	}
	for _, queue := range s.Site.SlotQueues {
		inQueue[queue] = append(inQueue[queue], fmt.Sprintf("%s=%d", site.Slots.Name, cards))
	}
	for _, queue := range list.Where(slices.Sorted(maps.Keys(inQueue)), s.hasQueue) {
		allLimits := slices.Concat(inQueue[queue], everywhere)
		rules = append(rules, filter+" queues "+queue+" to "+strings.Join(allLimits, ","))
	}
	if everywhere != nil {
		rules = append(rules, filter+" to "+strings.Join(everywhere, ","))
	}
	return rules
}

// mostOnACard returns how much of a count one card can be.
func (s *State) mostOnACard(count site.Count) (most uint64) {
	switch {
	case count.Share:
		for _, layout := range s.Site.Layouts {
			for _, card := range layout.Shares {
				most = max(most, card.Bytes)
			}
		}
	case count.Profile != "":
		const mostSlices = 7
		own, _ := strconv.ParseUint(count.Profile[:1], 10, 8) // as in 3g.40gb and 1c.3g.40gb
		most = mostSlices / max(own, 1)
	}
	return max(most, 1)
}
