package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

// standing answers for a job that the scheduler does not even try, and reports whether it is
// one. A trial would find room for all of these.
func (p *inquiry) standing(ctx context.Context, j job, a *Answer) bool {
	defer func() {
		if a.Cause != "" {
			p.addFailures(j, a)
		}
	}()
	within := slices.IndexFunc(p.Reservations, func(r qstat.Reservation) bool { return r.ID == j.Reservation && r.Start.After(p.Now) })
	switch {
	case j.row.InError():
		a.say(NotNow, fit.InError, "is in error")
	case j.row.Held() && p.hasUserHold(ctx, j):
		a.say(NotNow, fit.OnHold, "is on hold")
		a.Advice = fmt.Sprintf("To release it: qrls %d", j.Number)
	case j.Predecessors != nil && (j.row.Held() || j.row.MayBeHeld):
		p.explainDependency(j, a)
	case j.row.Held():
		a.say(NotNow, fit.OnHold, "has been put on hold by an operator or a manager")
		a.Advice = "Only they can release it."
	case j.After.After(p.Now):
		a.say(NotNow, fit.StartTime, "is not to start before %s (-a)", clock(j.After, p.Now))
		a.By = j.After
	case within >= 0:
		a.By = p.Reservations[within].Start
		a.say(NotNow, fit.Reservation, "waits for reservation %d, which begins at %s", j.Reservation, clock(a.By, p.Now))
	default:
		return p.explainJobLimits(j, a)
	}
	return true
}

func (p *inquiry) hasUserHold(ctx context.Context, j job) bool {
	held := p.userHolds.Get(j.Owner, func() []qstat.Row {
		rows, err := p.client.UserHolds(ctx, j.Owner)
		p.Faults.Fail(err)
		return rows
	})
	return slices.ContainsFunc(held, func(r qstat.Row) bool { return r.Number == j.Number })
}

func (p *inquiry) explainDependency(j job, a *Answer) {
	var described []string
	allRun := true
	for _, number := range distinct(j.Predecessors) {
		state, rows := "running", p.byNumber[number]
		switch {
		case slices.ContainsFunc(rows, qstat.Row.InError):
			state = "in error"
		case slices.ContainsFunc(rows, qstat.Row.Held):
			state = "held"
		case slices.ContainsFunc(rows, qstat.Row.Waits):
			state = "waiting"
		}
		if state != "running" && allRun {
			allRun, a.Advice = false, fmt.Sprintf("To see what keeps that: gpusensor why %d", number)
		}
		described = append(described, fmt.Sprintf("%d (%s)", number, state))
	}
	a.say(NotNow, fit.Dependency, "waits for the end of %s %s", plural(len(described), "job", "jobs"), text.Some(described))
	if allRun {
		tasks := p.RunningTasks(func(r qstat.Row) bool { return slices.Contains(j.Predecessors, r.Number) })
		p.addEnd(tasks, len(tasks), a)
	}
}

// explainJobLimits reports whether the array or its owner has as much running as it may.
func (p *inquiry) explainJobLimits(j job, a *Answer) bool {
	ofArray := p.RunningTasks(func(r qstat.Row) bool { return r.Number == j.Number })
	ofUser := p.RunningTasks(func(r qstat.Row) bool { return r.Owner == j.Owner })
	reached := func(tasks []*model.Holder, most int, cause fit.Cause, format string, args ...any) bool {
		if most == 0 || len(tasks) < most {
			return false
		}
		a.say(NotNow, cause, format, append(args, most)...)
		p.addEnd(tasks, len(tasks)-most+1, a)
		return true
	}
	tasks, jobs := text.Count(len(ofArray), "task"), text.Count(len(ofUser), "job")
	if reached(ofArray, j.TasksAtOnce, fit.ArrayLimit, "has %s running, and its -tc allows %d", tasks) {
		a.Advice = fmt.Sprintf("To allow more: qalter -tc N %d", j.Number)
		return true
	}
	isDropped := slices.ContainsFunc(j.Messages, func(m string) bool { return strings.Contains(m, "user limitations") })
	if isDropped && p.Scheduler.JobsPerUser == 0 && len(ofUser) > 0 { // the limit cannot be read here
		a.say(NotNow, fit.UserLimit, "waits because %s has as many jobs running as a user may (%d)", j.Owner, len(ofUser))
		return true
	}
	return reached(ofArray, p.Scheduler.TasksPerArray, fit.ArrayLimit, "has %s running, and the cluster allows an array %d (max_aj_instances)", tasks) ||
		reached(ofUser, p.Scheduler.JobsPerUser, fit.UserLimit, "waits because %s has %s running, and the cluster allows a user %d (maxujobs)", j.Owner, jobs)
}
