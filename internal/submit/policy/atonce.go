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
	"gpusensor/internal/sys/list"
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
				section := [...]string{"users", "projects"}[i]
				return []string{section, name}, "expected one name, or " + other + " for each of the rest"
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
func (p *Policy) chargeQuotas(v *Verdict) {
	job, tier := &v.Job, ""
	if p.AtOnce.Tiers[v.tier] != 0 {
		tier = v.tier
	}
	type quota struct {
		key, kind, name string
		most            Count
	}
	var tightest quota
	for _, q := range [...]quota{
		{"users", "", job.User.Name, p.AtOnce.Users.of(job.User.Name)},
		{"projects", "project ", job.Project, p.AtOnce.Projects.of(job.Project)},
		{"tiers", "tier ", tier, p.AtOnce.Tiers[tier]},
	} {
		if q.most != 0 && (tightest.most == 0 || q.most < tightest.most) {
			tightest = q
		}
	}
	if tightest.most == 0 {
		return
	}
	if v.gpus > int(tightest.most) {
		d, _ := p.resourcesOf(job)
		slots, over := p.fit(&ruleset{Limits: Limits{MaxGPUs: tightest.most}}, &d)
		if over.broken() {
			*v = Refuse("gpus_at_once."+tightest.key, fmt.Sprintf(
				"%s may hold %s at once; this job asks for %d. Ask for %[2]s or fewer in all",
				tightest.kind+tightest.name, text.Count(int(tightest.most), "GPU"), over.gpus))
			return
		}
		job.MinSlots, job.MaxSlots, v.gpus = slots.least, slots.most, d.gpusAt(slots.most)
		v.addChange("gpus_at_once", fmt.Sprintf("slots %d-%d", slots.least, slots.most))
	}
	v.requestHeld(tier)
}

// requestHeld replaces whatever the job says of itself. It leaves out a count that setup has yet to add,
// since qmaster would refuse the job. A server JSV that cannot tell takes the counts to be there, so that
// no job escapes.
func (v *Verdict) requestHeld(tier string) {
	isAssumed := !v.Job.AtClient && v.Job.LacksComplexes != nil && v.Job.LacksComplexes()
	isDefined := func(name string) bool {
		return isAssumed || v.Job.Definition != nil && v.Job.Definition(name).Name != ""
	}
	if !isDefined(site.Held) {
		return
	}
	amount := "=" + strconv.Itoa(v.gpus)
	wanted := site.Held + amount
	if tier != "" && isDefined(site.HeldIn(tier)) {
		wanted += "," + site.HeldIn(tier) + amount
	}
	others := v.Job.Global.Resources
	if strings.Contains(others, site.Held) {
		isHeld := func(item string) bool { name, _, _ := strings.Cut(item, "="); return site.IsHeld(name) }
		items := strings.Split(others, ",")
		if strings.Join(list.Where(items, isHeld), ",") == wanted {
			return
		}
		others = strings.Join(slices.DeleteFunc(items, isHeld), ",")
	}
	v.Job.Global.Resources = strings.TrimPrefix(others+","+wanted, ",")
	v.addChange("gpus_at_once", "-l "+wanted)
}
