package why

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/gridengine/fit"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// explainer puts into words how one job fits the cluster.
type explainer struct {
	*inquiry
	*fit.Fit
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
		p.Faults.Warn("ask the scheduler", err)
	}
	if err == nil && !trial.Fits && !trial.Fails {
		return p.tryLike(ctx, premise, j.Submission)
	}
	return trial
}

// tryLike gives no answer unless a job of the asking user's can have the same request.
func (p *inquiry) tryLike(ctx context.Context, premise qstat.Premise, s qstat.Submission, more ...string) qstat.Trial {
	if s.Owner != p.User || s.Special || s.Reservation != 0 {
		return qstat.Trial{}
	}
	trial, err := p.client.TryOptions(ctx, premise, append(s.Options(), more...))
	p.Faults.Warn("ask the scheduler", err)
	if !trial.Fits && !trial.Fails {
		return qstat.Trial{}
	}
	return trial
}

func (f explainer) tryIdle(ctx context.Context, j job, t *trials) {
	without := j.Submission
	without.Items = slices.DeleteFunc(slices.Clone(without.Items), func(d qstat.Item) bool {
		return !f.Site.HasCount(d.Name) && f.IsLoadValue(&fit.Resource{Item: d})
	})
	if t.partial = len(without.Items) < len(j.Items); t.partial {
		t.idle = f.tryLike(ctx, qstat.Empty, without)
	} else {
		t.idle = f.try(ctx, qstat.Empty, j)
	}
}

// judge answers for a job that only the state of the cluster keeps waiting.
func (p *inquiry) judge(ctx context.Context, j job, a *Answer) {
	f := explainer{p, fit.New(p.Cluster, j.Submission, j.row.Items)}
	t := trials{now: p.try(ctx, qstat.AsItIs, j)}
	if t.now.Fits {
		f.explainFitting(ctx, j, a)
		return
	}
	if j.Reservation != 0 {
		a.say(Unknown, fit.Reservation, "can run only within reservation %d, which does not seem to have room for it", j.Reservation)
		a.Scheduler = schedulerLines(j, t.now)
		return
	}
	f.tryIdle(ctx, j, &t)
	f.settleQuotas(t, a)
	refusals := f.refusalsIn(slices.Concat(t.now.Lines, t.idle.Lines, j.Messages))
	stages := f.Stages(refusals)
	o, isHopeless := f.decide(stages, t)
	if o.Failed != nil && o.Failed.Cause == fit.CardsTaken {
		// "The most that are free" is to hold for hosts that are too small, too.
		d := o.Failed.Resource
		o = f.Narrow(o.Rule, slices.DeleteFunc(slices.Clone(stages), func(s fit.Stage) bool { return s.Resource == d && s.Term != fit.UntilFree && !s.OfQuotas }))
	}
	if o.Failed == nil {
		f.explainByScheduler(ctx, j, o, t, isHopeless, a)
	} else {
		f.explain(o, refusals, a)
	}
	if a.Verdict == Never && f.AsksForShare() && slices.ContainsFunc(f.Resources, func(d *fit.Resource) bool { return d.IsGPUs() && d.Count.IsWhole() }) {
		a.Figures = nil
		a.say(Never, fit.NoMatch, "asks for both whole cards and a share, and a job gets either the one or the other")
	}
	if a.Verdict == NotNow && o.Failed != nil {
		f.addOutlook(j, o, stages, a)
	}
	if !t.now.Fails {
		a.notef("The scheduler has not confirmed this; it tries a job only for its owner or a manager.")
	}
	if o.Failed != nil || a.Cause == fit.Quota {
		f.suggest(ctx, j, o, a)
	}
	f.addDoubts(o, stages, t, a)
}

