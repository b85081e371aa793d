package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpusensor/internal/gridengine/cluster"

	"gpusensor/internal/gridengine/site"
)

// gpuDemand is a job's request for one count.
type gpuDemand struct {
	count *site.Count
	per   site.Per
	amount
}

// chargedPer returns what the policy takes an amount of the count to be for, once
// spreadOverSlots has seen to the job.
func (p *Policy) chargedPer(count *site.Count) site.Per {
	if p.spreads(count) {
		return site.PerSlot
	} else if !count.IsWhole() || count.Per == site.PerHost {
		return cmp.Or(count.Per, site.PerJob)
	}
	return cmp.Or(p.GPUsPer, count.Per, site.PerJob)
}

func (p *Policy) initGPUs(d *demand, job *Job) {
	d.gpus = make([]gpuDemand, len(p.site.Counts))
	for i := range p.site.Counts {
		d.gpus[i] = gpuDemand{&p.site.Counts[i], p.chargedPer(&p.site.Counts[i]), amount{notRequested, notRequested}}
	}
	named := func(queue string) bool { return hasQueue(job.Global.Queues, queue) }
	d.slotsAreCards = slices.ContainsFunc(p.site.SlotQueues, named) || p.site.SlotQueues != nil && site.SoundsLikeGPUs(job.Environment)
}

// read returns the amount of a request. It may be a fraction if the job's slots make it whole.
func (g gpuDemand) read(value string, slots slotRange) (float64, error) {
	n, err := site.Amount(value)
	if g.count.Share {
		if err != nil || n < 0 {
			return 0, fmt.Errorf("a share of a GPU is a size, and this job asks for %.40q. Try -l %s=10G", value, g.count.Name)
		}
		return n, nil
	}
	_, whole := site.Whole(n, site.PerJob)
	if !whole && g.per == site.PerSlot && slots.least == slots.most {
		_, whole = site.Whole(n*float64(slots.least), site.PerSlot)
	}
	if err != nil || !whole {
		suggested := min(max(math.Ceil(n), 1), 8)
		return n, fmt.Errorf("a GPU count is a whole number, and this job asks for %.40q. Try -l %s=%.0f", value, g.count.Name, suggested)
	}
	return n, nil
}

// findSlotsOnHost finds the fewest slots that the job can have on a host, where a count is charged for each host.
func (d *demand) findSlotsOnHost(job *Job) {
	perHost := func(g gpuDemand) bool { return g.per == site.PerHost && g.master > 0 }
	if job.Rules == nil || d.slots.most <= 1 || !slices.ContainsFunc(d.gpus, perHost) {
		return
	}
	rules := job.Rules()
	switch rule, agreed := rules.of(job.Environment); {
	case rules == nil && job.AtClient: // this host may not read them, and qmaster's JSV can
	case agreed && rule == cluster.OnOneHost:
	case agreed && rule.FixedSlots() > 0:
		d.slotsOnHost = rule.FixedSlots()
	default:
		d.slotsOnHost = 1
	}
}

// gpusAt returns what the limits count as the job's GPUs: its cards, MIG instances and share.
func (p *Policy) gpusAt(d *demand, slots int) int {
	cards, parts := d.unitsAt(slots)
	return int(min(cards+parts, math.MaxInt32))
}

// unitsAt returns how many whole cards and parts of cards the job gets with that many slots, by
// the rule of site.Needs.
func (d *demand) unitsAt(slots int) (cards, parts float64) {
	var general, ofModels float64
	if d.slotsAreCards {
		general = float64(slots)
	}
	for _, g := range d.gpus {
		total := math.Round(g.total(g.per, slots))
		switch {
		case g.count.Share:
			total = min(math.Floor(g.master), 1)
		case g.count.Boolean:
			total = min(total, 1)
		case g.per == site.PerHost && d.slotsOnHost > 0:
			total *= math.Ceil(float64(slots) / float64(d.slotsOnHost))
		}
		switch {
		case !g.count.IsWhole():
			parts += total
		case g.count.Model == "":
			general = max(general, total)
		default:
			ofModels += total
		}
	}
	return max(general, ofModels), parts
}

// share returns the size of the job's share of a card, or 0.
func (d *demand) share() float64 {
	for _, g := range d.gpus {
		if g.count.Share {
			return g.master
		}
	}
	return 0
}

// optionAskingForGPUs returns the option of qsub with which this job asks for them.
func (p *Policy) optionAskingForGPUs(d *demand) string {
	if i := slices.IndexFunc(d.gpus, func(g gpuDemand) bool { return g.master > 0 }); i >= 0 {
		return "-l " + d.gpus[i].count.Name
	}
	return p.optionForGPUs()
}

func (d *demand) gpusGrowWithSlots() bool {
	return d.slotsAreCards || d.slotsOnHost > 0 || slices.ContainsFunc(d.gpus, func(g gpuDemand) bool { return g.per == site.PerSlot })
}

// optionForGPUs returns the option of qsub with which a job asks for any.
func (p *Policy) optionForGPUs() string {
	if main := p.site.Main(); main.Name != "" || p.site.SlotQueues == nil {
		return "-l " + main.Name
	}
	return "-q " + p.site.SlotQueues[0]
}

func (p *Policy) optionForOneGPU() string {
	if p.site.Main().Name == "" {
		return p.optionForGPUs()
	}
	return p.optionForGPUs() + "=1"
}
