package why

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// explainer puts into words how one job fits the cluster.
type explainer struct {
	*inquiry
	*fit
}

// trials are the scheduler's answers for the cluster as it is, and for an idle one.
type trials struct {
	now, idle qstat.Trial
	// partial says that the idle trial left out the load values, which it would have taken for missing.
	partial bool
}

// try asks about the job itself where that leaves it untouched, and else about one like it.
func (p *inquiry) try(ctx context.Context, premise qstat.Premise, j job) (trial qstat.Trial) {
	var err error
	if !slices.ContainsFunc(j.rows, func(r qstat.Row) bool { return r.Held() || r.MayBeHeld }) {
		trial, err = p.client.TryJob(ctx, premise, j.Number)
		p.warn("ask the scheduler", err)
	}
	if err == nil && !trial.Fits && !trial.Fails {
		return p.tryLike(ctx, premise, j.Submission)
	}
	return trial
}

// tryLike gives no answer unless a job of the asking user's can have the same request.
func (p *inquiry) tryLike(ctx context.Context, premise qstat.Premise, s qstat.Submission, more ...string) qstat.Trial {
	if s.Owner != p.user || s.Special || s.Reservation != 0 {
		return qstat.Trial{}
	}
	trial, err := p.client.TryOptions(ctx, premise, append(s.Options(), more...))
	p.warn("ask the scheduler", err)
	if !trial.Fits && !trial.Fails {
		return qstat.Trial{}
	}
	return trial
}

func (f explainer) tryIdle(ctx context.Context, j job, t *trials) {
	without := j.Submission
	without.Demands = slices.DeleteFunc(slices.Clone(without.Demands), func(d qstat.Demand) bool {
		return !f.site.HasCount(d.Name) && f.isLoadValue(&demand{Demand: d})
	})
	if t.partial = len(without.Demands) < len(j.Demands); t.partial {
		t.idle = f.tryLike(ctx, qstat.Empty, without)
	} else {
		t.idle = f.try(ctx, qstat.Empty, j)
	}
}

// judge answers for a job that only the state of the cluster keeps waiting.
func (p *inquiry) judge(ctx context.Context, j job, a *Answer) {
	f := explainer{p, p.newFit(j.Submission, j.row.Items)}
	t := trials{now: p.try(ctx, qstat.AsItIs, j)}
	if t.now.Fits {
		f.explainFitting(ctx, j, a)
		return
	}
	if j.Reservation != 0 {
		a.say(Unknown, reservation, "can run only within reservation %d, which does not seem to have room for it", j.Reservation)
		a.Scheduler = schedulerLines(j, t.now)
		return
	}
	f.tryIdle(ctx, j, &t)
	f.settleQuotas(t, a)
	refusals := f.refusalsIn(slices.Concat(t.now.Lines, t.idle.Lines, j.Messages))
	stages := f.stages(refusals)
	o, isHopeless := f.decide(stages, t)
	if o.failed != nil && o.failed.cause == cardsTaken {
		// "The most that are free" is to hold for hosts that are too small, too.
		d := o.failed.demand
		o = f.narrow(o.rule, slices.DeleteFunc(slices.Clone(stages), func(s stage) bool { return s.demand == d && s.term != untilFree && !s.ofQuotas }))
	}
	if o.failed == nil {
		f.explainByScheduler(ctx, j, o, t, isHopeless, a)
	} else {
		f.explain(o, refusals, a)
	}
	if a.Verdict == Never && f.asksForShare() && slices.ContainsFunc(f.demands, func(d *demand) bool { return d.isGPUs() && d.count.IsWhole() }) {
		a.Figures = nil
		a.say(Never, noMatch, "asks for both whole cards and a share, and a job gets either the one or the other")
	}
	if a.Verdict == NotNow && o.failed != nil {
		f.addOutlook(j, o, stages, a)
	}
	if !t.now.Fails {
		a.notef("The scheduler has not confirmed this; it tries a job only for its owner or a manager.")
	}
	if o.failed != nil || a.Cause == quota {
		f.suggest(ctx, j, o, a)
	}
	f.addDoubts(o, stages, t, a)
}

