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

// Urgency is a complex that setup stores for the whole cluster, at MostUrgency. A job that requests it
// waits in line as if each of its slots were that many more.
const (
	Urgency     = prefix + "urgency"
	MostUrgency = 1024
)
