package cluster

import (
	"strconv"

	"gpusensor/internal/gridengine/syntax"
)

// AllocationRule is a parallel environment's: a number of slots on each host, or a word such as $fill_up.
type AllocationRule string

// OnOneHost is the rule that keeps all of a job's slots together.
const OnOneHost AllocationRule = "$pe_slots"

// RoundRobin is one of those that take any number of slots from each host.
const RoundRobin AllocationRule = "$round_robin"

// AllocationRuleOf returns that of a parallel environment.
func AllocationRuleOf(environment Object) AllocationRule {
	return AllocationRule(environment.Get("allocation_rule"))
}

// FixedSlots returns the slots on each host, or 0 if the rule is not a number.
func (r AllocationRule) FixedSlots() int {
	slots, _ := strconv.Atoi(string(r))
	return max(slots, 0)
}

// SlotsOnEachHost returns how many of a job's slots each of its hosts gets, or 0 if the rule does not fix that.
func (r AllocationRule) SlotsOnEachHost(slots int) int {
	if r == OnOneHost {
		return slots
	}
	return r.FixedSlots()
}

// AllocationRules are by the name of the parallel environment.
type AllocationRules map[string]AllocationRule

// RulesOf returns those of the environments.
func RulesOf(environments []Object) AllocationRules {
	rules := AllocationRules{}
	for _, environment := range environments {
		rules[environment.Get("pe_name")] = AllocationRuleOf(environment)
	}
	return rules
}

// Of returns the rule of the environments that a -pe matches, and whether they have the same.
// It is empty if none matches.
func (all AllocationRules) Of(expression string) (rule AllocationRule, agreed bool) {
	for name, own := range all {
		if syntax.Match(expression, name) {
			if rule != "" && own != rule {
				return rule, false
			}
			rule = own
		}
	}
	return rule, true
}
