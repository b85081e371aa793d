package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/syntax"
)

// Verdict is the policy's decision on a job.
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

	// tier is the name of the one that the job is in, if any.
	tier string
	// gpus is the most that it can get, where the policy has quotas.
	gpus int
}

func (v *Verdict) addChange(rule, change string) {
	v.Rules = append(v.Rules, rule)
	v.Changes = append(v.Changes, change)
}

// route gives the queues to those of the job's tasks that have none.
func (v *Verdict) route(queues string) {
	switch job := &v.Job; {
	case job.Scoped && job.Master.Queues != "":
		job.Slave.Queues = queues
		v.addChange("routing", "-scope slave -q "+queues)
	case job.Scoped && job.Slave.Queues != "":
		job.Master.Queues = queues
		v.addChange("routing", "-scope master -q "+queues)
	default:
		job.Global.Queues = queues
		v.addChange("routing", "-q "+queues)
	}
}

// RefusesKindOfCard reports whether the job is refused for the model or the memory of the cards that it asks for.
func (v *Verdict) RefusesKindOfCard() bool {
	return v.Refusal != "" && slices.ContainsFunc(v.Rules, func(name string) bool {
		return strings.HasSuffix(name, "."+string(ruleModels)) || strings.HasSuffix(name, "."+string(ruleGPUMemory))
	})
}

// Refuse returns the verdict that refuses a job by a rule, and tells the submitter why.
func Refuse(rule, why string) Verdict { return Verdict{Refusal: why, Rules: []string{rule}} }

// applicable is the rules that apply to one job.
type applicable struct {
	job *Job
	// mandatory must all be met.
	mandatory []*ruleset
	// named are the policy's queues among those that the job names.
	named []*ruleset
	// queues and tiers, unless nil, are choices of which one must fit.
	queues, tiers []*ruleset
	// tier is the one that the job names, or nil.
	tier *ruleset
	// configured are the cluster's queues, or nil if those are unknown or make no difference.
	configured []Queue
}

// Decide accepts, corrects or refuses a job. It ignores the Mode, which is left to the caller.
// A job over a limit is refused here, for the violation that check finds.
func (p *Policy) Decide(job Job) Verdict {
	if verdict, refused := p.refuseUser(job.User); refused {
		return verdict
	}
	// Only the server JSV sees the project that a user has by default.
	if p.RequireProject && job.Project == "" && !job.AtClient {
		return Refuse("require_project", "Every job needs a project; this one has none. Add -P with that of your group")
	}
	if job.Interactive && p.interactive != nil {
		p = p.forInteractive()
	}
	v, withSlots := p.judgeWithDefaultSlots(&job)
	if !withSlots {
		v = p.judge(job)
	}
	if v.Refusal == "" && p.copies != nil {
		p.widen(&v)
	}
	// No quota holds in a reservation, which has not reserved what they count either.
	if v.Refusal == "" && v.gpus > 0 && job.Reservation == "" {
		p.chargeQuotas(&v)
	}
	return v
}

// judge holds a job to the limits, with the slots that it has.
func (p *Policy) judge(job Job) Verdict {
	v := p.spreadOverSlots(job)
	if v.Refusal != "" {
		return v
	}
	job = v.Job
	asked, err := p.resourcesOf(&job)
	s, applies := p.applicableTo(&job, &asked)
	if !p.AtOnce.isZero() {
		v.gpus = asked.gpusAt(asked.slots.most)
	}
	if !applies {
		return v
	}
	if err != nil {
		return Refuse("request", err.Error())
	}
	if job.Queues != nil && (s.queues != nil || asked.runtime == notRequested && p.GoesByKind()) {
		s.configured = job.Queues()
	}
	placed, violations := p.place(asked, &s)
	if violations != nil {
		nearest := slices.MinFunc(violations, func(a, b violation) int { return cmp.Compare(a.distance(), b.distance()) })
		return Refuse(nearest.ruleset.key+"."+string(nearest.rule), p.explain(nearest, asked, s))
	}

	v.Changes, v.Rules = slices.Grow(v.Changes, 8), slices.Grow(v.Rules, 8)
	p.writeDefaults(&v, &asked, &placed.resources)
	if placed.slots != asked.slots {
		v.Job.MinSlots, v.Job.MaxSlots = placed.slots.least, placed.slots.most
		v.gpus = min(v.gpus, placed.gpusAt(placed.slots.most))
		v.addChange("slots", fmt.Sprintf("slots %d-%d", placed.slots.least, placed.slots.most))
	}
	if placed.queues != nil && job.Reservation == "" {
		v.route(p.withTheirCopies(placed.queues))
	} else if unfit := p.queuesBut(placed.queues); placed.queues != nil && unfit != nil {
		// Its reservation may be in any queue, the policy's or not.
		v.route("!(" + strings.ReplaceAll(p.withTheirCopies(unfit), ",", "|") + ")")
	}
	if tier := cmp.Or(s.tier, placed.tier); tier != nil {
		v.tier = tier.name
	}
	if placed.tier != nil && placed.tier.project != "" && job.Project == "" && !p.RequireProject {
		v.Job.Project = placed.tier.project
		v.addChange(placed.tier.key, "-P "+v.Job.Project)
	}
	return v
}

