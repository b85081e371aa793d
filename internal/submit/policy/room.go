package policy

import (
	"fmt"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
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
	const remedy = "lower slots_per_gpu or memory_per_gpu, " +
		"cut them down with the queue's max_slots or max_memory, or give the hosts what they lack"
	cardsOf, idle := make([]int, len(state.Hosts)), make([]*model.Cluster, len(state.Hosts))
	for i, host := range state.Hosts {
		alone := state
		alone.Hosts = []cluster.Host{host}
		idle[i] = model.Idle(alone, p.site, nil)
		idle[i].Qmaster = oneHost{idle[i].Qmaster}
		offer := idle[i].Supplies[0].Offer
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
			if cardsOf[i] < cards {
				continue
			}
			switch lack, mayRun := p.lackOn(idle[i], &v.Job, cards); {
			case lack != "":
				lacks = append(lacks, host.Name+" has "+lack)
			case mayRun:
				fits = true
			}
		}
		if lacks != nil && (cards == 1 || !fits) {
			const format = "with the policy's defaults, a job with -l %s=%d finds no room: %s"
			return []error{hint.Errorf(remedy, format, count.Name, cards, text.Some(lacks))}
		}
	}
	return nil
}

// lackOn says what an idle host has too little of beside its cards, or returns "". mayRun is false
// if none of the job's queues has so many cards there.
func (p *Policy) lackOn(host *model.Cluster, job *Job, cards int) (lack string, mayRun bool) {
	d, _ := p.resourcesOf(job)
	request := qstat.Submission{Environment: job.Environment, FewestSlots: d.slots.most, Queues: job.Global.QueueList()}
	if count := p.site.Main().Name; host.Supplies[0].Total(count).Set { // else setup is yet to give it a capacity
		request.Items = []qstat.Item{{Name: count, Value: fmt.Sprint(cards), Per: site.PerJob}}
	}
	var defaults []qstat.Item
	if d.memory.Master > 0 {
		size := Size(d.memory.Master).request()
		memory := qstat.Item{Name: p.fullName(p.MemoryComplex), Value: size, Type: qstat.Memory, Per: p.MemoryPer}
		if qstat.IsQueueLimit(memory.Name) {
			request.Items = append(request.Items, memory)
		} else { // a host that does not count it will do
			defaults = []qstat.Item{memory}
		}
	}
	f := fit.New(host, request, defaults)
	switch o := f.Loosest(nil); {
	case !o.IsForGood():
		return "", true
	case o.Failed.Cause == fit.NoEnvironment:
		return "no queue with " + job.Environment + " in its pe_list", true
	case o.Failed.Resource == nil, o.Failed.Resource.IsGPUs():
		return "", false
	case o.Failed.Resource.IsSlots():
		return fmt.Sprintf("%.0f of the %d slots", f.Offers(o)[0].Amount, d.slots.most), true
	default:
		best, needs, where := f.Offers(o)[0], d.memoryAt(d.slots.most), ""
		if best.Limit.Each {
			needs, where = d.memory.Master, ", by the limit of "+best.Instance.Queue
		}
		return fmt.Sprintf("%v of the %v of %s%s", Size(best.Amount), Size(needs), p.MemoryComplex, where), true
	}
}

// oneHost is the qmaster of a cluster that has only this host.
type oneHost struct{ model.Qmaster }

func (oneHost) Environment(string) qstat.Environment {
	return qstat.Environment{Rule: cluster.OnOneHost}
}
