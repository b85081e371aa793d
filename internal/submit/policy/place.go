package policy

import (
	"cmp"
	"math"
	"slices"
)

// placement is a job's resources with their defaults, and the choices that they fit.
type placement struct {
	resources
	queues []string
	tier   *ruleset
	// startModes has the ways in which the job can start in those queues.
	startModes startModes
}

// target is the choices to which a job's defaults are adjusted. Any of them may be nil.
type target struct {
	queues [2]*ruleset
	// tier bears only on memory, since the default run time suits some tier already.
	tier *ruleset
}

// place returns either a placement or why there is none. The defaults stay as they are, unless they keep
// the job from every queue, from those of its kind, or from a part of its range of slots.
func (p *Policy) place(asked resources, s *applicable) (placement, []violation) {
	best, violations := p.placeWithin(asked, s, target{})
	found := violations == nil
	if found && s.isIdeal(&best, &asked) {
		return best, nil
	}
	var ofUsableQueues, ofOtherQueues []violation
	// More slots alone are no reason to move a job to a queue whose minimums its defaults do not meet.
	var staysIn []string
	if found && best.startModes == s.job.needs() && !s.guessesTypes() {
		staysIn = best.queues
	}
	isElsewhere := func(queue *ruleset) bool { return queue != nil && !slices.Contains(staysIn, queue.name) }
	for t := range s.targets {
		if staysIn != nil && slices.ContainsFunc(t.queues[:], isElsewhere) {
			continue
		}
		placed, broken := p.placeWithin(asked, s, t)
		switch {
		case broken == nil && s.isIdeal(&placed, &asked):
			return placed, nil
		case broken == nil && (!found || s.compare(&placed, &best) > 0):
			best, found = placed, true
		case t.tier != nil || t.queues[1] != nil:
		case s.canUse(t.queues[0], &asked):
			ofUsableQueues = append(ofUsableQueues, broken...)
		default:
			ofOtherQueues = append(ofOtherQueues, broken...)
		}
	}
	switch {
	case found && (best.startModes != 0 || ofUsableQueues == nil):
		return best, nil
	case ofUsableQueues != nil:
		return placement{}, ofUsableQueues
	case ofOtherQueues != nil:
		return placement{}, ofOtherQueues
	}
	return placement{}, violations
}

// targets yields each queue, for an interactive job each pair of them, and then the same with each tier
// that limits memory.
func (s *applicable) targets(yield func(target) bool) {
	for t := -1; t < len(s.tiers); t++ {
		var tier *ruleset
		if t >= 0 {
			if tier = s.tiers[t]; !tier.limitsMemory() {
				continue
			} else if !yield(target{tier: tier}) {
				return
			}
		}
		for i := range s.queues {
			if !yield(target{[2]*ruleset{s.queues[i]}, tier}) {
				return
			}
		}
		for i := 0; s.job.Interactive && i < len(s.queues); i++ {
			for _, other := range s.queues[i+1:] {
				if !yield(target{[2]*ruleset{s.queues[i], other}, tier}) {
					return
				}
			}
		}
	}
}

func (s *applicable) canUse(queue *ruleset, d *resources) bool {
	ways, _ := s.offeredBy(queue, d)
	return ways != 0
}

// guessesTypes reports whether any queue may be the only interactive one, as far as this host may know.
func (s *applicable) guessesTypes() bool { return s.job.Interactive && s.configured == nil }

// isIdeal reports whether no other defaults could do better.
func (s *applicable) isIdeal(placed *placement, asked *resources) bool {
	choseMemory := asked.memory.Master != notRequested && asked.memory.Slave != notRequested
	return placed.startModes == s.job.needs() && (placed.slots == asked.slots || choseMemory) &&
		(!s.guessesTypes() || len(placed.queues) == len(s.queues))
}

// compare is positive if a is the better placement.
func (s *applicable) compare(a, b *placement) int {
	order := cmp.Or(cmp.Compare(a.startModes, b.startModes),
		cmp.Compare(a.slots.most, b.slots.most), cmp.Compare(b.slots.least, a.slots.least))
	if s.guessesTypes() {
		return cmp.Or(cmp.Compare(len(a.queues), len(b.queues)), order)
	}
	return order
}

func (p *Policy) placeWithin(asked resources, s *applicable, t target) (placement, []violation) {
	mandatory := slices.Clip(s.mandatory)
	for _, queue := range t.queues {
		if queue != nil {
			mandatory = append(mandatory, queue)
		}
	}
	d, v := p.fitAll(mandatory, p.withDefaults(asked, s, mandatory, t))
	if v.broken() {
		return placement{}, []violation{v}
	}
	placed := placement{resources: d}
	tier, slots, violations := p.choose(s.tiers, &d)
	if violations != nil {
		return placement{}, violations
	}
	placed.tier, placed.slots = tier, slots
	if _, placed.slots, violations = p.choose(s.queues, &placed.resources); violations != nil {
		return placement{}, violations
	}
	for _, queue := range s.queues {
		if slots, _ := p.fit(queue, &placed.resources); slots != placed.slots {
			continue
		}
		placed.queues = append(placed.queues, queue.name)
		if ways, longest := s.offeredBy(queue, &d); d.runtime <= longest || math.IsInf(d.runtime, 1) {
			placed.startModes |= ways
		}
	}
	if s.queues == nil || s.job.Reservation != "" { // where it runs is not the policy's choice
		placed.startModes = s.job.needs()
	}
	return placed, nil
}

// choose returns the first of the choices that allows the most of the job's slots, or
// else the rule that the job breaks in each.
func (p *Policy) choose(choices []*ruleset, d *resources) (best *ruleset, slots slotRange, _ []violation) {
	violations := make([]violation, 0, 8) // most jobs break some, and need none
	slots = d.slots
	for _, choice := range choices {
		fitting, v := p.fit(choice, d)
		switch {
		case v.broken():
			violations = append(violations, v)
		case fitting == d.slots:
			return choice, fitting, nil
		case best == nil || fitting.most > slots.most || fitting.most == slots.most && fitting.least < slots.least:
			best, slots = choice, fitting
		}
	}
	if best != nil || len(violations) == 0 {
		return best, slots, nil
	}
	return nil, slots, slices.Clone(violations)
}
