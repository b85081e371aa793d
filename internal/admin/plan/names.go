package plan

import (
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// failing returns the names that do not pass; nil if all do.
func failing(names []string, passes func(string) bool) []string {
	return list.Where(names, func(name string) bool { return !passes(name) })
}

// without returns the names that are not among the others; nil if there are none.
func without(names, others []string) []string {
	isOther := setOf(others)
	return failing(names, func(name string) bool { return isOther[name] })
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

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func nilIfEmpty[Value any](m map[string]Value) map[string]Value {
	if len(m) == 0 {
		return nil
	}
	return m
}
