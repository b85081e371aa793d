package why

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/submit/placement"
)

// addSuggestion offers a request that would start, and says how the job can be given it.
func (e *explainer) addSuggestion(request qstat.Submission) {
	s := Suggestion{Options: append([]string{}, request.Options()...)}
	s.onlyDropsQueues = len(request.Queues) < len(e.job.Queues)
	changes := changesOf(e.withUrgency(e.tidy(e.job.Submission)), e.withUrgency(request))
	if e.mayAlter(changes...) {
		s.Qalter = slices.Concat(changes, []string{strconv.Itoa(e.Number)})
	}
	e.reply.Suggestions = append(e.reply.Suggestions, s)
	if s.Qalter == nil {
		e.reply.Resubmit = "To change it, " + e.resubmit() + "."
		if e.Scheduler.Forbids(e.job.Submission, changes...) {
			e.reply.Resubmit = "This cluster does not let qalter change that, so " + e.resubmit() + "."
		}
	}
}

// withUrgency adds what keeps the job's place in the line, since no JSV sees a qalter.
func (e *explainer) withUrgency(request qstat.Submission) qstat.Submission {
	amount, has := qstat.Amount(qstat.Row{Items: e.job.Items}.Requested(attribute.Urgency))
	if has {
		line := placement.StandardLine(e.Scheduler.WaitingWeight)
		amount = min(line.Amount(line.Urgency(amount, e.FewestSlots, 0), request.FewestSlots), attribute.MostUrgency)
		item := qstat.Item{Name: attribute.Urgency, Value: strconv.FormatFloat(math.Round(amount*1e6)/1e6, 'f', -1, 64)}
		request.Items = append(slices.Clip(request.Items), item)
	}
	return request
}

// changesOf returns the options of qalter that turn one request into another. Each replaces a whole list.
func changesOf(from, to qstat.Submission) (options []string) {
	if len(to.Queues) < len(from.Queues) {
		options = []string{"-q", "*"}
	}
	if !slices.Equal(from.Items, to.Items) {
		options = append(options, qstat.Submission{Items: to.Items}.Options()...)
	}
	if from.FewestSlots != to.FewestSlots {
		options = append(options, "-pe", to.Environment, strconv.Itoa(to.FewestSlots))
	}
	return options
}

// mayAlter is false for an array of which some tasks run: qalter would change what those are charged.
func (e *explainer) mayAlter(options ...string) bool {
	return !e.job.hasStarted() && e.Scheduler.Allows(e.job.Submission, options...)
}

func (j job) hasStarted() bool {
	return slices.ContainsFunc(j.rows, func(r qstat.Row) bool { return !r.Waits() })
}

// resubmit says how to replace the job, without ending any task that runs.
func (e *explainer) resubmit() string {
	if e.job.hasStarted() {
		return fmt.Sprintf("delete the tasks that wait (qdel %d -t RANGE) and submit those again", e.Number)
	}
	return fmt.Sprintf("delete the job (qdel %d) and submit it again", e.Number)
}

// adviseAltering gives a command that qmaster takes for a qalter with the option, unless it would refuse it.
func (e *explainer) adviseAltering(purpose, option, command string) {
	e.reply.Advice = fmt.Sprintf("To %s: %s %d", purpose, command, e.Number)
	if e.Scheduler.Forbids(e.job.Submission, option) {
		e.reply.Advice = fmt.Sprintf("This cluster's jsv_allowed_mod refuses %s. To %s, %s.", command, purpose, e.resubmit())
	}
}

// adviseReserving is for a job that later ones can keep waiting.
func (e *explainer) adviseReserving() {
	switch s := e.Scheduler; {
	case s.NeverReserves():
		e.reply.Advice = "The scheduler keeps room for no job; an administrator can raise its max_reservation from 0, " +
			"unless a queue has a calendar."
	case e.Reserves:
	case e.Scheduler.Allows(e.job.Submission, "-R"):
		e.reply.Advice = fmt.Sprintf("To have room kept for it: qalter -R y %d", e.Number)
	default:
		e.reply.Advice = "To have room kept for it, " + e.resubmit() + " with -R y."
	}
}
