package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// explain says what is allowed, what was asked and what would work.
func (p *Policy) explain(nearest violation, asked resources, s applicable) string {
	problem, fix := p.describe(nearest, &asked)
	switch isTier := slices.Contains(p.tiers, nearest.ruleset); {
	case slices.Contains(s.named, nearest.ruleset):
		fix = cmp.Or(p.otherQueues(asked, s), fix)
	case isTier && s.tiers == nil:
		fix = cmp.Or(p.otherTier(asked, s), fix)
	case isTier && len(s.tiers) > 1:
		problem = "No tier takes this job. The nearest: " + problem
	case len(s.queues) > 1 && nearest.ruleset != p.interactive:
		problem = "No queue takes this job. The nearest: " + problem
	}
	if nearest.ruleset == p.interactive {
		fix += ", or submit it with qsub"
	}
	return problem + ". " + fix
}

// distance orders violations by how much the job would have to change.
func (v violation) distance() float64 {
	switch v.rule {
	case ruleUsers:
		return math.Inf(1)
	case ruleGPUs:
		if v.ruleset.GPUs == Required {
			return math.MaxFloat64 / 4
		}
		return math.MaxFloat64
	case ruleModels:
		return math.MaxFloat64 / 2
	}
	if math.IsInf(v.asked, 1) {
		return math.MaxFloat32 / v.limit
	}
	return max(v.asked/v.limit, v.limit/v.asked)
}

// otherQueues suggests queues that would accept the job, or returns "".
func (p *Policy) otherQueues(asked resources, s applicable) string {
	var named []string
	for _, queue := range s.named {
		named = append(named, queue.name)
	}
	s.mandatory, s.queues = s.mandatory[len(s.named):], p.queues
	if s.job.Queues != nil {
		s.configured = s.job.Queues()
	}
	placed, violations := p.place(asked, &s)
	if violations != nil {
		return ""
	}
	list := strings.Join(placed.queues, ",")
	return fmt.Sprintf("%s would take it: add -q %s in place of %s",
		strings.Join(placed.queues, " or "), list, strings.Join(named, ","))
}

// otherTier suggests a project that would accept the job, or returns "".
func (p *Policy) otherTier(asked resources, s applicable) string {
	s.mandatory, s.tiers = s.mandatory[:len(s.mandatory)-1], p.tiers // the tier that the job names is the last
	placed, violations := p.place(asked, &s)
	if violations != nil || placed.tier.project == "" {
		return ""
	}
	return fmt.Sprintf("Project %s would take it: use -P %[1]s", placed.tier.name)
}

// versus words a violation as "a.q allows at most 4 slots; this job asks for 8".
func (v violation) versus(verb, limit, asked string) string {
	if math.IsInf(v.asked, 1) {
		asked = "no limit"
	}
	return fmt.Sprintf("%s %s %s; this job asks for %s", v.ruleset.title, verb, limit, asked)
}

func (v violation) isMinimum() bool { return strings.HasPrefix(string(v.rule), "min_") }

// wording returns the verb for the limit, and which way the request must change.
func (v violation) wording() (verb, direction string) {
	if v.isMinimum() {
		return "needs at least", "more"
	}
	return "allows at most", "less"
}

// describe returns the two sentences of a refusal.
func (p *Policy) describe(v violation, d *resources) (problem, fix string) {
	verb, direction := v.wording()
	switch v.rule {
	case ruleUsers:
		return fmt.Sprintf("%s is not open to %s", v.ruleset.title, d.user.Name), "gpusensor limits shows what is"
	case ruleGPUs:
		return p.describeGPUUse(v, d)
	case ruleModels:
		asked := text.Cut(strings.Join(d.cards.Models, " and "), 80)
		problem = v.versus("has only", strings.Join(v.ruleset.Models, ", "), asked)
		return problem, "Try -l " + attribute.Model.Name + "=" + v.ruleset.Models[0]
	case ruleGPUMemory:
		problem = v.versus("has GPUs of at most", Size(v.limit).String(), Size(v.asked).String())
		name := attribute.Memory.Name
		if v.asked != d.cards.Memory {
			name = site.ShareCount.Name
		}
		return problem, "Ask for -l " + name + "=" + Size(v.limit).request() + " or less"
	case ruleMaxGPUs:
		limit := text.Count(int(v.limit), "GPU")
		return v.versus(verb, limit+" a job", fmt.Sprint(v.gpus)), "Ask for " + limit + " or fewer in all"
	case ruleMinSlots, ruleMaxSlots, ruleSlotsByGPUs:
		limit := text.Count(int(v.limit), "slot")
		fix = "Ask for " + limit + " or " + strings.Replace(direction, "less", "fewer", 1) + " with -pe"
		if v.rule == ruleSlotsByGPUs {
			limit += " with " + text.Count(v.gpus, "GPU")
		}
		return v.versus(verb, limit, fmt.Sprint(v.slots)), fix
	case ruleMinRuntime, ruleMaxRuntime, ruleMaxRuntimeWithoutGPU:
		limit := Time(v.limit).String() + " of run time"
		if v.rule == ruleMaxRuntimeWithoutGPU {
			limit += " without a GPU"
		}
		return v.versus(verb, limit, Time(v.asked).String()),
			fmt.Sprintf("Ask for -l h_rt=%v or %s", Time(v.limit), direction)
	}
	return p.describeMemory(v)
}

func (p *Policy) describeGPUUse(v violation, d *resources) (problem, fix string) {
	switch {
	case v.gpus != 0:
		return v.versus("allows", "no GPUs", fmt.Sprint(v.gpus)), "Leave out " + p.optionAskingForGPUs(d)
	case v.ruleset.GPUs == Forbidden:
		return v.versus("allows", "no GPUs", "a kind of GPU"),
			"Leave out -l " + attribute.Model.Name + " and " + attribute.Memory.Name
	}
	return v.ruleset.title + " is only for jobs that use a GPU; this job asks for none",
		"Add " + p.optionForOneGPU() + " if it needs one"
}

func (p *Policy) describeMemory(v violation) (problem, fix string) {
	const mib = 1 << 20
	verb, direction := v.wording()
	limit := Size(v.limit).String() + " of memory a job"
	asked := Size(v.asked).String()
	if asked == Size(v.limit).String() { // rounding hides the difference
		asked = Size(v.asked).request()
	}
	// suggested is the limit as a value for -l, which counts for each slot or for the job.
	suggested := v.limit
	switch {
	case v.rule == ruleMinMemoryPerSlot || v.rule == ruleMaxMemoryPerSlot:
		limit = Size(v.limit).String() + " of memory a slot"
		if p.MemoryPer == site.PerJob {
			suggested *= float64(v.slots)
		}
	case p.MemoryPer == site.PerSlot && v.slots > 1:
		asked += fmt.Sprintf(" in %d slots", v.slots)
		round := math.Floor
		if v.isMinimum() {
			round = math.Ceil
		}
		suggested = round(suggested/float64(v.slots)/mib) * mib
	}
	if v.rule == ruleMemoryByGPUs {
		limit += " with " + text.Count(v.gpus, "GPU")
	}
	if v.rule == ruleMaxMemoryPerSlot && p.MemoryPer == site.PerJob {
		direction += ", or for more slots"
	}
	return v.versus(verb, limit, asked),
		fmt.Sprintf("Ask for -l %s=%s or %s", p.MemoryComplex, Size(suggested).request(), direction)
}
