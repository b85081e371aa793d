package attribute

import (
	"maps"
	"slices"
	"testing"

	"gpusensor/gpu"
)

func TestHardwareAndProfilesAreReadBack(t *testing.T) {
	card := func(name string, mib uint64, profiles ...string) gpu.Device {
		d := gpu.Device{Properties: gpu.Properties{
			Name:            name,
			TotalBytes:      gpu.Known(mib << 20),
			ReservedBytes:   250<<20 + 1,
			CapabilityMajor: gpu.Known(8),
			CapabilityMinor: gpu.Known(0),
		}}
		for _, profile := range profiles {
			d.MIG, d.Instances = true, append(d.Instances, gpu.Instance{Profile: profile})
		}
		return d
	}
	host := &Host{Snapshot: gpu.Snapshot{Devices: []gpu.Device{
		card("NVIDIA A30", 24576),
		card("NVIDIA A30", 24576),
		card("NVIDIA A30", 24576, "1g.6gb", "1g.6gb+me", "1g.6gb"),
		{},
	}}}
	list := string(Hardware.read(host).appendTo(nil))
	a30 := CardFacts{Model: "NVIDIA_A30", Memory: 24 << 30, Allocatable: 24325 << 20, Capability: 80}
	withMIG := a30
	withMIG.MIG = true
	if got := ParseHardware(list, 4); !slices.Equal(got, []CardFacts{a30, a30, withMIG, {}}) {
		t.Errorf("%s was read as %+v", list, got)
	}
	for _, cards := range []int{3, 5} {
		if got := ParseHardware(list, cards); got != nil {
			t.Errorf("%s was taken for %d cards", list, cards)
		}
	}
	got := ParseProfiles(string(Profiles.read(host).appendTo(nil)))
	if !maps.Equal(got, map[string]int{"1g.6gb": 2, "1g.6gb+me": 1}) {
		t.Errorf("the profiles are %v", got)
	}
}
