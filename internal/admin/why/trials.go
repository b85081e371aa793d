package why

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
)

// trials are the scheduler's answers for the cluster as it is, and for an idle one.
type trials struct {
	now, idle qstat.Trial
	// partial says that the idle trial left out the load values, which it would have taken for missing.
	partial bool
}

// try asks about the job itself where that leaves it untouched, and else about one like it.
func (e *explainer) try(premise qstat.Premise) qstat.Trial {
	if !slices.ContainsFunc(e.job.rows, func(r qstat.Row) bool { return r.Held() || r.MayBeHeld }) {
		trial, err := e.client.TryJob(e.ctx, premise, e.Number)
		if e.Faults.Warn("ask the scheduler", err); err != nil || trial.Fits || trial.Fails {
			return trial
		}
	}
	return e.tryLike(premise, e.Submission)
}

// tryLike gives no answer unless it can try the same request as the owner.
func (p *inquiry) tryLike(premise qstat.Premise, s qstat.Submission) qstat.Trial {
	if _, canAct := p.credentialsFor(s.Owner); !canAct {
		return qstat.Trial{}
	}
	return p.tryRequest(premise, s)
}

// tryRequest tries it as the owner if it can, and else as the asker.
func (p *inquiry) tryRequest(premise qstat.Premise, s qstat.Submission, more ...string) qstat.Trial {
	if s.HasMoreOptions() || s.Reservation != 0 {
		return qstat.Trial{}
	}
	client := p.client
	client.As, _ = p.credentialsFor(s.Owner)
	trial, err := client.TryOptions(p.ctx, premise, append(s.Options(), more...))
	p.Faults.Warn("ask the scheduler", err)
	if !trial.Fits && !trial.Fails {
		return qstat.Trial{}
	}
	return trial
}

func (e *explainer) tryIdle() {
	rest := e.Without(func(item qstat.Item) bool {
		return !e.Site.HasCount(item.Name) && e.IsLoadValue(&fit.Resource{Item: item})
	})
	if e.partial = len(rest.Items) < len(e.Items); e.partial {
		e.idle = e.tryLike(qstat.Empty, rest)
	} else {
		e.idle = e.try(qstat.Empty)
	}
}

// refusalsIn finds the instances that the scheduler refuses for a project or a forced complex,
// which only qconf shows. Such a line ends with a queue, a host or an instance.
func refusalsIn(lines []string, instances []*fit.Instance) map[string]string {
	byPlace := map[string]string{}
	for _, line := range lines {
		if strings.Contains(line, "'forced'") ||
			strings.Contains(line, " project") && !strings.Contains(line, " in rule ") {
			byPlace[strings.Trim(line[strings.LastIndex(line, " ")+1:], `"`)] = line
		}
	}
	refusals := map[string]string{}
	for _, s := range instances {
		if line := cmp.Or(byPlace[s.Name], byPlace[s.Host], byPlace[s.Queue]); line != "" {
			refusals[s.Name] = line
		}
	}
	return refusals
}

// ruleIn returns the quota rule that a line of the scheduler's blames, or "".
func ruleIn(line string) string {
	_, rest, _ := strings.Cut(line, ` in rule "`)
	rule, _, _ := strings.Cut(rest, `"`)
	return rule
}

// rulesIn returns the site's quotas that the lines blame, and whether they blame setup's too.
func rulesIn(lines []string) (rules []string, ours bool) {
	all := namesOf(lines, ruleIn)
	rules = list.Where(all, func(rule string) bool { return rule != "" && !site.IsSetupsRule(rule) })
	return rules, slices.ContainsFunc(all, site.IsSetupsRule)
}

// quote adds the words of a trial, or else of the scheduler's last run. Those about setup's
// quota are put as what they mean.
func (e *explainer) quote(trial qstat.Trial) {
	if !trial.Fails {
		trial.Lines = e.Messages
	}
	for _, line := range trial.Lines {
		if site.IsSetupsRule(ruleIn(line)) {
			line = "cannot run on a host whose cards are taken, drained or faulty"
		}
		if !slices.Contains(e.reply.Scheduler, line) {
			e.reply.Scheduler = append(e.reply.Scheduler, line)
		}
	}
}
