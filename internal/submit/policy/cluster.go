package policy

import (
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// Mismatches returns an error with a hint for each place where the policy does not fit the cluster.
func (p *Policy) Mismatches(state cluster.State) (found []error) {
	complexes, queues, projects := state.Complexes, state.Queues, state.Projects
	problem := func(fix, format string, args ...any) { found = append(found, hint.Errorf(fix, format, args...)) }
	for _, wanted := range p.queues {
		i := slices.IndexFunc(queues, func(queue cluster.Object) bool { return queue.Get("qname") == wanted.name })
		if i < 0 {
			if p.site.Parents[wanted.name] == "" { // setup adds the copies
				problem("qconf -aq "+wanted.name, "the policy names the queue %s, which does not exist", wanted.name)
			}
			continue
		}
		// Grid Engine neither shows a JSV "-r n" nor lets it set that: its n means "as the queue says".
		standard, overrides := cluster.Overrides(queues[i].Get("rerun"))
		isTrue := func(e cluster.Entry) bool { return e.Value == "TRUE" }
		reruns := standard == "TRUE" || slices.ContainsFunc(overrides, isTrue)
		if p.Defaults.Rerun != nil && reruns {
			problem("qconf -mattr queue rerun FALSE "+wanted.name,
				"the policy's \"rerun: false\" needs rerun FALSE in %s", wanted.name)
		}
	}
	for _, tier := range p.Tiers {
		if tier.Project != "" && !slices.Contains(projects, tier.Project) {
			problem("qconf -aprj", "the policy names the project %s, which does not exist", tier.Project)
		}
	}
	found = append(found, p.AtOnce.UnknownProjects(projects)...)
	for _, name := range p.projectsForTend() {
		if name != other && !slices.Contains(projects, name) {
			problem("qconf -aprj", "the policy names the project %s, which does not exist", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Idle.Queues)) {
		if state.Queue(name) == nil && p.site.Parents[name] == "" {
			problem("qconf -aq "+name, "the policy names the queue %s, which does not exist", name)
		}
	}
	if p.IsOnlyForTend() {
		return found
	}
	if p.RequireProject && projects == nil {
		problem("qconf -aprj", "the policy requires a project, and there is none")
	}
	if p.passesOverAddressSpace(complexes) {
		problem(`write "memory_complex: h_vmem" in the policy, `+
			`or "memory_complex: `+defaultMemoryComplex+`" if that is meant`,
			"the policy's rules for memory go by %s, but Grid Engine counts h_vmem", defaultMemoryComplex)
	}
	type counting struct {
		name, key string
		per       site.Per
	}
	all := []counting{{p.fullName(p.MemoryComplex), "memory_per", p.MemoryPer}}
	for _, count := range p.site.Counts {
		if count.Boolean || !count.IsWhole() {
			continue
		}
		definition, _ := complexes.Find(count.Name)
		if p.GPUsPer == site.PerHost && site.PerOf(definition) == site.PerJob {
			problem("gpusensor setup --policy --force",
				"the policy has \"gpus_per: host\", which needs %s to be charged for each slot or host, and it is for each job",
				count.Name)
		} else {
			all = append(all, counting{count.Name, "gpus_per", p.chargedPer(&count)})
		}
	}
	for _, counted := range all {
		definition, exists := complexes.Find(counted.name)
		if actual := site.PerOf(definition); !exists {
			problem("qconf -mc", "the policy names the complex %s, which does not exist", counted.name)
		} else if (actual == site.PerSlot || actual == site.PerJob) && actual != counted.per {
			problem(fmt.Sprintf("write \"%s: %s\" in the policy", counted.key, actual),
				"the policy counts %s for each %s, but Grid Engine for each %s", counted.name, counted.per, actual)
		}
	}
	for _, shortcut := range slices.Sorted(maps.Keys(p.Shortcuts)) {
		if definition, _ := complexes.Find(p.Shortcuts[shortcut]); definition.Shortcut != shortcut {
			problem("qconf -mc", "the policy names a complex %s with the shortcut %s, which does not exist",
				p.Shortcuts[shortcut], shortcut)
		}
	}
	if ofEnvironment := p.environmentMismatches(state); ofEnvironment != nil {
		return append(found, ofEnvironment...)
	}
	return append(found, p.roomMismatches(state)...)
}

// projectsForTend returns those that the keys for tend name.
func (p *Policy) projectsForTend() []string {
	ofBudgets := list.Where(list.Map(p.Budgets, func(b Budget) string { return b.Project }), plainName.MatchString)
	return text.Distinct(ofBudgets,
		slices.Collect(maps.Keys(p.FairShare.Projects)), slices.Collect(maps.Keys(p.Idle.Projects)))
}

// passesOverAddressSpace reports whether the site books memory by h_vmem, and has rules that only by default do not.
func (p *Policy) passesOverAddressSpace(complexes qconf.ComplexList) bool {
	addressSpace, _ := complexes.Find("h_vmem")
	if p.memoryIsNamed || site.PerOf(addressSpace) == "" {
		return false
	}
	defaults := p.forInteractive().Defaults
	return defaults.Memory+defaults.MemoryPerGPU > 0 ||
		slices.ContainsFunc(slices.Concat(p.queues, p.tiers, []*ruleset{p.interactive}), (*ruleset).limitsMemory)
}

// environmentMismatches returns what would keep a job with default slots from starting, or from getting them.
func (p *Policy) environmentMismatches(state cluster.State) (found []error) {
	name := p.Defaults.Environment
	if name == "" {
		return nil
	}
	problem := func(fix, format string, args ...any) { found = append(found, hint.Errorf(fix, format, args...)) }
	i := slices.IndexFunc(state.Environments, func(environment cluster.Object) bool {
		return environment.Get("pe_name") == name
	})
	if i < 0 {
		problem("qconf -ap "+name, "the policy names the parallel environment %s, which does not exist", name)
		return found
	}
	if rule := cluster.AllocationRuleOf(state.Environments[i]); rule != cluster.OnOneHost {
		problem("name one with the allocation_rule "+string(cluster.OnOneHost),
			"the policy's default slots must be on one host, but %s has the allocation_rule %s", name, rule)
	}
	for _, count := range p.site.WithComplexes(state.Complexes).Counts {
		if count.IsRSMAP() && count.Per == site.PerSlot {
			problem("make it HOST with qconf -mc, or leave slots_per_gpu out",
				"%s is an RSMAP that is charged for each slot, so its jobs cannot be given default slots", count.Name)
		}
	}
	var lacking []string
	offered := false
	for _, instance := range state.Instances {
		allowsGPUs := func(r *ruleset) bool { return r.GPUs != Forbidden && r.isIn(instance.Queue) }
		if slices.Contains(cluster.SplitList(instance.Get("pe_list")), name) {
			offered = true
		} else if slices.ContainsFunc(p.queues, allowsGPUs) && !slices.Contains(lacking, instance.Queue) {
			lacking = append(lacking, instance.Queue)
		}
	}
	for _, queue := range lacking {
		problem("qconf -aattr queue pe_list "+name+" "+queue, "the policy's default slots are in %s, which %s lacks",
			name, queue)
	}
	if !offered && lacking == nil {
		problem("qconf -aattr queue pe_list "+name+" QUEUE", "the policy's default slots are in %s, which no queue has",
			name)
	}
	return found
}
