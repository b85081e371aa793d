package attribute

import (
	"fmt"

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

// answering yields the GPUs that are not lost: the ones that a job could land on.
func answering(h *Host) func(func(*gpu.Device) bool) {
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
	for d := range answering(h) {
		if d.Name == "" {
			return value{}
		}
		if model != "" && model != d.Name {
			return words(Mixed)
		}
		model = d.Name
	}
	return words(model)
}

// smallest is absent if any GPU's figure is, since it must be true of all of them.
func smallest(h *Host, read func(*gpu.Device) value) value {
	var least value
	for d := range answering(h) {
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
	for d := range answering(h) {
		if matches(d) {
			n++
		}
	}
	return number(n)
}
