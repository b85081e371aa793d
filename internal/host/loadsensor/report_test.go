package loadsensor

import (
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

func fourCards() (devices []gpu.Device) {
	for _, uuid := range []string{"GPU-a", "GPU-b", "GPU-c", "GPU-d"} {
		devices = append(devices, gpu.Device{Properties: gpu.Properties{UUID: uuid}})
	}
	return devices
}

func TestFreeCountWithRSMAPIDs(t *testing.T) {
	devices := fourCards()
	cards := state.Bookings{
		Drains: []state.Drain{{UUID: "GPU-a"}},
		Grants: []grant.Grant{{Units: []grant.Unit{{ID: "GPU-b", Card: 1}}}},
	}.Cards(devices)
	for capacity, want := range map[string]int{
		"4":              2,
		"4(0-3)":         2,
		"3(0-2)":         1,
		"2(0 1)":         0,
		"2(GPU-a GPU-d)": 1,
		"2(left right)":  2, // labels, which name no card
	} {
		if got := countFree(site.Site{}, site.Count{}, site.ParseCapacity(capacity), cards, len(devices)); got != want {
			t.Errorf("gpu=%s: %d are free, want %d", capacity, got, want)
		}
	}
}

func TestOnlyADrainWithReleaseClosesTheDevices(t *testing.T) {
	for _, release := range []bool{false, true} {
		cards := state.Bookings{Drains: []state.Drain{{UUID: "GPU-b", Release: release}}}.Cards(fourCards())
		if got, want := sumUp(cards), (cardSum{outOfService: 1, drained: 1, release: release}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
