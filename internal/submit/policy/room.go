package policy

import (
	"fmt"
	"math"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// roomMismatches returns where the defaults for each GPU make a job wait for ever that would
// start without them: on all hosts for some number of cards, or on one host for any.
func (p *Policy) roomMismatches(state cluster.State) []error {
	count := p.site.Main()
	if p.Defaults.SlotsPerGPU == 0 && p.Defaults.MemoryPerGPU == 0 || count.Name == "" || count.Boolean {
		return nil
	}
	const remedy = "lower slots_per_gpu or memory_per_gpu, cut them down with the queue's max_slots or max_memory, or give the hosts what they lack"
	cardsOf := make([]int, len(state.Hosts))
	for i, host := range state.Hosts {
		offer := p.site.Offer(host)
		if cardsOf[i] = len(offer.WholeCards()); offer.Total(count.Name).Set {
			cardsOf[i] = offer.Total(count.Name).Count
		}
	}
	for cards := 1; cards <= maxByGPUsRow; cards++ {
		v := p.Decide(Job{
			Global:     Scope{Resources: fmt.Sprint(count.Name, "=", cards)},
			Definition: func(name string) qconf.Complex { c, _ := state.Complexes.Find(name); return c },
		})
		if v.Refusal != "" {
			continue
		}
		var lacks []string
		fits := false
		for i, host := range state.Hosts {
			if cardsOf[i] < cards || !slices.ContainsFunc(host.Instances, v.Job.mayRunIn) {
				continue
			}
			if lack := p.lackOn(host, &v.Job); lack != "" {
				lacks = append(lacks, host.Name+" has "+lack)
			} else {
				fits = true
			}
		}
		if lacks != nil && (cards == 1 || !fits) {
			return []error{hint.Errorf(remedy, "with the policy's defaults, a job with -l %s=%d finds no room: %s", count.Name, cards, text.Some(lacks))}
		}
	}
	return nil
}

func (j Job) mayRunIn(instance cluster.Instance) bool {
	return j.Global.Queues == "" || hasQueue(j.Global.Queues, instance.Queue)
}

// lackOn says what an idle host has too little of for the job, or returns "".
func (p *Policy) lackOn(host cluster.Host, job *Job) string {
	capacity := func(values cluster.Object, name string) float64 {
		if amount, err := site.Amount(values.Get(name)); err == nil && values.Get(name) != "" {
			return amount
		}
		return math.Inf(1)
	}
	d, _ := p.demandOf(job)
	if job.Environment != "" {
		slots := 0.0
		for _, instance := range host.Instances {
			if job.mayRunIn(instance) && slices.Contains(cluster.SplitList(instance.Get("pe_list")), job.Environment) {
				slots += capacity(instance.Object, site.Slots.Name)
			}
		}
		if slots == 0 {
			return "no queue with " + job.Environment + " in its pe_list"
		} else if slots = min(slots, capacity(host.Values, site.Slots.Name)); slots < float64(job.MaxSlots) {
			return fmt.Sprintf("%.0f of the %d slots", slots, job.MaxSlots)
		}
	}
	has, needs := capacity(host.Values, p.fullName(p.MemoryComplex)), d.memory.total(p.MemoryPer, d.slots.most)
	if has < needs {
		return fmt.Sprintf("%v of the %v of %s", Size(has), Size(needs), p.MemoryComplex)
	}
	return ""
}
