package sensor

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
func answering(s *gpu.Snapshot) func(func(*gpu.Device) bool) {
	return func(yield func(*gpu.Device) bool) {
		for i := range s.Devices {
			if s.Devices[i].Lost.Code == 0 && !yield(&s.Devices[i]) {
				return
			}
		}
	}
}

func commonModel(s *gpu.Snapshot) value {
	model := ""
	for d := range answering(s) {
		if d.Name == "" {
			return value{}
		}
		if model != "" && model != d.Name {
			return words("mixed")
		}
		model = d.Name
	}
	return words(model)
}

// smallest is absent if any GPU's figure is, since it must be true of all of them.
func smallest(s *gpu.Snapshot, read func(*gpu.Device) value) value {
	var least value
	for d := range answering(s) {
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

func lowestCapability(s *gpu.Snapshot) value {
	return smallest(s, func(d *gpu.Device) value {
		cc := capability(d)
		return tenths(cc.Value).when(cc.Known)
	})
}

func count(s *gpu.Snapshot, matches func(*gpu.Device) bool) value {
	n := 0
	for d := range answering(s) {
		if matches(d) {
			n++
		}
	}
	return number(n)
}
