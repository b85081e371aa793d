// Package site says how a cluster counts GPUs (Site), what its hosts have (Offer), what a
// job asks for (Request), and what that is charged on a host (ScopedRequest.At).
package site

import (
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/qconf"
)

// DefaultCount is the count that setup adds to a cluster that has none.
const DefaultCount = "gpu"

// Site is how a cluster counts GPUs. Setup works it out and stores it in the site file, from
// which every other part reads it.
type Site struct {
	// Counts are the consumables that count them.
	Counts []Count `json:"counts"`
	// SlotQueues are the queues in which each slot is a card.
	SlotQueues []string `json:"slot_queues,omitempty"`
	// Ignored are complexes that look like counts, and that setup was told are none.
	Ignored []string `json:"ignored,omitempty"`
	// QuotaHosts are those on which a resource quota keeps jobs from cards that are out of
	// service. NoQuota says that the site has turned that down.
	QuotaHosts []string `json:"quota_hosts,omitempty"`
	NoQuota    bool     `json:"no_quota,omitempty"`
	// Layouts are those of the hosts that have more than whole cards of one kind.
	Layouts map[string]Layout `json:"layouts,omitempty"`
	// Parents has, for each queue that setup added, the queue that it is a copy of.
	Parents map[string]string `json:"parents,omitempty"`
	// UsageDir is the folder to which the hosts copy their usage records. NoUsageDir says that
	// the site wants none.
	UsageDir   string `json:"usage_dir,omitempty"`
	NoUsageDir bool   `json:"no_usage_dir,omitempty"`
	// Shepherds has the site's own shepherd_cmd for each host on which the task wrapper runs it.
	Shepherds map[string]string `json:"shepherds,omitempty"`
	// Silent are the hosts that setup has waited for in vain, and takes to have no cards.
	Silent []string `json:"silent,omitempty"`
	// ConfiningHosts are the hosts that setup has found able to confine jobs,
	// and whose task wrapper covers only some queues.
	ConfiningHosts []string `json:"strict,omitempty"`
	// Environment, unless empty, is the parallel environment whose slots stand for cards on any hosts. It has
	// none to give: the JSV moves its jobs to a PerHostEnvironment, and none starts that the JSV has not seen.
	Environment string `json:"environment,omitempty"`
	// Digest tells one site file from another. It is empty where there is no file.
	Digest string `json:"-"`
}

// New returns the site that has one count with this name.
func New(name string) Site { return Site{Counts: []Count{{Name: name}}} }

// WithComplexes returns the site with its counts as the cluster defines them now.
func (s Site) WithComplexes(complexes qconf.ComplexList) Site {
	s.Counts = slices.Clone(s.Counts)
	for i, count := range s.Counts {
		definition, _ := complexes.Find(count.Name)
		s.Counts[i] = count.As(definition)
	}
	return s
}

// WithCount returns the site with count in place of its namesake, or else added.
func (s Site) WithCount(count Count) Site {
	s.Counts = slices.Clone(s.Counts)
	if i := slices.IndexFunc(s.Counts, func(c Count) bool { return c.Name == count.Name }); i >= 0 {
		s.Counts[i] = count
	} else {
		s.Counts = append(s.Counts, count)
	}
	return s
}

// Count returns the count with this name.
func (s Site) Count(name string) (Count, bool) {
	for i := range s.Counts {
		if s.Counts[i].Name == name {
			return s.Counts[i], true
		}
	}
	return Count{}, false
}

// HasCount reports whether the complex is one of the site's counts.
func (s Site) HasCount(name string) bool {
	_, found := s.Count(name)
	return found
}

// OfWholeCards returns the site with only the counts of whole cards.
func (s Site) OfWholeCards() Site {
	s.Counts = slices.DeleteFunc(slices.Clone(s.Counts), func(c Count) bool { return !c.IsWhole() })
	return s
}

// CountNames returns the names of the counts.
func (s Site) CountNames() (names []string) {
	for _, count := range s.Counts {
		names = append(names, count.Name)
	}
	return names
}

// Main returns the count to name in advice: the first of whole cards of any model, or else of
// any whole cards. It is zero where only slots count those.
func (s Site) Main() Count {
	if i := slices.IndexFunc(s.Counts, Count.IsGeneral); i >= 0 {
		return s.Counts[i]
	}
	if i := slices.IndexFunc(s.Counts, Count.IsWhole); i >= 0 {
		return s.Counts[i]
	}
	return Count{}
}

// ShepherdOf returns the site's own shepherd_cmd that the task wrapper runs on the host, or "".
func (s Site) ShepherdOf(host string) string {
	for name, command := range s.Shepherds {
		if cluster.SameHost(name, host) {
			return command
		}
	}
	return ""
}

// MustConfine reports whether the host is one of ConfiningHosts.
func (s Site) MustConfine(host string) bool { return cluster.HasHost(s.ConfiningHosts, host) }

// CountsSlotsOf reports whether each slot of the queue is a card.
func (s Site) CountsSlotsOf(queue string) bool { return slices.Contains(s.SlotQueues, queue) }
