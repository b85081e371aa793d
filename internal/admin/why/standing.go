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
func (f *explainer) explainStanding() bool {
	isAwaited := func(r qstat.Reservation) bool { return r.ID == f.Reservation && r.Start.After(f.Now) }
	within := slices.IndexFunc(f.Reservations, isAwaited)
	switch {
	case f.job.row.InError():
		f.reply.say(NotNow, fit.InError, "is in error")
	case f.hasUserHold(f.job):
		f.reply.say(NotNow, fit.OnHold, "is on hold")
		f.adviseAltering("release it", "-h", "qrls")
	case f.Predecessors != nil && (f.job.row.Held() || f.job.row.MayBeHeld):
		f.explainDependency()
	case f.job.row.Held():
		f.reply.say(NotNow, fit.OnHold, "has been put on hold by an operator or a manager")
		f.reply.Advice = "Only they can release it."
	case f.After.After(f.Now):
		f.reply.say(NotNow, fit.StartTime, "is not to start before %s (-a)", clock(f.After, f.Now))
		f.reply.By = f.After
	case within >= 0:
		f.reply.By = f.Reservations[within].Start
		f.reply.say(NotNow, fit.Reservation, "waits for reservation %d, which begins at %s",
			f.Reservation, clock(f.reply.By, f.Now))
	default:
		return f.explainJobLimits()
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

func (f *explainer) explainDependency() {
	var described []string
	allRun := true
	for _, number := range text.Distinct(f.Predecessors) {
		state, rows := "running", f.byNumber[number]
		switch {
		case slices.ContainsFunc(rows, qstat.Row.InError):
			state = "in error"
		case slices.ContainsFunc(rows, qstat.Row.Held):
			state = "held"
		case slices.ContainsFunc(rows, qstat.Row.Waits):
			state = "waiting"
		}
		if state != "running" && allRun {
			allRun, f.reply.Advice = false, fmt.Sprintf("To see what keeps that: gpusensor why %d", number)
		}
		described = append(described, fmt.Sprintf("%d (%s)", number, state))
	}
	f.reply.say(NotNow, fit.Dependency, "waits for the end of %s %s",
		text.Plural(len(described), "job", "jobs"), text.Some(described))
	if allRun {
		tasks := f.RunningTasks(func(r qstat.Row) bool { return slices.Contains(f.Predecessors, r.Number) })
		f.addEnd(tasks, len(tasks))
	}
}

// explainJobLimits reports whether the array or its owner has as much running as it may.
func (f *explainer) explainJobLimits() bool {
	ofArray := f.RunningTasks(func(r qstat.Row) bool { return r.Number == f.Number })
	ofUser := f.tasksOf(f.Owner)
	reached := func(tasks []*model.Holder, most int, cause fit.Cause, has, limit string) bool {
		if most == 0 || len(tasks) < most {
			return false
		}
		f.reply.say(NotNow, cause, "%s running, and "+limit, has, most)
		f.addEnd(tasks, len(tasks)-most+1)
		return true
	}
	hasTasks := "has " + text.Count(len(ofArray), "task")
	hasJobs := "waits because " + f.Owner + " has " + text.Count(len(ofUser), "job")
	if reached(ofArray, f.TasksAtOnce, fit.ArrayLimit, hasTasks, "its -tc allows %d") {
		f.adviseAltering("allow more", "-tc", "qalter -tc N")
		return true
	}
	isDropped := slices.ContainsFunc(f.Messages, func(m string) bool { return strings.Contains(m, "user limitations") })
	if isDropped && f.Scheduler.JobsPerUser == 0 && len(ofUser) > 0 { // the limit cannot be read here
		f.reply.say(NotNow, fit.UserLimit, "waits because %s has as many jobs running as a user may (%d)", f.Owner, len(ofUser))
		return true
	}
	const perArray = "the cluster allows an array %d (max_aj_instances)"
	const perUser = "the cluster allows a user %d (maxujobs)"
	return reached(ofArray, f.Scheduler.TasksPerArray, fit.ArrayLimit, hasTasks, perArray) ||
		reached(ofUser, f.Scheduler.JobsPerUser, fit.UserLimit, hasJobs, perUser)
}

func (p *inquiry) tasksOf(user string) []*model.Holder {
	return p.RunningTasks(func(r qstat.Row) bool { return r.Owner == user })
}
