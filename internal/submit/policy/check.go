package policy

import (
	"slices"
	"sort"

	"gpusensor/internal/gridengine/site"
)

// rule is a key of Limits.
type rule string

const (
	ruleUsers                rule = "users"
	ruleGPUs                 rule = "gpus"
	ruleModels               rule = "models"
	ruleGPUMemory            rule = "gpu_memory"
	ruleMaxGPUs              rule = "max_gpus"
	ruleMinSlots             rule = "min_slots"
	ruleMaxSlots             rule = "max_slots"
	ruleMinMemory            rule = "min_memory"
	ruleMaxMemory            rule = "max_memory"
	ruleMinMemoryPerSlot     rule = "min_memory_per_slot"
	ruleMaxMemoryPerSlot     rule = "max_memory_per_slot"
	ruleMinRuntime           rule = "min_runtime"
	ruleMaxRuntime           rule = "max_runtime"
	ruleMaxRuntimeWithoutGPU rule = "max_runtime_without_gpu"
	ruleSlotsByGPUs          rule = "by_gpus.max_slots"
	ruleMemoryByGPUs         rule = "by_gpus.max_memory"
)

// maxByGPUsRow is the most GPUs that by_gpus can have a row for.
const maxByGPUsRow = 64

// violation is a broken rule. It is put into words only if the job is refused for it.
type violation struct {
	ruleset      *ruleset
	rule         rule
	limit, asked float64
	slots, gpus  int
}

func (v violation) broken() bool { return v.rule != "" }

// allowance returns the row for that many GPUs or else the next larger one.
func (l *Limits) allowance(gpus int) Allowance {
	if gpus == 0 || l.ByGPUs == nil {
		return l.ByGPUs[0]
	}
	for row := gpus; row <= maxByGPUsRow; row++ {
		if allowance, ok := l.ByGPUs[row]; ok {
			return allowance
		}
	}
	return Allowance{}
}

func (r *ruleset) limitsMemory() bool {
	return r != nil && (r.MinMemory+r.MaxMemory+r.MinMemoryPerSlot+r.MaxMemoryPerSlot > 0 || r.ByGPUs != nil)
}

// check returns the first rule that the job breaks with that many slots. Those that
// more slots would fix come before those that fewer would.
func (p *Policy) check(r *ruleset, d *resources, slots int) violation {
	v := violation{ruleset: r, slots: slots, gpus: d.gpusAt(slots)}
	breaks := func(rule rule, broken bool, limit, asked float64) {
		if broken && !v.broken() {
			v.rule, v.limit, v.asked = rule, limit, asked
		}
	}
	atLeast := func(rule rule, limit, asked float64) {
		breaks(rule, asked != notRequested && asked < limit, limit, asked)
	}
	atMost := func(rule rule, limit, asked float64) { breaks(rule, limit != 0 && asked > limit, limit, asked) }

	breaks(ruleUsers, !d.user.isAllowedBy(&r.Limits), 0, 0)
	breaks(ruleModels, !r.hasModels(d.cards.Models), 0, 0)
	lacksGPUs := r.GPUs == Required && v.gpus == 0
	wantsForbidden := r.GPUs == Forbidden && (v.gpus > 0 || d.cards.NamesKind())
	breaks(ruleGPUs, lacksGPUs || wantsForbidden, 0, 0)
	if v.broken() {
		return v
	}
	atMost(ruleGPUMemory, float64(r.GPUMemory), d.cards.Memory)
	if r.GPUMemory != 0 {
		atMost(ruleGPUMemory, float64(r.GPUMemory), d.share())
	}
	atLeast(ruleMinRuntime, float64(r.MinRuntime), d.runtime)
	if v.gpus == 0 {
		atMost(ruleMaxRuntimeWithoutGPU, float64(r.MaxRuntimeWithoutGPU), d.runtime)
	}
	atMost(ruleMaxRuntime, float64(r.MaxRuntime), d.runtime)

	memory := d.memoryAt(slots)
	leastPerSlot, mostPerSlot := memory/float64(slots), memory/float64(slots)
	if p.MemoryPer == site.PerSlot && slots > 1 {
		leastPerSlot, mostPerSlot = min(d.memory.Master, d.memory.Slave), max(d.memory.Master, d.memory.Slave)
	}
	if d.memory.Master == notRequested {
		memory, leastPerSlot, mostPerSlot = notRequested, notRequested, notRequested
	}
	allowance := r.allowance(v.gpus)
	atLeast(ruleMinSlots, float64(r.MinSlots), float64(slots))
	atLeast(ruleMinMemory, float64(r.MinMemory), memory)
	if p.MemoryPer == site.PerJob && slots < d.slots.most {
		atMost(ruleMaxMemoryPerSlot, float64(r.MaxMemoryPerSlot), mostPerSlot)
	}
	atMost(ruleMaxGPUs, float64(r.MaxGPUs), float64(v.gpus))
	atMost(ruleSlotsByGPUs, float64(allowance.MaxSlots), float64(slots))
	atMost(ruleMaxSlots, float64(r.MaxSlots), float64(slots))
	atMost(ruleMemoryByGPUs, float64(allowance.MaxMemory), memory)
	atMost(ruleMaxMemory, float64(r.MaxMemory), memory)
	atMost(ruleMaxMemoryPerSlot, float64(r.MaxMemoryPerSlot), mostPerSlot)
	atLeast(ruleMinMemoryPerSlot, float64(r.MinMemoryPerSlot), leastPerSlot)
	return v
}

// hasModels reports whether each expression matches one of the models, if any are listed.
func (l *Limits) hasModels(expressions []string) bool {
	for i := range expressions {
		request := site.Request{Models: expressions[i : i+1]}
		if l.Models != nil && !slices.ContainsFunc(l.Models, request.TakesModel) {
			return false
		}
	}
	return true
}

func (p *Policy) needsMoreSlots(v violation) bool {
	switch v.rule {
	case ruleMinSlots:
		return true
	case ruleMinMemory:
		return p.MemoryPer == site.PerSlot
	case ruleMaxMemoryPerSlot:
		return p.MemoryPer == site.PerJob
	}
	return false
}

// fit returns the part of the job's range of slots that meets the rules, or why none does.
func (p *Policy) fit(r *ruleset, d *resources) (slotRange, violation) {
	least, most := d.slots.least, d.slots.most
	least += sort.Search(most-least, func(i int) bool { return !p.needsMoreSlots(p.check(r, d, least+i)) })
	if v := p.check(r, d, least); v.broken() {
		return slotRange{}, v
	}
	// Within the rows of by_gpus, more slots with their GPUs may fit where fewer did not.
	mostThatFit := least
	for d.gpusGrowWithSlots() && mostThatFit < min(most, maxByGPUsRow+1) {
		if p.check(r, d, mostThatFit+1).broken() {
			return slotRange{least, mostThatFit}, violation{}
		}
		mostThatFit++
	}
	mostThatFit += sort.Search(most-mostThatFit, func(i int) bool { return p.check(r, d, mostThatFit+1+i).broken() })
	return slotRange{least, mostThatFit}, violation{}
}

// fitAll narrows the job's slots to those that meet all the rules.
func (p *Policy) fitAll(rules []*ruleset, d resources) (resources, violation) {
	for _, r := range rules {
		var v violation
		if d.slots, v = p.fit(r, &d); v.broken() {
			return d, v
		}
	}
	return d, violation{}
}
