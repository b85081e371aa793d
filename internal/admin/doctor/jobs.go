package doctor

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

var jobChecks = family{section: "queues and jobs", applies: (*facts).hasCluster, checks: []check{
	{"cluster-unreadable", Problem, func(f *facts) []Finding {
		return failures("check that qstat and qhost work", f.jobsError)
	}},
	{"queue-in-error", Problem, func(f *facts) []Finding {
		names := f.instancesWhere(func(i qstat.QueueInstance) bool { return strings.Contains(i.State, "E") })
		return aboutHosts(names, "see why with qstat -f -explain E, then: qmod -cq "+list(names), "in error: %s")
	}},
	{"queue-closed", Note, func(f *facts) []Finding {
		gpuHosts := f.hostsWhere(site.Offer.HandsOutCards)
		return aboutHosts(f.instancesWhere(func(i qstat.QueueInstance) bool {
			return strings.ContainsAny(i.State, "dDsSC") && slices.Contains(gpuHosts, i.Host)
		}), noRemedy, "disabled or suspended: %s")
	}},
	{"queue-without-cards", Problem, queuesWithoutCards},
	{"environment-without-cards", Note, func(f *facts) []Finding {
		hooked, counted := f.queuesWithCards()
		return each(f.survey.SlotQueues, func(q survey.SlotQueue) []Finding {
			return when(hooked[q.Name] && counted[q.Name] && !f.Site.CountsSlotsOf(q.Name) && q.Environment != "",
				"if each slot of "+q.Name+" is a card: "+f.countSlotsOf(q.Name),
				"-pe %s gets a job no card without -l %s", q.Environment, f.Site.Main().Name)
		})
	}},
	{"jobs-in-error", Problem, func(f *facts) []Finding {
		var failed []int
		for _, job := range f.Jobs {
			if job.Waits() && job.InError() && job.AsksForGPUs(f.Site) {
				failed = append(failed, job.Number)
			}
		}
		return aboutJobs(failed, "do as the job's output says; if it need not be submitted again: qmod -cj ",
			"GPU jobs in error: %s")
	}},
	{"jobs-unmatched", Problem, func(f *facts) []Finding {
		return aboutJobs(f.screening.Unmatched, "gpusensor why JOB compares each with the hosts; then: qdel ",
			"jobs wait for a number, model, size or capability of GPUs that no host has: %s")
	}},
	{"jobs-fractional", Problem, func(f *facts) []Finding {
		return aboutJobs(f.screening.Fractional, "have them submitted again with a whole number; then: qdel ",
			"jobs wait for a part of a card, and will go into error: %s")
	}},
	{"jobs-without-count", Problem, func(f *facts) []Finding {
		remedy := f.setupWith("--count NAME") + ", if that is how the site counts cards"
		if main := f.Site.Main(); main.Name != "" {
			remedy = "have them submitted again with -l " + main.Name + "=1; or " + remedy
		}
		return f.jobsWithoutCount(remedy, func(way string) bool { return !namesQueue(way) })
	}},
	// Such jobs may want only the queue's CPUs.
	{"jobs-name-gpu-queue", Note, func(f *facts) []Finding { return f.jobsWithoutCount(noRemedy, namesQueue) }},
	{"cards-stranded", Note, strandedCards},
}}

// aboutJobs ends the remedy with the jobs' numbers.
func aboutJobs(numbers []int, remedy, format string) []Finding {
	var names []string
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		names = append(names, strconv.Itoa(number))
	}
	return about(names, remedy+list(names), format)
}

func (f *facts) countSlotsOf(queue string) string { return f.setupOfQueue(queue, "--count slots") }

// queuesWithCards says of each queue whether it has the hooks on a GPU host, and whether some capacity is open to it.
func (f *facts) queuesWithCards() (hooked, counted map[string]bool) {
	hooked, counted = map[string]bool{}, map[string]bool{}
	for n, o := range f.offers {
		for _, i := range f.Hosts[n].Instances {
			hooked[i.Queue] = hooked[i.Queue] || f.hooks[i.Name()].installed && o.HandsOutCards()
			counted[i.Queue] = counted[i.Queue] || slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool {
				own := site.ParseCapacity(i.Values().Get(c.Name))
				return c.Count > 0 && (c.Queue == i.Queue || c.Queue == "" && (!own.Set || own.Count > 0))
			})
		}
	}
	return hooked, counted
}

// queuesWithoutCards finds hooked queues that are meant for GPUs, and whose jobs get none.
func queuesWithoutCards(f *facts) []Finding {
	hooked, counted := f.queuesWithCards()
	return each(slices.Sorted(maps.Keys(hooked)), func(queue string) []Finding {
		isIt := func(q survey.SlotQueue) bool { return q.Name == queue }
		isForGPUs := site.SoundsLikeGPUs(queue) || slices.ContainsFunc(f.survey.SlotQueues, isIt)
		return when(isForGPUs && hooked[queue] && !counted[queue],
			"give it a capacity; or, if each of its slots is a card: "+f.countSlotsOf(queue),
			"no job in %s can get a card, since nothing counts them there", queue)
	})
}

func namesQueue(way string) bool { return strings.HasPrefix(way, "-q ") }

// jobsWithoutCount finds the jobs that ask for GPUs in one of the ways that get them none.
func (f *facts) jobsWithoutCount(remedy string, isAbout func(way string) bool) []Finding {
	anyEnforced := f.anywhere(func(h hooks) bool { return h.enforced })
	byWay, seen := groups{}, map[int]bool{}
	for _, job := range f.Jobs {
		if seen[job.Number] || !anyEnforced || !job.Waits() && !f.hooks[job.Queue+"@"+job.Host].enforced {
			continue
		}
		seen[job.Number] = true
		if way := f.survey.WouldGetNoCard(job, f.Site); way != "" && isAbout(way) {
			byWay.add(way, strconv.Itoa(job.Number))
		}
	}
	return byWay.each(func(way string, jobs []string) []Finding {
		return about(jobs, remedy, "jobs ask for %[2]s but request no count, and get no card: %[1]s", way)
	})
}
