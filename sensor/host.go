package sensor

import (
	"fmt"

	"gpusensor/gpu"
	"gpusensor/internal/spec"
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
func answering(r *Report) func(func(*gpu.Device) bool) {
	return func(yield func(*gpu.Device) bool) {
		for i := range r.Snapshot.Devices {
			if r.Snapshot.Devices[i].Lost.Code == 0 && !yield(&r.Snapshot.Devices[i]) {
				return
			}
		}
	}
}

func commonModel(r *Report) value {
	model := ""
	for d := range answering(r) {
		if d.Name == "" {
			return value{}
		}
		if model != "" && model != d.Name {
			return words(spec.Mixed)
		}
		model = d.Name
	}
	return words(model)
}

// smallest is absent if any GPU's figure is, since it must be true of all of them.
func smallest(r *Report, read func(*gpu.Device) value) value {
	var least value
	for d := range answering(r) {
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

func lowestCapability(r *Report) value {
	return smallest(r, func(d *gpu.Device) value {
		cc := spec.Capability(d)
		return tenths(cc.Value).when(cc.Known)
	})
}

func count(r *Report, matches func(*gpu.Device) bool) value {
	n := 0
	for d := range answering(r) {
		if matches(d) {
			n++
		}
	}
	return number(n)
}
