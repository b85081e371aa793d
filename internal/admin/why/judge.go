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
func (f *explainer) judge() {
	if f.isUntranslated() {
		f.explainUntranslated()
		return
	}
	if f.now = f.try(qstat.AsItIs); f.now.Fits {
		if !f.isBrief {
			f.explainFitting()
		}
		return
	}
	if f.Reservation != 0 {
		f.reply.say(Unknown, fit.Reservation, "can run only within reservation %d, which does not seem to have room for it",
			f.Reservation)
		f.quote(f.now)
		return
	}
	f.tryIdle()
	f.settleQuotas()
	f.refusals = refusalsIn(slices.Concat(f.now.Lines, f.idle.Lines, f.Messages), f.Instances)
	f.stages = f.Stages(f.refusals)
	isHopeless := f.decide()
	if f.isBrief {
		return
	}
	rival := f.RivalReservation(f.outcome.Instances)
	if f.outcome.Failed == nil {
		f.explainByScheduler(isHopeless, rival)
	} else {
		f.explain()
	}
	isWhole := func(r *fit.Resource) bool { return r.IsGPUs() && r.Count.IsWhole() }
	if f.reply.Verdict == Never && f.AsksForShare() && slices.ContainsFunc(f.Resources, isWhole) {
		f.reply.Figures = nil
		f.reply.say(Never, fit.NoMatch, "asks for both whole cards and a share, and a job gets either the one or the other")
	}
	if f.outcome.Failed != nil && f.outcome.Failed.Term == fit.UntilFree {
		f.addOutlook()
	}
	if !f.now.Fails {
		f.reply.notef("The scheduler has not confirmed this; it tries a job only for its owner or a manager.")
	}
	if (f.outcome.Failed != nil || f.reply.Cause == fit.Quota) && !f.isSpread() {
		f.suggest()
	}
	isReserved := rival != nil && f.idle.Fails
	if isReserved && f.reply.Verdict != Never {
		f.addDoubtOfReservation(rival)
	}
	if (isReserved || !f.now.Fails) && f.reply.Verdict != Never {
		f.addDoubtOfRule()
	}
}

// decide sets the outcome that agrees with the trials, or else one in which nothing failed.
// isHopeless says that the scheduler finds no room on an idle cluster.
func (f *explainer) decide() (isHopeless bool) {
	rules := f.Rules()
	if !f.now.Fails {
		rules = rules[:1] // nothing shows that the stricter one applies
	}
	// Setup's quota and reservations apply to an idle cluster too.
	lasting := f.stages.Without(func(s fit.Stage) bool { return s.Term != fit.ForGood && s.Cause != fit.OutOfService })
	if f.outcome = f.Narrow(rules[0], lasting); f.outcome.IsForGood() && (!f.idle.Fits || f.partial) {
		return true
	}
	loosest := f.outcome
	isUnreserved := f.RivalReservation(loosest.Instances) == nil
	if f.outcome = f.Narrow(rules[len(rules)-1], lasting); f.outcome.IsForGood() {
		if !f.idle.Fits && isUnreserved {
			return true
		}
		rules = rules[:1]
	}
	isHopeless = f.idle.Fails && loosest.Failed == nil && f.outcome.Failed == nil && isUnreserved
	for _, rule := range rules {
		f.outcome = f.Narrow(rule, f.stages)
		failed := f.outcome.Failed
		if isHopeless || failed == nil || failed.Term == fit.ForGood {
			continue
		}
		if failed.Cause == fit.CardsTaken { // "the most that are free" is to hold for hosts that are too small, too
			f.outcome = f.Narrow(rule, f.stages.Without(func(s fit.Stage) bool {
				return s.Resource == failed.Resource && s.Term != fit.UntilFree && !s.OfQuotas
			}))
		}
		return false
	}
	f.outcome.Failed = nil
	return isHopeless
}

// addDoubtOfReservation is for one that keeps the trials from showing whether the job could ever start.
func (f *explainer) addDoubtOfReservation(rival *qstat.Reservation) {
	if !strings.Contains(f.reply.Reason+strings.Join(f.reply.Notes, " "), "reservation") {
		f.reply.notef("It may be waiting for what %s holds until %s.", nameOf(rival), clock(rival.End, f.Now))
	}
}

// addDoubtOfRule is for a job whose allocation rule is not known, and no trial has shown.
func (f *explainer) addDoubtOfRule() {
	if rules := f.Rules(); len(rules) > 1 && f.Narrow(rules[1], f.stages.Lasting()).IsForGood() {
		f.reply.notef("No one host is large enough for it, so it will start only if %s spreads jobs, "+
			"which this host may not read.",
			f.Environment)
	}
}