// decide returns the outcome that agrees with the trials, or else one in which nothing failed.
// isHopeless says that the scheduler finds no room on an idle cluster.
func (f explainer) decide(stages []fit.Stage, t trials) (_ fit.Outcome, isHopeless bool) {
	rules := f.Rules()
	if !t.now.Fails {
		rules = rules[:1] // nothing shows that the stricter one applies
	}
	// Setup's quota and reservations apply to an idle cluster too.
	lasting := slices.DeleteFunc(slices.Clone(stages), func(s fit.Stage) bool { return s.Term != fit.ForGood && s.Cause != fit.OutOfService })
	loosest := f.Narrow(rules[0], lasting)
	if loosest.IsForGood() && (!t.idle.Fits || t.partial) {
		return loosest, true
	}
	_, mayBeReserved := f.RivalReservation(loosest.Instances)
	strictest := f.Narrow(rules[len(rules)-1], lasting)
	if strictest.IsForGood() && !t.idle.Fits && !mayBeReserved {
		return strictest, true
	}
	isHopeless = t.idle.Fails && loosest.Failed == nil && strictest.Failed == nil && !mayBeReserved
	if strictest.IsForGood() {
		rules = rules[:1]
	}
	var last fit.Outcome
	for _, rule := range rules {
		if last = f.Narrow(rule, stages); !isHopeless && last.Failed != nil && !last.IsForGood() {
			return last, false
		}
	}
	last.Failed = nil
	return last, isHopeless
}

// addDoubts tells what a reservation keeps the trials from showing.
func (f explainer) addDoubts(o fit.Outcome, stages []fit.Stage, t trials, a *Answer) {
	r, mayBeReserved := f.RivalReservation(o.Instances)
	if !mayBeReserved || !t.idle.Fails || a.Verdict == Never {
		return
	}
	if !strings.Contains(a.Reason+strings.Join(a.Notes, " "), "reservation") {
		a.notef("It may be waiting for what %s holds until %s.", nameOf(r), clock(r.End, f.Now))
	}
	if rules := f.Rules(); len(rules) > 1 && f.Narrow(rules[1], fit.LastingOnly(stages)).IsForGood() {
		a.notef("No one host is large enough for it, so it will start only if %s spreads jobs, which this host may not read.", f.Environment)
	}
}

