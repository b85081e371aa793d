package plan

import (
	"slices"

	"gpusensor/internal/text"
)

// those returns the names that pass; nil if none does.
func those(names []string, passes func(string) bool) (some []string) {
	for _, name := range names {
		if passes(name) {
			some = append(some, name)
		}
	}
	return some
}

// failing returns the names that do not pass; nil if all do.
func failing(names []string, passes func(string) bool) []string {
	return those(names, func(name string) bool { return !passes(name) })
}

// without returns the names that are not among the others; nil if there are none.
func without(names, others []string) []string {
	return failing(names, func(name string) bool { return slices.Contains(others, name) })
}

// hasAll and union take nil for all names.
func hasAll(names, others []string) bool {
	return names == nil || others != nil && without(others, names) == nil
}

func union(names, others []string) []string {
	if names == nil || others == nil {
		return nil
	}
	return text.Distinct(names, others)
}

func nilIfEmpty[Value any](m map[string]Value) map[string]Value {
	if len(m) == 0 {
		return nil
	}
	return m
}
