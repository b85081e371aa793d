package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/qconf"
)

// Mismatches returns an error with a hint for each place where the policy does not fit the cluster.
func (p *Policy) Mismatches(complexes qconf.ComplexList, queues []cluster.Object, projects []string) (found []error) {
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
	for _, counted := range []struct {
		name, key string
		per       site.Per
	}{{p.fullName(p.MemoryComplex), "memory_per", p.MemoryPer}, {p.site.Count.Name, "gpus_per", p.GPUsPer}} {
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