// refusalsIn finds the instances that the scheduler refuses for a project or a forced complex,
// which only qconf shows. Such a line ends with a queue, a host or an instance.
func (f explainer) refusalsIn(lines []string) map[string]string {
	byPlace := map[string]string{}
	for _, line := range lines {
		if strings.Contains(line, "'forced'") || strings.Contains(line, " project") && !strings.Contains(line, " in rule ") {
			byPlace[strings.Trim(line[strings.LastIndex(line, " ")+1:], `"`)] = line
		}
	}
	refusals := map[string]string{}
	for _, s := range f.Instances {
		for _, place := range []string{s.Queue, s.Supply.Host, s.Name} {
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
func (f explainer) explainByScheduler(ctx context.Context, j job, o fit.Outcome, t trials, isHopeless bool, a *Answer) {
	verdict, trial := NotNow, t.now
	if isHopeless {
		verdict, trial = Never, t.idle
	}
	rules, ours := rulesIn(trial.Lines)
	reserved := slices.IndexFunc(o.Instances, f.IsReserved)
	rival, mayBeReserved := f.RivalReservation(o.Instances)
	switch {
	case rules != nil:
		f.explainHiddenQuota(ctx, verdict, rules[0], a)
	case f.explainFullEnvironment(verdict, a):
	case isHopeless:
		a.say(Never, fit.NoMatch, "would get no room from the scheduler even on an idle cluster")
		a.Scheduler = schedulerLines(j, trial)
	case reserved >= 0 && t.now.Fails:
		f.explainReservation(ctx, j, o.Instances[reserved].Supply.Host, a)
	case mayBeReserved && t.idle.Fails:
		a.say(NotNow, fit.Reservation, "seems to need something that %s holds until %s", nameOf(rival), clock(rival.End, f.Now))
		a.Scheduler = schedulerLines(j, trial)
	case ours:
		a.say(NotNow, fit.CardsTaken, "asks for %s, and too many of the cards that would do are taken, drained or faulty", f.asks())
	default:
		a.say(Unknown, "", "waits for a reason that cannot be seen from here: there seems to be room for %s", f.asks())
		a.Scheduler = schedulerLines(j, trial)
	}
	if a.Scheduler != nil && f.Environment != "" && f.PE.Rule == "" {
		a.notef("It may be the slots or the allocation rule of %s, which this host may not read.", f.Environment)
	}
}

// explainReservation is for one that qhost does not show: it has not begun, or the flavour books it apart.
func (f explainer) explainReservation(ctx context.Context, j job, host string, a *Answer) {
	if r, inForce := f.ReservationOn(host, true); inForce {
		a.say(NotNow, fit.Reservation, "would fit on %s, but that is kept for %s until %s", host, nameOf(r), clock(r.End, f.Now))
		return
	}
	r, _ := f.ReservationOn(host, false)
	a.say(NotNow, fit.Reservation, "would fit on %s now, but might still run when %s begins there at %s", host, nameOf(r), clock(r.Start.Truncate(time.Minute), f.Now))
	f.suggestEndingBy(ctx, j, r.Start, a)
}

// explainHiddenQuota is for a rule that qquota does not show for the user, since none of their jobs counts against it.
func (f explainer) explainHiddenQuota(ctx context.Context, verdict Verdict, rule string, a *Answer) {
	var names []string
	for _, d := range f.Resources {
		names = append(names, d.Name)
	}
	limits, err := f.client.LimitsOf(ctx, rule, names)
	f.Faults.Warn("read the quotas", err)
	if limits == "" {
		a.say(verdict, fit.Quota, "asks for %s, which is more than the quota %s allows", f.asks(), rule)
		a.notef("Grid Engine shows this host a quota's limit only while a job counts against it.")
		return
	}
	a.say(verdict, fit.Quota, "asks for %s, and the quota %s allows %s", f.asks(), rule, limits)
}

// explainFullEnvironment reports whether the parallel environment's own slots are the cause.
func (f explainer) explainFullEnvironment(verdict Verdict, a *Answer) bool {
	used, all := 0, f.PE.Slots
	for _, h := range f.RunningTasks(func(r qstat.Row) bool { return r.Environment == f.Environment }) {
		used += h.Row.Slots
	}
	if all == 0 || f.FewestSlots <= all-used || verdict == Never && f.FewestSlots <= all {
		return false
	}
	a.say(verdict, fit.NoEnvironment, "asks for %s, which has %d in all, %d of them in use", f.slotsPhrase(), all, used)
	return true
}

// explainFitting answers for a job that the scheduler would place if no other were waiting.
func (f explainer) explainFitting(ctx context.Context, j job, a *Answer) {
	o := f.Loosest()
	rivals := f.reservingAt(o.Instances, func(other job) bool { return inTurn(other.row, j.row) < 0 })
	switch {
	case o.Failed != nil && o.Failed.Cause == fit.UnderLoad && o.Failed.Resource == nil: // a trial ignores load thresholds
		f.explain(o, nil, a)
		f.suggest(ctx, j, o, a)
	case j.row.MayBeHeld:
		a.say(Unknown, "", "would fit now, but the default options in sge_qstat or ~/.sge_qstat hide whether it is held")
		a.Scheduler = schedulerLines(j, qstat.Trial{})
	case rivals != nil && j.row.Priority > 0:
		a.say(NotNow, fit.JobsAhead, "would fit now, but %s %s ahead of it and %s the same hosts (-R y)",
			jobList(rivals), plural(len(rivals), "is", "are"), plural(len(rivals), "reserves", "reserve"))
		a.Advice = "A job may go first if its h_rt ends before the reservation begins."
	default:
		a.say(Ready, "", "fits now, and should start at the scheduler's next run unless a job ahead of it takes the room")
	}
}

// reservingAt returns the jobs with -R y that pass, and that could be making a reservation on an instance's host.
func (f explainer) reservingAt(instances []*fit.Instance, passes func(job) bool) (numbers []int) {
	const enough = 8
	hosts := map[*qstat.Supply]bool{}
	for _, s := range instances {
		hosts[s.Supply] = true
	}
	for _, other := range f.reserving() {
		if len(numbers) == enough || other.Number == f.Number || !passes(other) {
			continue
		}
		wanted := f.wantedHosts.Get(other.Number, func() []*fit.Instance {
			// Only the values of the jobs in question have been read, so other resources are left out.
			other.Items = slices.DeleteFunc(slices.Clone(other.Items), func(d qstat.Item) bool { return !slices.Contains(f.Requested, d.Name) })
			rival := fit.Quick(f.Cluster, other.Submission, nil)
			if o := rival.Narrow(rival.Rules()[0], fit.LastingOnly(rival.Stages(nil))); o.Failed == nil {
				return o.Instances
			}
			return nil
		})
		if slices.ContainsFunc(wanted, func(s *fit.Instance) bool { return hosts[s.Supply] }) {
			numbers = append(numbers, other.Number)
		}
	}
	return numbers
}
