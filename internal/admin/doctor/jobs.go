package doctor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/why"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/site"
)

func (d *doctor) checkQueuesAndJobs(ctx context.Context, f facts) {
	d.section("queues and jobs")
	gpuHosts := f.hostsWhere(site.Offer.HandsOutCards)
	var inError, closed []string
	for _, i := range f.queueStates {
		if state := i.Get("state"); strings.Contains(state, "E") {
			inError = append(inError, i.Name())
		} else if strings.ContainsAny(state, "dDsSC") && slices.Contains(gpuHosts, i.Host) {
			closed = append(closed, i.Name())
		}
	}
	d.problemOn("queue-in-error", inError, "see why with qstat -f -explain E, then: qmod -cq NAMES", "in error: %s")
	d.noteOn("queue-closed", closed, "disabled or suspended: %s")
	d.checkQueuesWithoutCards(f)
	d.checkWaitingJobs(ctx, f)
	d.checkJobsWithoutCards(f)
}

// checkQueuesWithoutCards finds hooked queues that are meant for GPUs, and whose jobs get none.
func (d *doctor) checkQueuesWithoutCards(f facts) {
	meantForGPUs := func(queue string) bool {
		return site.SoundsLikeGPUs(queue) || slices.ContainsFunc(f.survey.SlotQueues, func(q survey.SlotQueue) bool { return q.Name == queue })
	}
	counted, hooked := map[string]bool{}, map[string]bool{}
	for i, o := range f.offers {
		for _, instance := range f.Hosts[i].Instances {
			prolog := instance.Hook("prolog", f.Configurations)
			hooked[instance.Queue] = hooked[instance.Queue] || prolog.Calls("prolog") && o.HandsOutCards()
			counted[instance.Queue] = counted[instance.Queue] || slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool {
				isShut := instance.Values().Get(c.Name) != "" && site.ParseCapacity(instance.Values().Get(c.Name)).Count == 0
				return c.Count > 0 && (c.Queue == instance.Queue || c.Queue == "" && !isShut)
			})
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(hooked)) {
		if hooked[queue] && !counted[queue] && meantForGPUs(queue) {
			d.problem("queue-without-cards", "give it a capacity; or, if each of its slots is a card: gpusensor setup --count slots --queue "+queue, "no job in %s can get a card, since nothing counts them there", queue)
		}
	}
	for _, queue := range f.survey.SlotQueues {
		if hooked[queue.Name] && counted[queue.Name] && !f.site.CountsSlotsOf(queue.Name) && queue.Environment != "" {
			d.note("environment-without-cards", "-pe %s gets a job no card without -l %s; if each slot of %s is one: gpusensor setup --count slots --queue %[3]s", queue.Environment, f.site.Main().Name, queue.Name)
		}
	}
}

// jobNames returns the numbers in order, each once.
func jobNames(numbers []int) (names []string) {
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		names = append(names, strconv.Itoa(number))
	}
	return names
}

func (d *doctor) checkWaitingJobs(ctx context.Context, f facts) {
	var failed []int
	for _, row := range f.jobs {
		if row.Waits() && row.InError() && row.AsksForGPUs(f.site) {
			failed = append(failed, row.Number)
		}
	}
	d.problemOn("jobs-in-error", jobNames(failed), "do as the job's output says; if it need not be submitted again: qmod -cj NAMES", "GPU jobs in error: %s")
	found, err := why.Screen(ctx, d.qstat(), f.site, f.jobs)
	if err != nil {
		d.failed("cluster-unreadable", err, "check that qstat and qhost work")
		return
	}
	d.problemOn("jobs-unmatched", jobNames(found.Unmatched), "gpusensor why JOB compares each with the hosts; then: qdel NAMES",
		"jobs wait for a number, model, size or capability of GPUs that no host has: %s")
	d.problemOn("jobs-fractional", jobNames(found.Fractional), "have them submitted again with a whole number; then: qdel NAMES",
		"jobs wait for a part of a card, and will go into error: %s")
}

// checkJobsWithoutCards finds the jobs that ask for GPUs in a way that gets them none.
func (d *doctor) checkJobsWithoutCards(f facts) {
	enforcing := map[string]bool{}
	for _, instance := range f.Instances {
		if prolog := instance.Hook("prolog", f.Configurations); prolog.Calls("prolog") && !prolog.Observes() {
			enforcing[instance.Name()] = true
		}
	}
	byWay := map[string][]int{}
	for _, job := range f.jobs {
		way := f.survey.WouldGetNoCard(job, f.site)
		if way == "" || len(enforcing) == 0 || job.Host != "" && !enforcing[job.Queue+"@"+job.Host] {
			continue
		}
		byWay[way] = append(byWay[way], job.Number)
	}
	fix := "gpusensor setup --count, if that is how the site counts cards"
	if main := f.site.Main(); main.Name != "" {
		fix = "have them submitted again with -l " + main.Name + "=1; or " + fix
	}
	for _, way := range slices.Sorted(maps.Keys(byWay)) {
		format := "jobs ask for " + strings.ReplaceAll(way, "%", "%%") + " but request no count, and get no card: %s"
		if strings.HasPrefix(way, "-q ") { // they may only want its CPUs
			d.noteOn("jobs-without-count", jobNames(byWay[way]), format)
		} else {
			d.problemOn("jobs-without-count", jobNames(byWay[way]), fix, format)
		}
	}
}
