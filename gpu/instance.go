package gpu

import (
	"strconv"
	"strings"
)

// slices reads a profile such as 1c.3g.40gb, which has one of its GPU instance's three slices.
// Both are 1 for a profile that has all of its GPU instance.
func (i Instance) slices() (own, all uint64) {
	ownText, rest, _ := strings.Cut(i.Profile, "c.")
	allText, _, _ := strings.Cut(rest, "g.")
	own, _ = strconv.ParseUint(ownText, 10, 8)
	all, _ = strconv.ParseUint(allText, 10, 8)
	if own == 0 || own >= all {
		return 1, 1
	}
	return own, all
}

// SharesMemory reports whether it has only a part of its GPU instance, as 1c.3g.40gb has.
func (i Instance) SharesMemory() bool {
	own, all := i.slices()
	return own < all
}

// Memory returns figures that can be added up over a GPU's instances. Those that share their
// memory divide its total by their slices, and each uses what its own processes do.
func (i Instance) Memory() (used, total Reading[uint64]) {
	own, all := i.slices()
	if own == all {
		return i.UsedBytes, i.TotalBytes
	}
	used.Known = i.Processes.Known && len(i.ProcessBytes) == len(i.Processes.Value)
	for _, bytes := range i.ProcessBytes {
		used.Value += bytes
	}
	return used, Reading[uint64]{Value: i.TotalBytes.Value * own / all, Known: i.TotalBytes.Known}
}
