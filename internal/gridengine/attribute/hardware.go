package attribute

import (
	"slices"
	"strings"
	"unicode"

	"gpusensor/gpu"
)

// UsableOf returns the name of the load value that is to a count or a queue what Usable is to
// the host. A quota would take any other sign in it for arithmetic.
func UsableOf(name string) string {
	return Usable.Name + "." + strings.Map(func(r rune) rune {
		if r == '.' || r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
}

// AllocatableBytes returns how much of a card's memory processes can have, in whole MiB; 0 if that is unknown.
func AllocatableBytes(d *gpu.Device) uint64 { return globalMemory(d).number / mib * mib }

// CardFacts is what Hardware says of one card. What is unknown is zero.
type CardFacts struct {
	Model string
	// Memory is as in MemoryOf, Allocatable as in AllocatableBytes, and Capability as in CapabilityOf.
	Memory, Allocatable uint64
	Capability          int
	MIG                 bool
}

// tally is an item of a list, with how many there are of it.
type tally[Item comparable] struct {
	item  Item
	count uint64
}

func hardwareValue(h *Host) value {
	var runs []tally[CardFacts]
	for i := range h.Snapshot.Devices {
		d := &h.Snapshot.Devices[i]
		card := CardFacts{d.Name, MemoryOf(d).Value, AllocatableBytes(d), CapabilityOf(d).Value, d.MIG}
		if len(runs) == 0 || runs[len(runs)-1].item != card {
			runs = append(runs, tally[CardFacts]{item: card})
		}
		runs[len(runs)-1].count++
	}
	return listValue(runs, func(item []byte, run tally[CardFacts]) []byte {
		item = appendFigure(appendWord(item, strings.TrimSpace(run.item.Model)), 'n', gpu.Known(run.count), 1)
		item = appendFigure(item, 's', gpu.Known(run.item.Memory), mib)
		item = appendFigure(item, 'a', gpu.Known(run.item.Allocatable), mib)
		item = appendFigure(item, 'c', gpu.Known(uint64(max(run.item.Capability, 0))), 1)
		return appendFigure(item, 'm', gpu.Reading[uint64]{Value: 1, Known: run.item.MIG}, 1)
	})
}

// ParseHardware reads the value of Hardware. It returns nil unless that lists just so many cards.
func ParseHardware(list string, cards int) (all []CardFacts) {
	items, _ := itemsOf(list)
	for _, fields := range items {
		figure := func(letter string, unit uint64) uint64 { return figureIn(fields[1:], letter, unit).Value }
		if figure("n", 1) > uint64(max(cards-len(all), 0)) {
			return nil
		}
		card := CardFacts{fields[0], figure("s", mib), figure("a", mib), int(figure("c", 1)), figure("m", 1) == 1}
		all = append(all, slices.Repeat([]CardFacts{card}, int(figure("n", 1)))...)
	}
	if len(all) != cards {
		return nil
	}
	return all
}

func profilesValue(h *Host) value {
	var profiles []tally[string]
	for d := range reachableCards(h) {
		for i := range d.Instances {
			at := slices.IndexFunc(profiles, func(t tally[string]) bool { return t.item == d.Instances[i].Profile })
			if at < 0 {
				at, profiles = len(profiles), append(profiles, tally[string]{item: d.Instances[i].Profile})
			}
			profiles[at].count++
		}
	}
	return listValue(profiles, func(item []byte, profile tally[string]) []byte {
		return appendFigure(appendWord(item, profile.item), 'n', gpu.Known(profile.count), 1)
	})
}

// ParseProfiles reads the value of Profiles: how many instances there are of each. It is nil for none.
func ParseProfiles(list string) (instances map[string]int) {
	items, _ := itemsOf(list)
	for _, fields := range items {
		if instances == nil {
			instances = map[string]int{}
		}
		instances[fields[0]] += int(figureIn(fields[1:], "n", 1).Value)
	}
	return instances
}
