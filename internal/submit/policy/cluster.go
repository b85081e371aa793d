package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
)

// Mismatches returns an error with a hint for each place where the policy does not fit the cluster.
func (p *Policy) Mismatches(state cluster.State) (found []error) {
	complexes, queues, projects := state.Complexes, state.Queues, state.Projects
	problem := func(fix, format string, args ...any) { found = append(found, hint.Errorf(fix, format, args...)) }
	for _, wanted := range p.queues {
		i := slices.IndexFunc(queues, func(queue cluster.Object) bool { return queue.Get("qname") == wanted.name })
		if i < 0 {
			problem("qconf -aq "+wanted.name, "the policy names the queue %s, which does not exist", wanted.name)
			continue
		}
		// Grid Engine neither shows a JSV "-r n" nor lets it set that: its n means "as the queue says".
		standard, overrides := cluster.Overrides(queues[i].Get("rerun"))
		reruns := standard == "TRUE" || slices.ContainsFunc(overrides, func(e cluster.Entry) bool { return e.Value == "TRUE" })
		if p.Defaults.Rerun != nil && reruns {
			problem("qconf -mattr queue rerun FALSE "+wanted.name, "the policy's \"rerun: false\" needs rerun FALSE in %s", wanted.name)
		}
	}
	for _, tier := range p.Tiers {
		if !slices.Contains(projects, tier.Project) {
			problem("qconf -aprj", "the policy names the project %s, which does not exist", tier.Project)
		}
	}
	type counting struct {
		name, key string
		per       site.Per
	}
	all := []counting{{p.fullName(p.MemoryComplex), "memory_per", p.MemoryPer}}
	for _, count := range p.site.Counts {
		if definition, _ := complexes.Find(count.Name); p.GPUsPer == site.PerHost && site.PerOf(definition) == site.PerJob && !count.Boolean {
			problem("gpusensor setup --policy --force", "the policy has \"gpus_per: host\", which needs %s to be charged for each slot or host, and it is for each job", count.Name)
		} else if !count.Boolean {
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
	for _, name := range slices.Concat(p.BlockedUsers, p.Maintenance.Exempt) {
		if strings.HasPrefix(name, "@") || strings.ContainsAny(name, "*?") {
			problem("list the users by name", "the policy has %q among its users, but takes no groups or wildcards there", name)
		}
	}
	for _, shortcut := range slices.Sorted(maps.Keys(p.Shortcuts)) {
		if definition, _ := complexes.Find(p.Shortcuts[shortcut]); definition.Shortcut != shortcut {
			problem("qconf -mc", "the policy names a complex %s with the shortcut %s, which does not exist", p.Shortcuts[shortcut], shortcut)
		}
	}
	return found
}
