package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpusensor/internal/gridengine/cluster"

	"gpusensor/internal/gridengine/site"
)

// countRequest is a job's request for one count.
type countRequest struct {
	count *site.Count
	site.Demand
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

func (p *Policy) initGPUs(d *resources, job *Job) {
	d.gpus = make([]countRequest, len(p.site.Counts))
	for i := range p.site.Counts {
		count := &p.site.Counts[i]
		d.gpus[i] = countRequest{count, nothingOf(p.chargedPer(count))}
		d.gpus[i].Boolean = count.Boolean
	}
	named := func(queue string) bool { return hasQueue(job.Global.Queues, queue) }
	d.slotsAreCards = slices.ContainsFunc(p.site.SlotQueues, named) ||
		p.site.SlotQueues != nil && site.SoundsLikeGPUs(job.Environment)
}

// read returns the amount of a request. It may be a fraction if the job's slots make it whole.
func (g countRequest) read(value string, slots slotRange) (float64, error) {
	n, err := site.Amount(value)
	if g.count.Share {
		if err != nil || n < 0 {
			return 0, fmt.Errorf("a share of a GPU is a size, and this job asks for %.40q. Try -l %s=10G",
				value, g.count.Name)
		}
		return n, nil
	}
	_, whole := site.Whole(n, site.PerJob)
	if !whole && g.Per == site.PerSlot && slots.least == slots.most {
		_, whole = site.Whole(n*float64(slots.least), site.PerSlot)
	}
	if err != nil || !whole {
		suggested := min(max(math.Ceil(n), 1), 8)
		return n, fmt.Errorf("a GPU count is a whole number, and this job asks for %.40q. Try -l %s=%.0f",
			value, g.count.Name, suggested)
	}
	return n, nil
}

// chargeEachExclusiveHost counts the cards that such a job gets beside those of its master host.
func (d *resources) chargeEachExclusiveHost() {
	for i := range d.gpus {
		if g := &d.gpus[i]; g.Per == g.count.Per {
			g.Per = g.count.PerWhen(d.exclusive)
		}
	}
}

// findRule looks the allocation rule up if a count is charged for each host.
func (d *resources) findRule(job *Job) {
	perHost := func(g countRequest) bool { return g.Per == site.PerHost && g.Master > 0 }
	if job.Rules == nil || d.slots.most <= 1 || !slices.ContainsFunc(d.gpus, perHost) {
		return
	}
	rules := job.Rules()
	switch rule, agreed := rules.Of(job.Environment); {
	case rules == nil && job.AtClient: // this host may not read them, and qmaster's JSV can
	case agreed:
		d.rule = rule
	default:
		d.rule = ""
	}
}

// gpusAt returns what the limits count as the job's GPUs: its cards, MIG instances and share.
func (d *resources) gpusAt(slots int) int {
	units := d.unitsAt(slots)
	return int(min(units.Cards()+units.Parts(), math.MaxInt32))
}

// cardsAt is gpusAt for the whole cards.
func (d *resources) cardsAt(slots int) float64 {
	units := d.unitsAt(slots)
	return units.Cards()
}

// unitsAt returns the most that the job can get with that many slots.
func (d *resources) unitsAt(slots int) (units site.Units) {
	if d.slotsAreCards {
		units.Add(&site.Slots, float64(slots))
	}
	for i := range d.gpus {
		switch g := &d.gpus[i]; {
		case g.count.Share:
			units.Add(g.count, min(math.Floor(g.Master), 1))
		case g.Master != 0 || g.Slave != 0:
			_, most := g.Total(slots, d.rule)
			units.Add(g.count, math.Round(most))
		}
	}
	return units
}

// share returns the size of the job's share of a card, or 0.
func (d *resources) share() float64 {
	for _, g := range d.gpus {
		if g.count.Share {
			return g.Master
		}
	}
	return 0
}

// optionAskingForGPUs returns the option of qsub with which this job asks for them.
func (p *Policy) optionAskingForGPUs(d *resources) string {
	if i := slices.IndexFunc(d.gpus, func(g countRequest) bool { return g.Master > 0 }); i >= 0 {
		return "-l " + d.gpus[i].count.Name
	}
	return p.optionForGPUs()
}

func (d *resources) gpusGrowWithSlots() bool {
	perSlot := func(g countRequest) bool { return g.Per == site.PerSlot }
	return d.slotsAreCards || d.rule != cluster.OnOneHost || slices.ContainsFunc(d.gpus, perSlot)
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
