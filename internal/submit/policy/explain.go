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
func (p *Policy) explain(nearest violation, asked demand, s situation) string {
	problem, remedy := p.describe(nearest, &asked)
	switch isTier := slices.Contains(p.tiers, nearest.of); {
	case slices.Contains(s.named, nearest.of):
		remedy = cmp.Or(p.otherQueues(asked, s), remedy)
	case isTier && s.tiers == nil:
		remedy = cmp.Or(p.otherTier(asked, s), remedy)
	case isTier && len(s.tiers) > 1:
		problem = "No project takes this job. The nearest: " + problem
	case len(s.queues) > 1:
		problem = "No queue takes this job. The nearest: " + problem
	}
	return problem + ". " + remedy
}

// distance orders violations by how much the job would have to change.
func (v violation) distance() float64 {
	switch v.rule {
	case ruleUsers:
		return math.Inf(1)
	case ruleGPUs:
		if v.of.GPUs == Required {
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

func (p *Policy) otherQueues(asked demand, s situation) string {
	var named []string
	for _, queue := range s.named {
		named = append(named, queue.name)
	}
	s.binding, s.queues = s.binding[len(s.named):], p.queues
	placed, violations := p.place(asked, &s)
	if violations != nil {
		return ""
	}
	list := strings.Join(placed.queues, ",")
	return fmt.Sprintf("%s would take it: add -q %s in place of %s", strings.Join(placed.queues, " or "), list, strings.Join(named, ","))
}

func (p *Policy) otherTier(asked demand, s situation) string {
	s.binding, s.tiers = s.named, p.tiers
	placed, violations := p.place(asked, &s)
	if violations != nil {
		return ""
	}
	return fmt.Sprintf("Project %s would take it: use -P %[1]s", placed.tier.name)
}

func (p *Policy) describe(v violation, d *demand) (problem, remedy string) {
	title := v.of.title
	limits := func(verb, limit, asked string) string {
		if math.IsInf(v.asked, 1) {
			asked = "no limit"
		}
		return fmt.Sprintf("%s %s %s; this job asks for %s", title, verb, limit, asked)
	}
	verb, bound, round := "allows at most", "less", math.Floor
	if strings.HasPrefix(string(v.rule), "min_") {
		verb, bound, round = "needs at least", "more", math.Ceil
	}
	withGPUs := " with " + text.Count(v.gpus, "GPU")
	switch v.rule {
	case ruleUsers:
		return fmt.Sprintf("%s is not open to %s", title, d.user.Name), "gpusensor limits shows what is"
	case ruleGPUs:
		if v.of.GPUs == Forbidden && v.gpus == 0 {
			return limits("allows", "no GPUs", "a kind of GPU"), "Leave out -l " + attribute.Model.Name + " and " + attribute.Memory.Name
		} else if v.gpus == 0 {
			return title + " is only for jobs that use a GPU; this job asks for none", "Add -l " + p.site.Count.Name + "=1 if it needs one"
		}
		return limits("allows", "no GPUs", fmt.Sprint(v.gpus)), "Leave out -l " + p.site.Count.Name
	case ruleModels:
		return limits("has only", strings.Join(v.of.Models, ", "), text.Cut(strings.Join(d.cards.Models, " and "), 80)), "Try -l " + attribute.Model.Name + "=" + v.of.Models[0]
	case ruleGPUMemory:
		return limits("has GPUs of at most", Size(v.limit).String(), Size(v.asked).String()), "Ask for -l " + attribute.Memory.Name + "=" + Size(v.limit).request() + " or less"
	case ruleMaxGPUs:
		return limits(verb, text.Count(int(v.limit), "GPU")+" a job", fmt.Sprint(v.gpus)), "Ask for " + text.Count(int(v.limit), "GPU") + " or fewer in all"
	case ruleMinSlots, ruleMaxSlots, ruleSlotsByGPUs:
		limit := text.Count(int(v.limit), "slot")
		remedy = "Ask for " + limit + " or " + strings.Replace(bound, "less", "fewer", 1) + " with -pe"
		if v.rule == ruleSlotsByGPUs {
			limit += withGPUs
		}
		return limits(verb, limit, fmt.Sprint(v.slots)), remedy
	case ruleMinRuntime, ruleMaxRuntime, ruleMaxRuntimeWithoutGPU:
		limit := Time(v.limit).String() + " of run time"
		if v.rule == ruleMaxRuntimeWithoutGPU {
			limit += " without a GPU"
		}
		return limits(verb, limit, Time(v.asked).String()), fmt.Sprintf("Ask for -l h_rt=%v or %s", Time(v.limit), bound)
	}

	limit, asked, request := Size(v.limit).String()+" of memory a job", Size(v.asked).String(), v.limit
	if asked == Size(v.limit).String() {
		asked = Size(v.asked).request()
	}
	switch forASlot := v.rule == ruleMinMemoryPerSlot || v.rule == ruleMaxMemoryPerSlot; {
	case forASlot:
		if limit = Size(v.limit).String() + " of memory a slot"; p.MemoryPer == site.PerJob {
			request *= float64(v.slots)
		}
	case p.MemoryPer == site.PerSlot && v.slots > 1:
		asked += fmt.Sprintf(" in %d slots", v.slots)
		request = round(request/float64(v.slots)/(1<<20)) * (1 << 20)
	}
	if v.rule == ruleMemoryByGPUs {
		limit += withGPUs
	}
	if v.rule == ruleMaxMemoryPerSlot && p.MemoryPer == site.PerJob {
		bound += ", or for more slots"
	}
	return limits(verb, limit, asked), fmt.Sprintf("Ask for -l %s=%s or %s", p.MemoryComplex, Size(request).request(), bound)
}
