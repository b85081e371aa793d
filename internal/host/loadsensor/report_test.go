package loadsensor

import (
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/host/state"
)

func fourCards() (devices []gpu.Device) {
	for _, uuid := range []string{"GPU-a", "GPU-b", "GPU-c", "GPU-d"} {
		devices = append(devices, gpu.Device{Properties: gpu.Properties{UUID: uuid}})
	}
	return devices
}

func TestOnlyADrainWithReleaseClosesTheDevices(t *testing.T) {
	for _, release := range []bool{false, true} {
		cards := state.Bookings{Drains: []state.Drain{{UUID: "GPU-b", Release: release}}}.Cards(fourCards())
		if got, want := sumUp(cards), (cardSum{outOfService: 1, drained: 1, release: release}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
