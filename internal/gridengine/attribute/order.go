package attribute

import (
	"strconv"
	"strings"
)

const preferencePrefix = prefix + "prefer."

// Preference returns the name of a complex that setup stores and no sensor reports. The cards that
// jobs should get first have all of them, from 1 on, and each later group of cards lacks one more.
// A job that requests them all softly so gets the first group that has room.
func Preference(step int) string { return preferencePrefix + strconv.Itoa(step) }

// IsPreference reports whether a complex is named as Preference would.
func IsPreference(name string) bool { return strings.HasPrefix(name, preferencePrefix) }
