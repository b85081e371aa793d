package policy

import "slices"

// placement is a job's resources with their defaults, and the choices that they fit.
type placement struct {
	resources
	queues []string
	tier   *ruleset
}

// place returns either a placement or why there is none.
func (p *Policy) place(asked resources, s *applicable) (placement, []violation) {
	placed, violations := p.placeWithin(asked, s, s.mandatory)
	if violations == nil || s.queues == nil {
		return placed, violations
	}
	// Perhaps only the defaults broke a rule: try again with them adjusted to each queue's limits.
	violations = nil
	for _, queue := range s.queues {
		placed, broken := p.placeWithin(asked, s, append(slices.Clip(s.mandatory), queue))
		if broken == nil {
			return placed, nil
		}
		violations = append(violations, broken...)
	}
	return placement{}, violations
}

func (p *Policy) placeWithin(asked resources, s *applicable, mandatory []*ruleset) (placement, []violation) {
	d, v := p.fitAll(mandatory, p.withDefaults(asked, s, mandatory))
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
		if slots, _ := p.fit(queue, &placed.resources); slots == placed.slots {
			placed.queues = append(placed.queues, queue.name)
		}
	}
	return placed, nil
}

// choose returns the first of the choices that allows the most of the job's slots, or
// else the rule that the job breaks in each.
func (p *Policy) choose(choices []*ruleset, d *resources) (best *ruleset, slots slotRange, violations []violation) {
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
	if best != nil {
		return best, slots, nil
	}
	return nil, slots, violations
}
