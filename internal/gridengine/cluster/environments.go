package cluster

import "strconv"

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
