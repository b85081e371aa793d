package why

import (
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

// judge answers for a job that only the state of the cluster keeps waiting.
func (e *explainer) judge() {
	if e.isUntranslated() {
		e.explainUntranslated()
		return
	}
	if e.now = e.try(qstat.AsItIs); e.now.Fits {
		if !e.isBrief {
			e.explainFitting()
		}
		return
	}
	if e.Reservation != 0 {
		e.reply.say(Unknown, fit.Reservation, "can run only within reservation %d, which does not seem to have room for it",
			e.Reservation)
		e.quote(e.now)
		return
	}
	e.tryIdle()
	e.settleQuotas()
	e.refusals = refusalsIn(slices.Concat(e.now.Lines, e.idle.Lines, e.Messages), e.Instances)
	e.conditions = e.Conditions(e.refusals)
	isHopeless := e.decide()
	if e.isBrief {
		return
	}
	rival := e.RivalReservation(e.outcome.Instances)
	if e.outcome.Failed == nil {
		e.explainByScheduler(isHopeless, rival)
	} else {
		e.explain()
	}
	isWhole := func(r *fit.Resource) bool { return r.IsGPUs() && r.Count.IsWhole() }
	if e.reply.Verdict == Never && e.AsksForShare() && slices.ContainsFunc(e.Resources, isWhole) {
		e.reply.Figures = nil
		e.reply.say(Never, fit.NoMatch, "asks for both whole cards and a share, and a job gets either the one or the other")
	}
	if e.outcome.Failed != nil && e.outcome.Failed.Lasts == fit.UntilFree {
		e.addOutlook()
	}
	if !e.now.Fails {
		e.reply.notef("The scheduler has not confirmed this; it tries a job only for its owner or a manager.")
	}
	if (e.outcome.Failed != nil || e.reply.Cause == fit.Quota) && !e.isSpread() {
		e.suggest()
	}
	isReserved := rival != nil && e.idle.Fails
	if isReserved && e.reply.Verdict != Never {
		e.addDoubtOfReservation(rival)
	}
	if (isReserved || !e.now.Fails) && e.reply.Verdict != Never {
		e.addDoubtOfRule()
	}
}

// decide sets the outcome that agrees with the trials, or else one in which nothing failed.
// isHopeless says that the scheduler finds no room on an idle cluster.
func (e *explainer) decide() (isHopeless bool) {
	rules := e.Rules()
	if !e.now.Fails {
		rules = rules[:1] // nothing shows that the stricter one applies
	}
	// Setup's quota and reservations apply to an idle cluster too.
	isTemporary := func(c fit.Condition) bool { return c.Lasts != fit.ForGood && c.Cause != fit.OutOfService }
	lasting := e.conditions.Without(isTemporary)
	if e.outcome = e.Narrow(rules[0], lasting); e.outcome.IsForGood() && (!e.idle.Fits || e.partial) {
		return true
	}
	loosest := e.outcome
	isUnreserved := e.RivalReservation(loosest.Instances) == nil
	if e.outcome = e.Narrow(rules[len(rules)-1], lasting); e.outcome.IsForGood() {
		if !e.idle.Fits && isUnreserved {
			return true
		}
		rules = rules[:1]
	}
	isHopeless = e.idle.Fails && loosest.Failed == nil && e.outcome.Failed == nil && isUnreserved
	for _, rule := range rules {
		e.outcome = e.Narrow(rule, e.conditions)
		failed := e.outcome.Failed
		if isHopeless || failed == nil || failed.Lasts == fit.ForGood {
			continue
		}
		if failed.Cause == fit.CardsTaken { // "the most that are free" is to hold for hosts that are too small, too
			e.outcome = e.Narrow(rule, e.conditions.Without(func(c fit.Condition) bool {
				return c.Resource == failed.Resource && c.Lasts != fit.UntilFree && !c.OfQuotas
			}))
		}
		return false
	}
	e.outcome.Failed = nil
	return isHopeless
}

// addDoubtOfReservation is for one that keeps the trials from showing whether the job could ever start.
func (e *explainer) addDoubtOfReservation(rival *qstat.Reservation) {
	if !strings.Contains(e.reply.Reason+strings.Join(e.reply.Notes, " "), "reservation") {
		e.reply.notef("It may be waiting for what %s holds until %s.", nameOf(rival), clock(rival.End, e.Now))
	}
}

// addDoubtOfRule is for a job whose allocation rule is not known, and no trial has shown.
func (e *explainer) addDoubtOfRule() {
	if rules := e.Rules(); len(rules) > 1 && e.Narrow(rules[1], e.conditions.Lasting()).IsForGood() {
		e.reply.notef("No one host is large enough for it, so it will start only if %s spreads jobs, "+
			"which this host may not read.",
			e.Environment)
	}
}

// explainByScheduler answers for a job for which the figures show room, and the scheduler finds none.
func (e *explainer) explainByScheduler(isHopeless bool, rival *qstat.Reservation) {
	verdict, trial := NotNow, e.now
	if isHopeless {
		verdict, trial = Never, e.idle
	}
	rules, ours := rulesIn(trial.Lines)
	reserved := slices.IndexFunc(e.outcome.Instances, e.IsReserved)
	switch {
	case rules != nil:
		e.explainHiddenQuota(verdict, rules[0])
	case e.explainFullEnvironment(verdict):
	case isHopeless && e.mayMissMaster():
		e.reply.say(NotNow, fit.HostOrder, "asks for %s, and only some of a host's queues could take its master task", e.asks())
		e.reply.notef("The scheduler takes the others first, so it starts only if their order changes. " +
			"With few enough slots for one host it would not need that.")
	case isHopeless:
		e.reply.say(Never, fit.NoMatch, "would get no room from the scheduler even on an idle cluster")
		e.quote(trial)
	case reserved >= 0 && e.now.Fails:
		e.explainReservation(e.outcome.Instances[reserved].Host, rival)
	case rival != nil && e.idle.Fails:
		e.reply.say(NotNow, fit.Reservation, "seems to need something that %s holds until %s",
			nameOf(rival), clock(rival.End, e.Now))
		e.quote(trial)
	case e.crowdsOutItsMaster() && (!ours || e.outcome.Rule == fit.AnyNumber || !e.mayMissMaster()):
		e.reply.say(NotNow, fit.HostOrder, "asks for %s, and the hosts that could take its master task have too few slots free",
			e.asks())
		e.reply.notef("The scheduler gives those to its other tasks. " +
			"As the hosts' loads change their order, it may start at any time.")
	case ours:
		e.reply.say(NotNow, fit.CardsTaken,
			"asks for %s, and too many of the cards that would do are taken, drained or faulty", e.asks())
	default:
		e.reply.say(Unknown, "", "waits for a reason that cannot be seen from here: there seems to be room for %s", e.asks())
		e.quote(trial)
	}
	if e.reply.Scheduler != nil && e.Environment != "" && e.PE.Rule == "" {
		e.reply.notef("It may be the slots or the allocation rule of %s, which this host may not read.", e.Environment)
	}
}

// crowdsOutItsMaster reports whether the job's other tasks may now take all the room that its master task could have.
func (e *explainer) crowdsOutItsMaster() bool {
	return e.now.Fails && e.FewestSlots > 1 && !e.KeepsRoomForMaster(e.outcome.Rule, e.outcome.Instances)
}

// mayMissMaster reports whether the job may take several hosts, and even on an idle cluster find no room for its
// master task.
func (e *explainer) mayMissMaster() bool {
	rule := e.outcome.Rule
	if rule >= e.FewestSlots {
		return false
	}
	idle := e.Narrow(rule, e.conditions.Lasting())
	return idle.Failed == nil && !e.KeepsRoomForMaster(rule, idle.Instances)
}

// explainReservation is for one that qhost does not show: it has not begun, or the flavour books it apart.
func (e *explainer) explainReservation(host string, coming *qstat.Reservation) {
	if kept := e.keptFor(host); kept != "" {
		e.reply.say(NotNow, fit.Reservation, "would fit on %s, but that is %s", host, kept)
		return
	}
	e.reply.say(NotNow, fit.Reservation, "would fit on %s now, but might still run when %s begins there at %s",
		host, nameOf(coming), clock(coming.Start.Truncate(time.Minute), e.Now))
	e.suggestEndingBy(coming.Start)
}

// explainFullEnvironment reports whether the parallel environment's own slots are the cause.
func (e *explainer) explainFullEnvironment(verdict Verdict) bool {
	used, all := 0, e.PE.Slots
	for _, h := range e.RunningTasks(func(r qstat.Row) bool { return r.Environment == e.Environment }) {
		used += h.Row.Slots
	}
	if all == 0 || e.FewestSlots <= all-used || verdict == Never && e.FewestSlots <= all {
		return false
	}
	e.reply.say(verdict, fit.NoEnvironment, "asks for %s, which has %d in all, %d of them in use", e.slotsPhrase(), all, used)
	return true
}

// explainFitting answers for a job that the scheduler would place if no other were waiting.
func (e *explainer) explainFitting() {
	e.outcome = e.Loosest(nil)
	rivals := e.reservingAt(e.outcome.Instances, func(other job) bool { return inTurn(other.row, e.job.row) < 0 })
	switch failed := e.outcome.Failed; {
	case failed != nil && failed.IsLoadThreshold(): // which a trial ignores
		e.explain()
		e.suggest()
	case e.job.row.MayBeHeld:
		e.reply.say(Unknown, "", "would fit now, but the default options in sge_qstat or ~/.sge_qstat hide whether it is held")
		e.quote(qstat.Trial{})
	case rivals != nil && e.job.row.Priority > 0:
		e.reply.say(NotNow, fit.JobsAhead, "would fit now, but %s %s the same hosts (-R y)",
			jobList(rivals), text.Plural(len(rivals), "is ahead of it and reserves", "are ahead of it and reserve"))
		e.reply.Advice = "A job may go first if its h_rt ends before the reservation begins."
	default:
		e.reply.say(Ready, "", "fits now, and should start at the scheduler's next run unless a job ahead of it takes the room")
	}
}

// reservingAt returns the jobs with -R y that pass, and that could be making a reservation on an instance's host.
func (e *explainer) reservingAt(instances []*fit.Instance, passes func(job) bool) (numbers []int) {
	const enough = 8
	hosts := map[*qstat.Supply]bool{}
	for _, s := range instances {
		hosts[s.Supply] = true
	}
	for _, other := range e.reserving() {
		if len(numbers) < enough && other.Number != e.Number && passes(other) &&
			slices.ContainsFunc(e.instancesFor(other), func(s *fit.Instance) bool { return hosts[s.Supply] }) {
			numbers = append(numbers, other.Number)
		}
	}
	return numbers
}

// instancesFor returns those that a job could use once others have ended.
func (p *inquiry) instancesFor(j job) []*fit.Instance {
	return p.wantedHosts.Get(j.Number, func() []*fit.Instance {
		// Only the values of the jobs in question have been read, so other resources are left out.
		known := j.Without(func(item qstat.Item) bool { return !slices.Contains(p.Requested, item.Name) })
		o := fit.Quick(p.Cluster, known, nil).Loosest(func(c fit.Condition) bool { return c.Lasts == fit.UntilFree })
		if o.Failed != nil {
			return nil
		}
		return o.Instances
	})
}
