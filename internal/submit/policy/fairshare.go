package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// FairShare is how "setup --fair-share" orders the waiting GPU jobs.
type FairShare struct {
	HalfLife Time `yaml:"half_life"`
	// Projects has the shares of each, and under "other" those of each of the rest.
	Projects map[string]Number `yaml:"projects"`
}

// HalfLifeOrDefault is a week by default, as for Grid Engine's share tree.
func (f FairShare) HalfLifeOrDefault() time.Duration {
	return cmp.Or(f.HalfLife.Duration(), 7*24*time.Hour)
}

// SharesOf takes "" for the jobs that have no project.
func (f FairShare) SharesOf(project string) float64 {
	return float64(cmp.Or(f.Projects[project], f.Projects[other], 1))
}

func (f FairShare) unusable() (path []string, problem string) {
	for _, name := range slices.Sorted(maps.Keys(f.Projects)) {
		if !plainName.MatchString(name) {
			return []string{"fair_share", "projects", name}, "expected one name, or " + other + " for each of the rest"
		} else if f.Projects[name] == 0 {
			return []string{"fair_share", "projects", name}, "expected more than 0; a budget of 0 hours stops a project"
		}
	}
	return nil, ""
}