// explainByScheduler answers for a job for which the figures show room, and the scheduler finds none.
func (f *explainer) explainByScheduler(isHopeless bool, rival *qstat.Reservation) {
	verdict, trial := NotNow, f.now
	if isHopeless {
		verdict, trial = Never, f.idle
	}
	rules, ours := rulesIn(trial.Lines)
	reserved := slices.IndexFunc(f.outcome.Instances, f.IsReserved)
	switch {
	case rules != nil:
		f.explainHiddenQuota(verdict, rules[0])
	case f.explainFullEnvironment(verdict):
	case isHopeless && f.mayMissMaster():
		f.reply.say(NotNow, fit.HostOrder, "asks for %s, and only some of a host's queues could take its master task", f.asks())
		f.reply.notef("The scheduler takes the others first, so it starts only if their order changes. " +
			"On one host it would not need that.")
	case isHopeless:
		f.reply.say(Never, fit.NoMatch, "would get no room from the scheduler even on an idle cluster")
		f.quote(trial)
	case reserved >= 0 && f.now.Fails:
		f.explainReservation(f.outcome.Instances[reserved].Host, rival)
	case rival != nil && f.idle.Fails:
		f.reply.say(NotNow, fit.Reservation, "seems to need something that %s holds until %s",
			nameOf(rival), clock(rival.End, f.Now))
		f.quote(trial)
	case f.now.Fails && f.FewestSlots > 1 && !f.KeepsRoomForMaster(f.outcome.Rule, f.outcome.Instances) &&
		(!ours || !f.mayMissMaster()):
		f.reply.say(NotNow, fit.HostOrder, "asks for %s, and the hosts that could take its master task have too few slots free",
			f.asks())
		f.reply.notef("The scheduler gives those to its other tasks. " +
			"As the hosts' loads change their order, it may start at any time.")
	case ours:
		f.reply.say(NotNow, fit.CardsTaken,
			"asks for %s, and too many of the cards that would do are taken, drained or faulty", f.asks())
	default:
		f.reply.say(Unknown, "", "waits for a reason that cannot be seen from here: there seems to be room for %s", f.asks())
		f.quote(trial)
	}
	if f.reply.Scheduler != nil && f.Environment != "" && f.PE.Rule == "" {
		f.reply.notef("It may be the slots or the allocation rule of %s, which this host may not read.", f.Environment)
	}
}

// mayMissMaster reports whether the job takes a fixed number of slots on several hosts, and even on an idle
// cluster may find no room for its master task.
func (f *explainer) mayMissMaster() bool {
	rule := f.outcome.Rule
	if rule == fit.AnyNumber || rule >= f.FewestSlots {
		return false
	}
	idle := f.Narrow(rule, f.stages.Lasting())
	return idle.Failed == nil && !f.KeepsRoomForMaster(rule, idle.Instances)
}

// explainReservation is for one that qhost does not show: it has not begun, or the flavour books it apart.
func (f *explainer) explainReservation(host string, coming *qstat.Reservation) {
	if kept := f.keptFor(host); kept != "" {
		f.reply.say(NotNow, fit.Reservation, "would fit on %s, but that is %s", host, kept)
		return
	}
	f.reply.say(NotNow, fit.Reservation, "would fit on %s now, but might still run when %s begins there at %s",
		host, nameOf(coming), clock(coming.Start.Truncate(time.Minute), f.Now))
	f.suggestEndingBy(coming.Start)
}

// explainFullEnvironment reports whether the parallel environment's own slots are the cause.
func (f *explainer) explainFullEnvironment(verdict Verdict) bool {
	used, all := 0, f.PE.Slots
	for _, h := range f.RunningTasks(func(r qstat.Row) bool { return r.Environment == f.Environment }) {
		used += h.Row.Slots
	}
	if all == 0 || f.FewestSlots <= all-used || verdict == Never && f.FewestSlots <= all {
		return false
	}
	f.reply.say(verdict, fit.NoEnvironment, "asks for %s, which has %d in all, %d of them in use", f.slotsPhrase(), all, used)
	return true
}

// explainFitting answers for a job that the scheduler would place if no other were waiting.
func (f *explainer) explainFitting() {
	f.outcome = f.Loosest(nil)
	rivals := f.reservingAt(f.outcome.Instances, func(other job) bool { return inTurn(other.row, f.job.row) < 0 })
	switch failed := f.outcome.Failed; {
	case failed != nil && failed.IsLoadThreshold(): // which a trial ignores
		f.explain()
		f.suggest()
	case f.job.row.MayBeHeld:
		f.reply.say(Unknown, "", "would fit now, but the default options in sge_qstat or ~/.sge_qstat hide whether it is held")
		f.quote(qstat.Trial{})
	case rivals != nil && f.job.row.Priority > 0:
		f.reply.say(NotNow, fit.JobsAhead, "would fit now, but %s %s the same hosts (-R y)",
			jobList(rivals), text.Plural(len(rivals), "is ahead of it and reserves", "are ahead of it and reserve"))
		f.reply.Advice = "A job may go first if its h_rt ends before the reservation begins."
	default:
		f.reply.say(Ready, "", "fits now, and should start at the scheduler's next run unless a job ahead of it takes the room")
	}
}

// reservingAt returns the jobs with -R y that pass, and that could be making a reservation on an instance's host.
func (f *explainer) reservingAt(instances []*fit.Instance, passes func(job) bool) (numbers []int) {
	const enough = 8
	hosts := map[*qstat.Supply]bool{}
	for _, s := range instances {
		hosts[s.Supply] = true
	}
	for _, other := range f.reserving() {
		if len(numbers) < enough && other.Number != f.Number && passes(other) &&
			slices.ContainsFunc(f.instancesFor(other), func(s *fit.Instance) bool { return hosts[s.Supply] }) {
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
		o := fit.Quick(p.Cluster, known, nil).Loosest(func(s fit.Stage) bool { return s.Term == fit.UntilFree })
		if o.Failed != nil {
			return nil
		}
		return o.Instances
	})
}
