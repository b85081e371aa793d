package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
)

// mostDefaultSlots bounds the tries for a job that asks for more cards than any host has.
const mostDefaultSlots = 1024

// judgeWithDefaultSlots gives a job with whole cards and no -pe the default slots, or as many of
// them as the limits allow. It reports false for a job that keeps its one slot.
func (p *Policy) judgeWithDefaultSlots(job *Job) (v Verdict, given bool) {
	// A reservation has its own parallel environment or none, and scopes mean nothing with one slot.
	isPlain := job.Environment == "" && job.MaxSlots == 0 && job.Reservation == "" &&
		job.Master == Scope{} && job.Slave == Scope{}
	if p.Defaults.SlotsPerGPU == 0 || !isPlain {
		return v, false
	}
	asked, err := p.resourcesOf(job)
	cards := asked.cardsAt(1)
	if err != nil || cards == 0 || asked.slotsAreCards {
		return v, false
	}
	if _, applies := p.applicableTo(job, &asked); !applies || !p.canDivide(job, &asked) {
		return v, false
	}
	for slots := int(min(cards*float64(p.Defaults.SlotsPerGPU), mostDefaultSlots)); slots > 1; slots-- {
		parallel, changes := p.inSlots(*job, &asked, slots)
		if v = p.judge(parallel); v.Refusal == "" {
			v.Changes, v.Rules = append(changes, v.Changes...), slices.Insert(v.Rules, 0, "defaults.slots_per_gpu")
			return v, true
		}
	}
	return v, false
}

// canDivide reports whether inSlots can keep all that the job is charged as it is. It cannot
// divide an RSMAP's ids, nor a consumable that it knows nothing of, such as a licence.
func (p *Policy) canDivide(job *Job, asked *resources) bool {
	if job.Definition == nil {
		return false
	}
	for _, g := range asked.gpus {
		if g.isDivided() {
			if count := g.count.As(job.Definition(g.count.Name)); !count.Exists() || count.IsRSMAP() {
				return false
			}
		}
	}
	for item := range strings.SplitSeq(job.Global.Resources, ",") {
		name, _, _ := strings.Cut(item, "=")
		name = p.fullName(name)
		if name == "" || name == "h_rt" || name == p.fullName(p.MemoryComplex) || p.site.HasCount(name) {
			continue
		}
		if row := job.Definition(name); row.Name == "" || site.PerOf(row) == site.PerSlot && row.Relation != "EXCL" {
			return false
		}
	}
	return true
}

// isDivided reports whether more slots would multiply the request.
func (g countRequest) isDivided() bool {
	return g.Per == site.PerSlot && g.Master > 0 && !g.count.Boolean
}

// inSlots returns a job of one slot as one of several, with the same cards and memory in all.
func (p *Policy) inSlots(job Job, asked *resources, slots int) (parallel Job, changes []string) {
	job.Environment, job.MinSlots, job.MaxSlots = p.Defaults.Environment, slots, slots
	changes = []string{fmt.Sprintf("-pe %s %d", job.Environment, slots)}
	replace := func(name, value string) {
		others := slices.DeleteFunc(strings.Split(job.Global.Resources, ","), func(item string) bool {
			itemName, _, _ := strings.Cut(item, "=")
			return item == "" || p.fullName(itemName) == name
		})
		job.Global.Resources = strings.Join(append(others, name+"="+value), ",")
		changes = append(changes, "-l "+name+"="+value)
	}
	for _, g := range asked.gpus {
		if g.isDivided() {
			replace(g.count.Name, ForEachSlot(g.Master, slots))
		}
	}
	if memory := asked.memory.Master; p.MemoryPer == site.PerSlot && memory != notRequested && memory < 1<<62 {
		replace(p.fullName(p.MemoryComplex), Size(max(math.Floor(memory/float64(slots)), 1)).request())
	}
	return job, changes
}
