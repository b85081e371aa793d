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
func (f *explainer) addSuggestion(request qstat.Submission) {
	s := Suggestion{Options: append([]string{}, request.Options()...)}
	s.onlyDropsQueues = len(request.Queues) < len(f.job.Queues)
	changes := changesOf(f.withUrgency(f.tidy(f.job.Submission)), f.withUrgency(request))
	if f.mayAlter(changes...) {
		s.Qalter = slices.Concat(changes, []string{strconv.Itoa(f.Number)})
	}
	f.reply.Suggestions = append(f.reply.Suggestions, s)
	if s.Qalter == nil {
		f.reply.Resubmit = "To change it, " + f.resubmit() + "."
		if f.Scheduler.Forbids(f.job.Submission, changes...) {
			f.reply.Resubmit = "This cluster does not let qalter change that, so " + f.resubmit() + "."
		}
	}
}

// withUrgency adds what keeps the job's place in the line, since no JSV sees a qalter.
func (f *explainer) withUrgency(request qstat.Submission) qstat.Submission {
	amount, has := qstat.Amount(qstat.Row{Items: f.job.Items}.Requested(attribute.Urgency))
	if has {
		line := placement.StandardLine(f.Scheduler.WaitingWeight)
		amount = min(line.Amount(line.Urgency(amount, f.FewestSlots, 0), request.FewestSlots), attribute.MostUrgency)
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
func (f *explainer) mayAlter(options ...string) bool {
	return !f.job.hasStarted() && f.Scheduler.Allows(f.job.Submission, options...)
}

func (j job) hasStarted() bool {
	return slices.ContainsFunc(j.rows, func(r qstat.Row) bool { return !r.Waits() })
}

// resubmit says how to replace the job, without ending any task that runs.
func (f *explainer) resubmit() string {
	if f.job.hasStarted() {
		return fmt.Sprintf("delete the tasks that wait (qdel %d -t RANGE) and submit those again", f.Number)
	}
	return fmt.Sprintf("delete the job (qdel %d) and submit it again", f.Number)
}

// adviseAltering gives a command that qmaster takes for a qalter with the option, unless it would refuse it.
func (f *explainer) adviseAltering(purpose, option, command string) {
	f.reply.Advice = fmt.Sprintf("To %s: %s %d", purpose, command, f.Number)
	if f.Scheduler.Forbids(f.job.Submission, option) {
		f.reply.Advice = fmt.Sprintf("This cluster's jsv_allowed_mod refuses %s. To %s, %s.", command, purpose, f.resubmit())
	}
}

// adviseReserving is for a job that later ones can keep waiting.
func (f *explainer) adviseReserving() {
	switch s := f.Scheduler; {
	case s.NeverReserves():
		f.reply.Advice = "The scheduler keeps room for no job; an administrator can raise its max_reservation from 0, " +
			"unless a queue has a calendar."
	case f.Reserves:
	case f.Scheduler.Allows(f.job.Submission, "-R"):
		f.reply.Advice = fmt.Sprintf("To have room kept for it: qalter -R y %d", f.Number)
	default:
		f.reply.Advice = "To have room kept for it, " + f.resubmit() + " with -R y."
	}
}