// decide returns the outcome that agrees with the trials, or else one in which nothing failed.
// isHopeless says that the scheduler finds no room on an idle cluster.
func (f explainer) decide(stages []stage, t trials) (_ outcome, isHopeless bool) {
	rules := f.rules()
	if !t.now.Fails {
		rules = rules[:1] // nothing shows that the stricter one applies
	}
	// Setup's quota and reservations apply to an idle cluster too.
	lasting := slices.DeleteFunc(slices.Clone(stages), func(s stage) bool { return s.term != forGood && s.cause != outOfService })
	loosest := f.narrow(rules[0], lasting)
	if loosest.isForGood() && (!t.idle.Fits || t.partial) {
		return loosest, true
	}
	_, mayBeReserved := f.rivalReservation(loosest.seats)
	strictest := f.narrow(rules[len(rules)-1], lasting)
	if strictest.isForGood() && !t.idle.Fits && !mayBeReserved {
		return strictest, true
	}
	isHopeless = t.idle.Fails && loosest.failed == nil && strictest.failed == nil && !mayBeReserved
	if strictest.isForGood() {
		rules = rules[:1]
	}
	var last outcome
	for _, rule := range rules {
		if last = f.narrow(rule, stages); !isHopeless && last.failed != nil && !last.isForGood() {
			return last, false
		}
	}
	last.failed = nil
	return last, isHopeless
}

// addDoubts tells what a reservation keeps the trials from showing.
func (f explainer) addDoubts(o outcome, stages []stage, t trials, a *Answer) {
	r, mayBeReserved := f.rivalReservation(o.seats)
	if !mayBeReserved || !t.idle.Fails || a.Verdict == Never {
		return
	}
	if !strings.Contains(a.Reason+strings.Join(a.Notes, " "), "reservation") {
		a.notef("It may be waiting for what %s holds until %s.", nameOf(r), clock(r.End, f.now))
	}
	if rules := f.rules(); len(rules) > 1 && f.narrow(rules[1], lastingOnly(stages)).isForGood() {
		a.notef("No one host is large enough for it, so it will start only if %s spreads jobs, which this host may not read.", f.Environment)
	}
}

// refusalsIn finds the seats that the scheduler refuses for a project or a forced complex,
// which only qconf shows. Such a line ends with a queue, a host or an instance.
func (f explainer) refusalsIn(lines []string) map[string]string {
	byPlace := map[string]string{}
	for _, line := range lines {
		if strings.Contains(line, "'forced'") || strings.Contains(line, " project") && !strings.Contains(line, " in rule ") {
			byPlace[strings.Trim(line[strings.LastIndex(line, " ")+1:], `"`)] = line
		}
	}
	refusals := map[string]string{}
	for _, s := range f.seats {
		for _, place := range []string{s.Queue, s.host.Host, s.Name} {
			if line, found := byPlace[place]; found {
				refusals[s.Name] = line
			}
		}
	}
	return refusals
}

var ruleInLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` in rule "([^"]*)"`) })

// rulesIn returns the site's quotas that the lines blame, and whether they blame setup's too.
func rulesIn(lines []string) (rules []string, ours bool) {
	for _, line := range lines {
		if match := ruleInLine().FindStringSubmatch(line); match != nil && site.IsSetupsRule(match[1]) {
			ours = true
		} else if match != nil {
			rules = append(rules, match[1])
		}
	}
	return distinct(rules), ours
}

