package attribute

import (
	"fmt"
	"iter"

	"gpusensor/gpu"
)

func firstFault(s *gpu.Snapshot) gpu.Fault {
	if s.Fault.Code != 0 {
		return s.Fault
	}
	for i := range s.Devices {
		if lost := s.Devices[i].Lost; lost.Code != 0 {
			return gpu.Fault{Code: lost.Code, Text: fmt.Sprintf("GPU %d: %s", i, lost.Text)}
		}
	}
	return gpu.Fault{Text: "No Error"}
}

// reachableCards yields the cards that are not lost.
func reachableCards(h *Host) iter.Seq[*gpu.Device] {
	return func(yield func(*gpu.Device) bool) {
		for i := range h.Snapshot.Devices {
			if h.Snapshot.Devices[i].Lost.Code == 0 && !yield(&h.Snapshot.Devices[i]) {
				return
			}
		}
	}
}

func commonModel(h *Host) value {
	model := ""
	for d := range reachableCards(h) {
		if d.Name == "" {
			return value{}
		}
		if model != "" && model != d.Name {
			return textValue(Mixed)
		}
		model = d.Name
	}
	return textValue(model)
}

// smallest is absent if any GPU's figure is, since it must be true of all of them.
func smallest(h *Host, read func(*gpu.Device) value) value {
	var least value
	for d := range reachableCards(h) {
		v := read(d)
		if v.form == absent {
			return v
		}
		if least.form == absent || v.number < least.number {
			least = v
		}
	}
	return least
}

func lowestCapability(h *Host) value {
	return smallest(h, func(d *gpu.Device) value {
		cc := CapabilityOf(d)
		return tenths(cc.Value).when(cc.Known)
	})
}

func count(h *Host, matches func(*gpu.Device) bool) value {
	n := 0
	for d := range reachableCards(h) {
		if matches(d) {
			n++
		}
	}
	return number(n)
}
