package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// AtOnce is how many GPUs may be held at one time, by name. Grid Engine cannot add up several counts, so
// each job requests their sum as site.Held, and setup's quotas limit that.
type AtOnce struct {
	Users    Caps `yaml:"users"`
	Projects Caps `yaml:"projects"`
	// Tiers are for all jobs of a tier together, whatever their projects.
	Tiers Caps `yaml:"tiers"`
}

// Caps has the most for each name, and under "other" the most for each of the rest.
type Caps map[string]Count

// Named returns the names that have a cap of their own, in order.
func (c Caps) Named() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return name == other })
}

// Rest returns the cap of each name that has none of its own, or 0.
func (c Caps) Rest() Count { return c[other] }

func (c Caps) of(name string) Count {
	if name == "" {
		return 0
	}
	return cmp.Or(c[name], c.Rest())
}

func (a *AtOnce) isZero() bool { return len(a.Users)+len(a.Projects)+len(a.Tiers) == 0 }

// HeldInTiers returns the complex of each tier that has a cap.
func (a *AtOnce) HeldInTiers() (names []string) {
	for _, tier := range a.Tiers.Named() {
		names = append(names, site.HeldIn(tier))
	}
	return names
}

// UnknownProjects returns an error for each project with a cap that is not among those that exist.
func (a *AtOnce) UnknownProjects(existing []string) (found []error) {
	for _, name := range a.Projects.Named() {
		if !slices.Contains(existing, name) {
			found = append(found, hint.Errorf("qconf -aprj", "the policy names the project %s, which does not exist", name))
		}
	}
	return found
}

func (p *Policy) unusableQuota() (path []string, problem string) {
	for i, caps := range []Caps{p.AtOnce.Users, p.AtOnce.Projects} {
		for _, name := range caps.Named() {
			if !plainName.MatchString(name) {
				return []string{[...]string{"users", "projects"}[i], name}, "expected one name, or " + other + " for each of the rest"
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.AtOnce.Tiers)) {
		if name == other || !slices.ContainsFunc(p.tiers, func(tier *ruleset) bool { return tier.name == name }) {
			return []string{"tiers", name}, "expected the name or the project of one of the tiers"
		}
	}
	return nil, ""
}

// chargeQuotas refuses an accepted job that could never start within its quotas, and else has it request
// what they count: the most GPUs that it can get.
func (p *Policy) chargeQuotas(v Verdict) Verdict {
	job := &v.Job
	if job.Reservation != "" { // no quota holds there, and it has not reserved the count
		return v
	}
	asked, _ := p.resourcesOf(job)
	if asked.gpusAt(asked.slots.most) == 0 {
		return v
	}
	tier := ""
	if p.AtOnce.Tiers[v.tier] != 0 {
		tier = v.tier
	}
	d := asked
	for _, quota := range [...]struct {
		key, kind, name string
		caps            Caps
	}{
		{"users", "", job.User.Name, p.AtOnce.Users},
		{"projects", "project ", job.Project, p.AtOnce.Projects},
		{"tiers", "tier ", tier, p.AtOnce.Tiers},
	} {
		most := quota.caps.of(quota.name)
		var over violation
		if d.slots, over = p.fit(&ruleset{Limits: Limits{MaxGPUs: most}}, &d); over.broken() {
			return Refuse("gpus_at_once."+quota.key, fmt.Sprintf(
				"%s may hold %s at once; this job asks for %d. Ask for %[2]s or fewer in all",
				quota.kind+quota.name, text.Count(int(most), "GPU"), over.gpus))
		}
	}
	if d.slots != asked.slots {
		job.MinSlots, job.MaxSlots = d.slots.least, d.slots.most
		v.addChange("gpus_at_once", fmt.Sprintf("slots %d-%d", d.slots.least, d.slots.most))
	}
	// A job that no quota covers may have an open range of slots, and must not drain the count's capacity.
	if p.AtOnce.Users.of(job.User.Name) != 0 || p.AtOnce.Projects.of(job.Project) != 0 || tier != "" {
		v.requestHeld(d.gpusAt(d.slots.most), tier)
	}
	return v
}

// requestHeld replaces whatever the job says of itself. It leaves out a count that setup has yet to add,
// since qmaster would refuse the job.
func (v *Verdict) requestHeld(gpus int, tier string) {
	names := []string{site.Held}
	if tier != "" {
		names = append(names, site.HeldIn(tier))
	}
	scope := &v.Job.Global
	var wanted, present, others []string
	for _, name := range names {
		if v.Job.Definition != nil && v.Job.Definition(name).Name != "" {
			wanted = append(wanted, name+"="+strconv.Itoa(gpus))
		}
	}
	for item := range strings.SplitSeq(scope.Resources, ",") {
		if name, _, _ := strings.Cut(item, "="); site.IsHeld(name) {
			present = append(present, item)
		} else if item != "" {
			others = append(others, item)
		}
	}
	slices.Sort(present)
	if wanted != nil && !slices.Equal(present, slices.Sorted(slices.Values(wanted))) {
		scope.Resources = strings.Join(append(others, wanted...), ",")
		v.addChange("gpus_at_once", "-l "+strings.Join(wanted, ","))
	}
}
