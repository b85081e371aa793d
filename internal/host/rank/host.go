package rank

import (
	"fmt"
	"strconv"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
)

// OfHost returns the visible GPUs, or all. Where the driver tells of none, the list is taken
// at its word, and the NUMA nodes are unknown.
func OfHost(snapshot gpu.Snapshot, visible List) Supply {
	s := Supply{visible: visible}
	cards := cardsOfHost(snapshot)
	switch {
	case !visible.Set:
		for _, c := range cards {
			s.GPUs = append(s.GPUs, GPU{Name: strconv.Itoa(c.number), NUMANode: c.numaNode})
		}
	case len(snapshot.Devices) == 0:
		for _, entry := range visible.entries() {
			s.GPUs = append(s.GPUs, GPU{Name: entry, NUMANode: -1})
		}
	default:
		s.GPUs, s.Warning = visible.choose(cards)
	}
	if snapshot.Fault.Code != 0 && !driver.Absent(snapshot) {
		s.Warning = fmt.Errorf("CPUs are chosen without regard to the GPUs: %s", snapshot.Fault.Text)
	}
	return s
}

// cardsOfHost numbers the cards as CUDA does, which skips a lost one.
func cardsOfHost(snapshot gpu.Snapshot) (cards []card) {
	for _, unit := range grant.WholeCards(snapshot.Devices, "") {
		if snapshot.Devices[unit.Card].Lost.Code == 0 {
			cards = append(cards, card{number: len(cards), uuid: unit.ID, numaNode: unit.NUMANode})
		}
	}
	return cards
}