// GoesByKind reports whether the policy can route a job or give it a run time, and so must know if it is Interactive.
func (p *Policy) GoesByKind() bool {
	return p.Defaults.Runtime != 0 || p.queues != nil || p.tiers != nil || p.interactive != nil
}

// queuesBut returns the names of the policy's other queues.
func (p *Policy) queuesBut(names []string) (others []string) {
	for _, queue := range p.queues {
		if !slices.Contains(names, queue.name) {
			others = append(others, queue.name)
		}
	}
	return others
}

// refuseUser refuses any job of a user who is blocked, or kept out by maintenance.
func (p *Policy) refuseUser(user User) (verdict Verdict, refused bool) {
	if slices.Contains(p.BlockedUsers, user.Name) {
		return Refuse("blocked_users", user.Name+" may not submit jobs at present. Ask the cluster's administrators"), true
	}
	if !p.Maintenance.blocks(user.Name) {
		return Verdict{}, false
	}
	verdict = Refuse("maintenance",
		cmp.Or(p.Maintenance.Message, "The cluster is closed for maintenance. Try again later"))
	verdict.Temporary = true
	return verdict, true
}

// applicableTo reports false for a job that is only for queues which the policy does not name, unless
// the rules for interactive jobs hold for it.
func (p *Policy) applicableTo(job *Job, d *resources) (s applicable, applies bool) {
	s.job = job
	if reservation := p.reservation(job.Reservation); reservation != nil {
		s.mandatory = []*ruleset{reservation}
		return s, true
	}
	forAllTasks := cmp.Or(job.Global.Queues, d.queueName)
	var own []*ruleset
	if job.Interactive && p.interactive != nil {
		own = []*ruleset{p.interactive}
	}
	forSomeTasks := job.Master.Queues + "," + job.Slave.Queues
	for _, queue := range p.queues {
		allowedByQname := d.queueName == "" || queue.isIn(d.queueName)
		if queue.isIn(forAllTasks) && allowedByQname || queue.isIn(forSomeTasks) {
			s.named = append(s.named, queue)
		}
	}
	// Queues for only the master task, or only the others, leave the rest free to go anywhere.
	if forAllTasks == "" && (job.Master.Queues == "" || job.Slave.Queues == "" && d.slots.most > 1) {
		s.queues = p.queues
	} else if s.named == nil {
		s.mandatory = own
		return s, own != nil
	}
	s.mandatory = append(slices.Clip(s.named), own...)
	isNamed := func(tier *ruleset) bool { return tier.project != "" && tier.project == job.Project }
	if i := slices.IndexFunc(p.tiers, isNamed); i >= 0 {
		s.tier, s.mandatory = p.tiers[i], append(s.mandatory, p.tiers[i])
	} else {
		s.tiers = p.tiers
	}
	return s, true
}

// hasQueue reports whether a list of -q has the queue, or one of its instances, in any spelling.
func hasQueue(list, queue string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if syntax.MatchQueue(item, queue) {
			return true
		}
	}
	return false
}