// schedulerLines returns the words of a trial, or else of the last run. Those about setup's
// quota are put as what they mean.
func schedulerLines(j job, trial qstat.Trial) (lines []string) {
	source := trial.Lines
	if !trial.Fails {
		source = j.Messages
	}
	for _, line := range source {
		if _, ours := rulesIn([]string{line}); ours {
			line = "cannot run on a host whose cards are taken, drained or faulty"
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// explainByScheduler answers for a job for which the figures show room, and the scheduler finds none.
func (f explainer) explainByScheduler(ctx context.Context, j job, o outcome, t trials, isHopeless bool, a *Answer) {
	verdict, trial := NotNow, t.now
	if isHopeless {
		verdict, trial = Never, t.idle
	}
	rules, ours := rulesIn(trial.Lines)
	reserved := slices.IndexFunc(o.seats, f.isReserved)
	rival, mayBeReserved := f.rivalReservation(o.seats)
	switch {
	case rules != nil:
		f.explainHiddenQuota(ctx, verdict, rules[0], a)
	case f.explainFullEnvironment(verdict, a):
	case isHopeless:
		a.say(Never, noMatch, "would get no room from the scheduler even on an idle cluster")
		a.Scheduler = schedulerLines(j, trial)
	case reserved >= 0 && t.now.Fails:
		f.explainReservation(ctx, j, o.seats[reserved].host.Host, a)
	case mayBeReserved && t.idle.Fails:
		a.say(NotNow, reservation, "seems to need something that %s holds until %s", nameOf(rival), clock(rival.End, f.now))
		a.Scheduler = schedulerLines(j, trial)
	case ours:
		a.say(NotNow, cardsTaken, "asks for %s, and too many of the cards that would do are taken, drained or faulty", f.asks())
	default:
		a.say(Unknown, "", "waits for a reason that cannot be seen from here: there seems to be room for %s", f.asks())
		a.Scheduler = schedulerLines(j, trial)
	}
	if a.Scheduler != nil && f.Environment != "" && f.environment.Rule == "" {
		a.notef("It may be the slots or the allocation rule of %s, which this host may not read.", f.Environment)
	}
}

// explainReservation is for one that qhost does not show: it has not begun, or the flavour books it apart.
func (f explainer) explainReservation(ctx context.Context, j job, host string, a *Answer) {
	if r, inForce := f.reservationOn(host, true); inForce {
		a.say(NotNow, reservation, "would fit on %s, but that is kept for %s until %s", host, nameOf(r), clock(r.End, f.now))
		return
	}
	r, _ := f.reservationOn(host, false)
	a.say(NotNow, reservation, "would fit on %s now, but might still run when %s begins there at %s", host, nameOf(r), clock(r.Start.Truncate(time.Minute), f.now))
	f.suggestEndingBy(ctx, j, r.Start, a)
}

// explainHiddenQuota is for a rule that qquota does not show for the user, since none of their jobs counts against it.
func (f explainer) explainHiddenQuota(ctx context.Context, verdict Verdict, rule string, a *Answer) {
	var names []string
	for _, d := range f.demands {
		names = append(names, d.Name)
	}
	limits, err := f.client.LimitsOf(ctx, rule, names)
	f.warn("read the quotas", err)
	if limits == "" {
		a.say(verdict, quota, "asks for %s, which is more than the quota %s allows", f.asks(), rule)
		a.notef("Grid Engine shows this host a quota's limit only while a job counts against it.")
		return
	}
	a.say(verdict, quota, "asks for %s, and the quota %s allows %s", f.asks(), rule, limits)
}

// explainFullEnvironment reports whether the parallel environment's own slots are the cause.
func (f explainer) explainFullEnvironment(verdict Verdict, a *Answer) bool {
	used, all := 0, f.environment.Slots
	for _, h := range f.runningTasks(func(r qstat.Row) bool { return r.Environment == f.Environment }) {
		used += h.Row.Slots
	}
	if all == 0 || f.FewestSlots <= all-used || verdict == Never && f.FewestSlots <= all {
		return false
	}
	a.say(verdict, environment, "asks for %s, which has %d in all, %d of them in use", f.slotsPhrase(), all, used)
	return true
}

// explainFitting answers for a job that the scheduler would place if no other were waiting.
func (f explainer) explainFitting(ctx context.Context, j job, a *Answer) {
	o := f.loosest()
	rivals := f.reservingAt(o.seats, func(other job) bool { return inTurn(other.row, j.row) < 0 })
	switch {
	case o.failed != nil && o.failed.cause == underLoad && o.failed.demand == nil: // a trial ignores load thresholds
		f.explain(o, nil, a)
		f.suggest(ctx, j, o, a)
	case j.row.MayBeHeld:
		a.say(Unknown, "", "would fit now, but the default options in sge_qstat or ~/.sge_qstat hide whether it is held")
		a.Scheduler = schedulerLines(j, qstat.Trial{})
	case rivals != nil && j.row.Priority > 0:
		a.say(NotNow, jobsAhead, "would fit now, but %s %s ahead of it and %s the same hosts (-R y)",
			jobList(rivals), plural(len(rivals), "is", "are"), plural(len(rivals), "reserves", "reserve"))
		a.Advice = "A job may go first if its h_rt ends before the reservation begins."
	default:
		a.say(Ready, "", "fits now, and should start at the scheduler's next run unless a job ahead of it takes the room")
	}
}

// reservingAt returns the jobs with -R y that pass, and that could be making a reservation on a seat's host.
func (f explainer) reservingAt(seats []*seat, passes func(job) bool) (numbers []int) {
	const enough = 8
	hosts := map[*qstat.Supply]bool{}
	for _, s := range seats {
		hosts[s.host] = true
	}
	for _, other := range f.reserving() {
		if len(numbers) == enough || other.Number == f.Number || !passes(other) {
			continue
		}
		wanted := f.wantedHosts.Get(other.Number, func() []*seat {
			// Only the values of the jobs in question have been read, so other demands are left out.
			other.Demands = slices.DeleteFunc(slices.Clone(other.Demands), func(d qstat.Demand) bool { return !slices.Contains(f.names, d.Name) })
			rival := f.newQuickFit(other.Submission, nil)
			if o := rival.narrow(rival.rules()[0], lastingOnly(rival.stages(nil))); o.failed == nil {
				return o.seats
			}
			return nil
		})
		if slices.ContainsFunc(wanted, func(s *seat) bool { return hosts[s.host] }) {
			numbers = append(numbers, other.Number)
		}
	}
	return numbers
}
