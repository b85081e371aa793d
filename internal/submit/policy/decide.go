package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/syntax"
)

// Verdict is what the policy makes of a job.
type Verdict struct {
	// Refusal, unless empty, tells the submitter why.
	Refusal string
	// Temporary says that the same job may be accepted later.
	Temporary bool
	// Job is the job as it is accepted, and Changes are what was added, as options of qsub.
	Job     Job
	Changes []string
	// Rules names the keys of the policy that refused or changed the job.
	Rules []string
}

func (v *Verdict) note(rule, change string) {
	v.Rules, v.Changes = append(v.Rules, rule), append(v.Changes, change)
}

// route gives the queues to those of the job's tasks that have none.
func (v *Verdict) route(queues string) {
	switch job := &v.Job; {
	case job.Scoped && job.Master.Queues != "":
		job.Slave.Queues = queues
		v.note("routing", "-scope slave -q "+queues)
	case job.Scoped && job.Slave.Queues != "":
		job.Master.Queues = queues
		v.note("routing", "-scope master -q "+queues)
	default:
		job.Global.Queues = queues
		v.note("routing", "-q "+queues)
	}
}

func refuse(rule, why string) Verdict { return Verdict{Refusal: why, Rules: []string{rule}} }

// situation is which of the policy's parts concern a job.
type situation struct {
	job *Job
	// binding must all be kept.
	binding []*ruleset
	// named are the policy's queues among those that the job names.
	named []*ruleset
	// queues and tiers, unless nil, are choices of which one must fit.
	queues, tiers []*ruleset
}

// Decide judges a job, whatever the Mode.
func (p *Policy) Decide(job Job) Verdict {
	if verdict, switched := p.switches(job.User); switched {
		return verdict
	}
	asked, err := p.demandOf(&job)
	s, concerned := p.situationOf(&job, &asked)
	if !concerned {
		return Verdict{Job: job}
	} else if err != nil {
		return refuse("request", err.Error())
	}
	placed, violations := p.place(asked, &s)
	if violations != nil {
		nearest := slices.MinFunc(violations, func(a, b violation) int { return cmp.Compare(a.distance(), b.distance()) })
		return refuse(nearest.of.key+"."+string(nearest.rule), p.explain(nearest, asked, s))
	}

	v := Verdict{Job: job, Changes: make([]string, 0, 8), Rules: make([]string, 0, 8)}
	p.writeDefaults(&v, &asked, &placed.demand)
	if placed.slots != asked.slots {
		v.Job.MinSlots, v.Job.MaxSlots = placed.slots.least, placed.slots.most
		v.note("slots", fmt.Sprintf("slots %d-%d", placed.slots.least, placed.slots.most))
	}
	if placed.queues != nil && job.Reservation == "" { // a reservation has its own queues
		v.route(strings.Join(placed.queues, ","))
	}
	if placed.tier != nil {
		v.Job.Project = placed.tier.name
		v.note(placed.tier.key, "-P "+v.Job.Project)
	}
	return v
}

func (p *Policy) switches(user User) (verdict Verdict, switched bool) {
	if slices.Contains(p.BlockedUsers, user.Name) {
		return refuse("blocked_users", user.Name+" may not submit jobs at present. Ask the cluster's administrators"), true
	}
	if !p.Maintenance.holds(user.Name) {
		return Verdict{}, false
	}
	verdict = refuse("maintenance", cmp.Or(p.Maintenance.Message, "The cluster is closed for maintenance. Try again later"))
	verdict.Temporary = true
	return verdict, true
}

// situationOf reports false for a job that is only for queues which the policy does not name.
func (p *Policy) situationOf(job *Job, d *demand) (s situation, concerned bool) {
	s.job = job
	if reservation := p.reservation(job.Reservation); reservation != nil {
		s.binding = []*ruleset{reservation}
		return s, true
	}
	forAll, forSome := cmp.Or(job.Global.Queues, d.queueName), job.Master.Queues+","+job.Slave.Queues
	for _, queue := range p.queues {
		if names(forAll, queue.name) && (d.queueName == "" || names(d.queueName, queue.name)) || names(forSome, queue.name) {
			s.named = append(s.named, queue)
		}
	}
	// Queues for only the master task, or only the others, leave the rest free to go anywhere.
	if forAll == "" && (job.Master.Queues == "" || job.Slave.Queues == "" && d.slots.most > 1) {
		s.queues = p.queues
	} else if s.named == nil {
		return s, false
	}
	s.binding = slices.Clip(s.named)
	if i := slices.IndexFunc(p.tiers, func(tier *ruleset) bool { return tier.name == job.Project }); i >= 0 {
		s.binding = append(s.binding, p.tiers[i])
	} else if job.Project == "" {
		s.tiers = p.tiers
	}
	return s, true
}

// names reports whether a list of -q has the queue, or one of its instances, in any spelling.
func names(list, queue string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if expression, _, _ := strings.Cut(item, "@"); item != "" && syntax.Match(cmp.Or(expression, "*"), queue) {
			return true
		}
	}
	return false
}

// placement is a demand with its defaults, and the choices that it fits.
type placement struct {
	demand
	queues []string
	tier   *ruleset
}

// place returns either a placement or why there is none.
func (p *Policy) place(asked demand, s *situation) (placement, []violation) {
	placed, violations := p.placeWithin(asked, s, s.binding)
	if violations == nil || s.queues == nil {
		return placed, violations
	}
	// The defaults may be what no queue takes: try them as each queue would have them.
	violations = nil
	for _, queue := range s.queues {
		placed, broken := p.placeWithin(asked, s, append(slices.Clip(s.binding), queue))
		if broken == nil {
			return placed, nil
		}
		violations = append(violations, broken...)
	}
	return placement{}, violations
}

func (p *Policy) placeWithin(asked demand, s *situation, binding []*ruleset) (placement, []violation) {
	d, v := p.fitAll(binding, p.withDefaults(asked, s, binding))
	if v.broken() {
		return placement{}, []violation{v}
	}
	placed := placement{demand: d}
	tier, slots, violations := p.choose(s.tiers, &d)
	if violations != nil {
		return placement{}, violations
	}
	placed.tier, placed.slots = tier, slots
	if _, placed.slots, violations = p.choose(s.queues, &placed.demand); violations != nil {
		return placement{}, violations
	}
	for _, queue := range s.queues {
		if slots, _ := p.fit(queue, &placed.demand); slots == placed.slots {
			placed.queues = append(placed.queues, queue.name)
		}
	}
	return placed, nil
}

// choose returns the first of the choices that allows the most of the demand's slots, or
// what each has against it.
func (p *Policy) choose(choices []*ruleset, d *demand) (best *ruleset, slots span, violations []violation) {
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
