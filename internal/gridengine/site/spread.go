package site

import (
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
)

// CardsEnvironments are the names for a Site's Environment. It gets the first that the site does not use.
var CardsEnvironments = []string{"gpus", "cards"}

// TotalVariable tells a job that was submitted with that how many cards it has asked for.
const TotalVariable = "SGE_GPU_TOTAL"

const perHostPrefix = "per_host."

// PerHostSlots is the limit of each PerHostEnvironment, which is as good as none.
const PerHostSlots = 9999999

// PerHostEnvironment returns the name of setup's parallel environment with so many slots on each host.
func PerHostEnvironment(slots int) string { return perHostPrefix + strconv.Itoa(slots) }

// SlotsPerHostIn is the inverse of PerHostEnvironment, and 0 for any other name.
func SlotsPerHostIn(environment string) int {
	slots, _ := strconv.Atoi(strings.TrimPrefix(environment, perHostPrefix))
	if slots < 0 || environment != PerHostEnvironment(slots) {
		return 0
	}
	return slots
}

// TakesHost reports whether so many slots, each with that part of attribute.WholeHost, leave no room for another.
func TakesHost(part float64, slots int) bool {
	return part*float64(slots) > attribute.HostCapacity-attribute.HostPerSlot
}

// MayTakeHosts is TakesHost for a job whose slots on each host are not known.
func MayTakeHosts(part float64) bool { return part > attribute.HostPerSlot }

// PerWhen returns for what a job gets its amount of the count. Grid Engine charges a JOB count only on the
// master host, but no other job can be promised the cards of hosts that one has to itself.
func (c Count) PerWhen(exclusive bool) Per {
	if exclusive && c.Per == PerJob && c.IsWhole() {
		return PerHost
	}
	return c.Per
}

// CanSpread reports whether a job can ask for any number of the count on each of its hosts.
func (c Count) CanSpread() bool { return c.Name != "" && c.IsGeneral() && !c.Boolean }

// NeedsSlotForEachCard reports whether the count is charged for each slot, and takes no fractions.
func (c Count) NeedsSlotForEachCard() bool { return c.Per == PerSlot && c.Definition.Type != "DOUBLE" }
