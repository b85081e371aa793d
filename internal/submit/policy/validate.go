package policy

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/sys/yamlfile"
)

// plainName matches a name that is safe in the JSV protocol and in Grid Engine's lists.
var plainName = regexp.MustCompile(`^[\w][\w.+-]*$`)

// validate refuses rules that contradict each other.
func (p *Policy) validate(file *yamlfile.File) error {
	at := func(problem string, path ...string) error {
		return file.Errorf(append([]string{"policy"}, path...), "policy.%s: %s", strings.Join(path, "."), problem)
	}
	if !plainName.MatchString(p.MemoryComplex) || p.site.HasCount(p.MemoryComplex) {
		return at("expected the name of a memory complex, such as h_rss", "memory_complex")
	} else if domain := p.Defaults.MailDomain; domain != "" && !plainName.MatchString(domain) {
		return at("expected a domain without @, such as example.org", "defaults", "mail_domain")
	} else if rerun := p.Defaults.Rerun; rerun != nil && *rerun {
		return at("a JSV is not told of a job's -r n, and would overrule it; set rerun in the queues instead",
			"defaults", "rerun")
	}
	for _, queue := range p.queues {
		if !plainName.MatchString(queue.name) {
			return at("expected the name of a cluster queue, without wildcards or @host", "queues", queue.name)
		} else if key, problem := queue.contradiction(); problem != "" {
			return at(problem, "queues", queue.name, key)
		}
	}
	for i, tier := range p.Tiers {
		index := strconv.Itoa(i)
		isSame := func(earlier Tier) bool { return earlier.label() == tier.label() }
		if !plainName.MatchString(tier.label()) || tier.Name != "" && tier.Project != "" {
			return at("each tier needs the name of a project, or else a name of its own", "tiers", index, "project")
		} else if slices.ContainsFunc(p.Tiers[:i], isSame) {
			return at(tier.label()+" is a tier already", "tiers", index, "project")
		} else if key, problem := tier.contradiction(); problem != "" {
			return at(problem, "tiers", index, key)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.Reservations)) {
		if n, _ := strconv.Atoi(id); strconv.Itoa(n) != id && id != other {
			return at("expected a reservation's number, or "+other, "reservations", id)
		} else if key, problem := p.Reservations[id].contradiction(); problem != "" {
			return at(problem, "reservations", id, key)
		}
	}
	exempt := slices.Sorted(slices.Values(p.Maintenance.Exempt))
	for _, user := range p.BlockedUsers {
		if _, isExempt := slices.BinarySearch(exempt, user); isExempt {
			return at(user+" is both exempt and blocked", "maintenance", "exempt")
		}
	}
	if key, problem := p.unusableDefault(); problem != "" {
		return at(problem, "defaults", key)
	}
	if key, problem := p.Interactive.contradiction(); problem != "" {
		return at(problem, "interactive", key)
	} else if key, problem := p.unusableInteractiveDefault(); problem != "" {
		return at(problem, "interactive", "defaults", key)
	}
	if path, problem := p.unusableQuota(); problem != "" {
		return at(problem, append([]string{"gpus_at_once"}, path...)...)
	}
	for _, unusable := range []func() ([]string, string){
		p.Weights.unusable, p.FairShare.unusable, p.unusableBudget, p.Idle.unusable,
	} {
		if path, problem := unusable(); problem != "" {
			return at(problem, path...)
		}
	}
	return nil
}

func (p *Policy) unusableDefault() (key, problem string) {
	noneAllows := func(rules []*ruleset, allows func(*ruleset) bool) bool {
		return len(rules) > 0 && !slices.ContainsFunc(rules, allows)
	}
	allowsRuntime := func(r *ruleset) bool { return r.MaxRuntime == 0 || p.Defaults.Runtime <= r.MaxRuntime }
	allowsMemoryOfGPU := func(r *ruleset) bool { return r.MaxMemory == 0 || p.Defaults.MemoryPerGPU <= r.MaxMemory }
	switch {
	case p.Defaults.SlotsPerGPU != 0 && p.Defaults.Environment == "":
		return "slots_per_gpu", "slots need a parallel environment; name one beside it, as in parallel_environment: smp"
	case p.Defaults.SlotsPerGPU == 0 && p.Defaults.Environment != "":
		return "parallel_environment", "it is only for slots_per_gpu; add that, or leave this out"
	case p.Defaults.Environment != "" && !plainName.MatchString(p.Defaults.Environment):
		return "parallel_environment", "expected the name of one, without wildcards or slots, such as smp"
	case p.Defaults.SlotsPerGPU > mostDefaultSlots:
		return "slots_per_gpu", fmt.Sprintf("expected at most %d", mostDefaultSlots)
	case noneAllows(p.queues, func(r *ruleset) bool { return r.MaxSlots == 0 || p.Defaults.SlotsPerGPU <= r.MaxSlots }):
		return "slots_per_gpu", "it is more than any queue allows"
	case noneAllows(p.queues, allowsMemoryOfGPU):
		return "memory_per_gpu", "it is more than any queue allows"
	case noneAllows(p.queues, allowsRuntime):
		return "runtime", "it is longer than any queue allows"
	case noneAllows(p.tiers, allowsRuntime):
		return "runtime", "it is longer than any tier allows"
	case noneAllows(p.queues, func(r *ruleset) bool { return r.MaxMemory == 0 || p.Defaults.Memory <= r.MaxMemory }):
		return "memory", "it is more than any queue allows"
	}
	return "", ""
}

