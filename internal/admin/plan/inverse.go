package plan

import (
	"maps"
	"slices"

	"gpusensor/internal/gridengine/cluster"
)

// inverse gives each entry that the record has the very text that it had before. It leaves out those that somebody
// has edited since, and those whose object is gone.
func (s *State) inverse(record *Record) (settings Settings) {
	objectAt := s.objects()
	for _, c := range record.Changes {
		object, isThere := objectAt(c.Address)
		now, _ := object.Lookup(c.Entry)
		if original, isKnown := record.original(c.Address, now); c.Entry != "" && isThere && isKnown {
			settings.set(c.Address, original)
		}
	}
	return settings
}

// emptiedConfigurations removes each host's own that setup has added, if the settings leave nothing in it.
func (s *State) emptiedConfigurations(settings Settings, wasAdded func(Address) bool) (removals Settings) {
	isRemoved := map[Address]bool{}
	for _, setting := range settings {
		isRemoved[setting.Address] = setting.Value == ""
	}
	for _, host := range slices.Sorted(maps.Keys(s.Local)) {
		stays := func(e cluster.Entry) bool { return !isRemoved[Address{ConfigurationKind, host, e.Name}] }
		whole := Address{Kind: ConfigurationKind, Object: host}
		if wasAdded(whole) && !slices.ContainsFunc(s.Local[host], stays) {
			removals.set(whole, "")
		}
	}
	return removals
}
