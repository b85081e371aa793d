package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

func (d *doctor) checkQueuesAndJobs(f facts) {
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
	d.problemOn(inError, "see why with qstat -f -explain E, then: qmod -cq NAMES", "in error: %s")
	d.noteOn(closed, "disabled or suspended: %s")
	d.checkQueuesWithoutCards(f)
	d.checkWaitingJobs(f)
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
			d.problem("give it a capacity; or, if each of its slots is a card: gpusensor setup --count slots --queue "+queue, "no job in %s can get a card, since nothing counts them there", queue)
		}
	}
	for _, queue := range f.survey.SlotQueues {
		if hooked[queue.Name] && counted[queue.Name] && !f.site.CountsSlotsOf(queue.Name) && queue.Environment != "" {
			d.note("-pe %s gets a job no card without -l %s; if each slot of %s is one: gpusensor setup --count slots --queue %[3]s", queue.Environment, f.site.Main().Name, queue.Name)
		}
	}
}

// jobList collects job numbers, each once.
type jobList map[int]bool

func (l jobList) names() (names []string) {
	for _, number := range slices.Sorted(maps.Keys(l)) {
		names = append(names, strconv.Itoa(number))
	}
	return names
}

func (d *doctor) checkWaitingJobs(f facts) {
	offers := distinctOffers(f)
	failed, unmatched, fractional := jobList{}, jobList{}, jobList{}
	for _, row := range f.jobs {
		if row.Host != "" || !row.AsksForGPUs(f.site) {
			continue
		}
		slots, exact := f.fewestSlotsOnAHost(row)
		charged := row.Request(f.site).At(f.site, site.Place{Slots: slots, Master: true})
		_, err := f.site.Needs(charged)
		switch {
		case strings.Contains(row.State, "E"):
			failed[row.Number] = true
		case !slices.ContainsFunc(offers, func(o site.Offer) bool { return f.couldServe(o, charged, row, slots) }):
			unmatched[row.Number] = true
		case err != nil && exact:
			fractional[row.Number] = true
		}
	}
	d.problemOn(failed.names(), "do as the job's output says; if it need not be submitted again: qmod -cj NAMES", "GPU jobs in error: %s")
	d.problemOn(unmatched.names(), "compare with gpusensor status --cluster, mind that a per-slot count is multiplied, and match a model as in '*h100*'; then: qdel NAMES",
		"jobs wait for a number, model, size or capability of GPUs that no host has: %s")
	d.problemOn(fractional.names(), "have them submitted again with a whole number; then: qdel NAMES", "jobs wait for a part of a card, and will go into error: %s")
}

// fewestSlotsOnAHost returns the fewest that the job can have on its master host, and whether
// its parallel environment fixes that number.
func (f facts) fewestSlotsOnAHost(job qstat.Row) (fewest int, exact bool) {
	fewest, exact = job.Slots, true
	for _, environment := range f.Environments {
		if job.Environment == "" || !syntax.Match(job.Environment, environment.Get("pe_name")) {
			continue
		}
		rule := environment.Get("allocation_rule")
		if fixed, err := strconv.Atoi(rule); err == nil {
			fewest = min(fewest, fixed)
		} else if rule != "$pe_slots" {
			fewest, exact = 1, false
		}
	}
	return fewest, exact
}

// couldServe reports whether a job would fit an empty host.
func (f facts) couldServe(o site.Offer, charged site.Request, job qstat.Row, slots int) bool {
	request := charged
	request.Amounts = maps.Clone(charged.Amounts)
	for name := range request.Amounts {
		if !o.Total(name).Set && f.GlobalHost.Values.Get(name) != "" { // only the whole cluster's capacity limits it
			delete(request.Amounts, name)
		}
	}
	if !charged.AsksForGPUs() && !job.Request(f.site).AsksForGPUs() {
		request.Set(site.Slots.Name, float64(slots))
	}
	return site.Match(request, o) == nil
}

// distinctOffers leaves one of each kind and set of capacities, so that matching many jobs stays quick.
func distinctOffers(f facts) (distinct site.Offers) {
	seen := map[string]bool{}
	for _, offer := range f.offers {
		if key := fmt.Sprint(offer.Kind(), offer.Capacities); !seen[key] {
			seen[key], distinct = true, append(distinct, offer)
		}
	}
	return distinct
}

// checkJobsWithoutCards finds the jobs that ask for GPUs in a way that gets them none.
func (d *doctor) checkJobsWithoutCards(f facts) {
	enforcing := map[string]bool{}
	for _, instance := range f.Instances {
		if prolog := instance.Hook("prolog", f.Configurations); prolog.Calls("prolog") && !prolog.Observes() {
			enforcing[instance.Name()] = true
		}
	}
	byWay := map[string]jobList{}
	for _, job := range f.jobs {
		way := f.survey.WouldGetNoCard(job, f.site)
		if way == "" || len(enforcing) == 0 || job.Host != "" && !enforcing[job.Queue+"@"+job.Host] {
			continue
		}
		if byWay[way] == nil {
			byWay[way] = jobList{}
		}
		byWay[way][job.Number] = true
	}
	fix := "gpusensor setup --count, if that is how the site counts cards"
	if main := f.site.Main(); main.Name != "" {
		fix = "have them submitted again with -l " + main.Name + "=1; or " + fix
	}
	for _, way := range slices.Sorted(maps.Keys(byWay)) {
		format := "jobs ask for " + strings.ReplaceAll(way, "%", "%%") + " but request no count, and get no card: %s"
		if strings.HasPrefix(way, "-q ") { // they may only want its CPUs
			d.noteOn(byWay[way].names(), format)
		} else {
			d.problemOn(byWay[way].names(), fix, format)
		}
	}
}