func (p *Policy) unusableInteractiveDefault() (key, problem string) {
	own := p.Interactive
	for _, check := range [][2]string{
		{"runtime", exceeds(own.Defaults.Runtime, "max_runtime", own.MaxRuntime)},
		{"memory", exceeds(own.Defaults.Memory, "max_memory", own.MaxMemory)},
		{"memory_per_gpu", exceeds(own.Defaults.MemoryPerGPU, "max_memory", own.MaxMemory)},
		{"slots_per_gpu", exceeds(own.Defaults.SlotsPerGPU, "max_slots", own.MaxSlots)},
	} {
		if check[1] != "" {
			return check[0], check[1]
		}
	}
	if own.Defaults.SlotsPerGPU != 0 && p.Defaults.Environment == "" {
		return "slots_per_gpu",
			"slots need a parallel environment; give policy.defaults slots_per_gpu and parallel_environment"
	}
	return p.forInteractive().unusableDefault()
}

// exceeds describes how a limit is above one that should be greater, or returns "".
func exceeds[L limit](lesser L, greaterKey string, greater L) string {
	if greater != 0 && lesser > greater {
		return fmt.Sprintf("%v is more than %s, %v", lesser, greaterKey, greater)
	}
	return ""
}

// contradiction returns a key whose rule cannot hold beside the others.
func (l Limits) contradiction() (key, problem string) {
	gpuRules := Limits{MaxGPUs: l.MaxGPUs, Models: l.Models, GPUMemory: l.GPUMemory, ByGPUs: l.ByGPUs}
	if l.GPUs == Forbidden && !reflect.ValueOf(gpuRules).IsZero() {
		return "gpus", "GPUs are forbidden, so max_gpus, models, gpu_memory and by_gpus cannot apply"
	} else if l.GPUs == Required && l.MaxRuntimeWithoutGPU != 0 {
		return "max_runtime_without_gpu", "GPUs are required, so there are no jobs without"
	}
	checks := [][2]string{
		{"min_memory", exceeds(l.MinMemory, "max_memory", l.MaxMemory)},
		{"min_memory", exceeds(l.MinMemory, "max_slots times max_memory_per_slot", Size(l.MaxSlots)*l.MaxMemoryPerSlot)},
		{"min_memory_per_slot", exceeds(l.MinMemoryPerSlot, "max_memory_per_slot", l.MaxMemoryPerSlot)},
		{
			"min_memory_per_slot",
			exceeds(l.MinMemoryPerSlot, "max_memory over min_slots", l.MaxMemory/Size(max(l.MinSlots, 1))),
		},
		{"min_slots", exceeds(l.MinSlots, "max_slots", l.MaxSlots)},
		{"min_runtime", exceeds(l.MinRuntime, "max_runtime", l.MaxRuntime)},
		{"min_runtime", exceeds(l.MinRuntime, "max_runtime_without_gpu", l.MaxRuntimeWithoutGPU)},
		{"max_runtime_without_gpu", exceeds(l.MaxRuntimeWithoutGPU, "max_runtime", l.MaxRuntime)},
	}
	for _, gpus := range slices.Sorted(maps.Keys(l.ByGPUs)) {
		if gpus < 0 || gpus > maxByGPUsRow {
			return "by_gpus", fmt.Sprintf("%d is not a number of GPUs from 0 to %d", gpus, maxByGPUsRow)
		}
		allowance := l.ByGPUs[gpus]
		checks = append(checks, [2]string{"by_gpus", cmp.Or(
			exceeds(Count(gpus), "max_gpus", l.MaxGPUs),
			exceeds(allowance.MaxSlots, "max_slots", l.MaxSlots), exceeds(allowance.MaxMemory, "max_memory", l.MaxMemory),
			exceeds(l.MinSlots, "the most for that many GPUs", allowance.MaxSlots),
			exceeds(l.MinMemory, "the most for that many GPUs", allowance.MaxMemory),
		)})
	}
	for _, check := range checks {
		if check[1] != "" {
			return check[0], check[1]
		}
	}
	return "", ""
}
