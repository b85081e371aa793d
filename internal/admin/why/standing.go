package why

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

// explainStanding answers for a job that the scheduler does not even try, and reports whether it
// is one. A trial would find room for all of these.
func (e *explainer) explainStanding() bool {
	isAwaited := func(r qstat.Reservation) bool { return r.ID == e.Reservation && r.Start.After(e.Now) }
	within := slices.IndexFunc(e.Reservations, isAwaited)
	switch {
	case e.job.row.InError():
		e.reply.say(NotNow, fit.InError, "is in error")
	case e.hasUserHold(e.job):
		e.reply.say(NotNow, fit.OnHold, "is on hold")
		e.adviseAltering("release it", "-h", "qrls")
	case e.Predecessors != nil && (e.job.row.Held() || e.job.row.MayBeHeld):
		e.explainDependency()
	case e.job.row.Held():
		e.reply.say(NotNow, fit.OnHold, "has been put on hold by an operator or a manager")
		e.reply.Advice = "Only they can release it."
	case e.After.After(e.Now):
		e.reply.say(NotNow, fit.StartTime, "is not to start before %s (-a)", clock(e.After, e.Now))
		e.reply.By = e.After
	case within >= 0:
		e.reply.By = e.Reservations[within].Start
		e.reply.say(NotNow, fit.Reservation, "waits for reservation %d, which begins at %s",
			e.Reservation, clock(e.reply.By, e.Now))
	default:
		return e.explainJobLimits()
	}
	return true
}

func (p *inquiry) hasUserHold(j job) bool { return j.row.Held() && p.userHolds()[j.Number] }

func (p *inquiry) readUserHolds() map[int]bool {
	rows, err := p.client.UserHolds(p.ctx)
	p.Faults.Fail(err)
	held := map[int]bool{}
	for _, row := range rows {
		held[row.Number] = true
	}
	return held
}

func (e *explainer) explainDependency() {
	var described []string
	allRun := true
	for _, number := range text.Distinct(e.Predecessors) {
		state, rows := "running", e.byNumber[number]
		switch {
		case slices.ContainsFunc(rows, qstat.Row.InError):
			state = "in error"
		case slices.ContainsFunc(rows, qstat.Row.Held):
			state = "held"
		case slices.ContainsFunc(rows, qstat.Row.Waits):
			state = "waiting"
		}
		if state != "running" && allRun {
			allRun, e.reply.Advice = false, fmt.Sprintf("To see what keeps that: gpusensor why %d", number)
		}
		described = append(described, fmt.Sprintf("%d (%s)", number, state))
	}
	e.reply.say(NotNow, fit.Dependency, "waits for the end of %s %s",
		text.Plural(len(described), "job", "jobs"), text.Some(described))
	if allRun {
		tasks := e.RunningTasks(func(r qstat.Row) bool { return slices.Contains(e.Predecessors, r.Number) })
		e.addEnd(tasks, len(tasks))
	}
}

// explainJobLimits reports whether the array or its owner has as much running as it may.
func (e *explainer) explainJobLimits() bool {
	ofArray := e.RunningTasks(func(r qstat.Row) bool { return r.Number == e.Number })
	ofUser := e.tasksOf(e.Owner)
	reached := func(tasks []*model.Holder, most int, cause fit.Cause, has, limit string) bool {
		if most == 0 || len(tasks) < most {
			return false
		}
		e.reply.say(NotNow, cause, "%s running, and "+limit, has, most)
		e.addEnd(tasks, len(tasks)-most+1)
		return true
	}
	hasTasks := "has " + text.Count(len(ofArray), "task")
	hasJobs := "waits because " + e.Owner + " has " + text.Count(len(ofUser), "job")
	if reached(ofArray, e.TasksAtOnce, fit.ArrayLimit, hasTasks, "its -tc allows %d") {
		e.adviseAltering("allow more", "-tc", "qalter -tc N")
		return true
	}
	isDropped := slices.ContainsFunc(e.Messages, func(m string) bool { return strings.Contains(m, "user limitations") })
	if isDropped && e.Scheduler.JobsPerUser == 0 && len(ofUser) > 0 { // the limit cannot be read here
		e.reply.say(NotNow, fit.UserLimit, "waits because %s has as many jobs running as a user may (%d)", e.Owner, len(ofUser))
		return true
	}
	const perArray = "the cluster allows an array %d (max_aj_instances)"
	const perUser = "the cluster allows a user %d (maxujobs)"
	return reached(ofArray, e.Scheduler.TasksPerArray, fit.ArrayLimit, hasTasks, perArray) ||
		reached(ofUser, e.Scheduler.JobsPerUser, fit.UserLimit, hasJobs, perUser)
}

func (p *inquiry) tasksOf(user string) []*model.Holder {
	return p.RunningTasks(func(r qstat.Row) bool { return r.Owner == user })
}
