// Package list has what package slices lacks.
package list

import (
	"slices"
)

// Where returns the values that pass, in a new slice; nil if there are none.
func Where[T any](values []T, passes func(T) bool) (some []T) {
	for _, value := range values {
		if passes(value) {
			some = append(some, value)
		}
	}
	return some
}

// Map returns what convert makes of each value; nil if there are none.
func Map[From, To any](values []From, convert func(From) To) []To {
	converted := slices.Grow([]To(nil), len(values))
	for _, value := range values {
		converted = append(converted, convert(value))
	}
	return converted
}
