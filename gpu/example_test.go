package gpu_test

import (
	"fmt"

	"gpusensor/gpu"
)

// A reading of 0 differs from one that the driver did not give.
func ExampleReading() {
	for _, state := range []gpu.State{{Utilization: gpu.Known(0)}, {}} {
		if state.Utilization.Known {
			fmt.Printf("%d%% busy\n", state.Utilization.Value)
		} else {
			fmt.Println("unknown")
		}
	}
	// Output:
	// 0% busy
	// unknown
}

func ExampleState_Unhealthy() {
	snapshot := gpu.Snapshot{Devices: []gpu.Device{{}, {State: gpu.State{UncorrectedECC: 3}}}}
	for index, card := range snapshot.Devices {
		if reason := card.Unhealthy(); reason != "" {
			fmt.Printf("card %d: %s\n", index, reason)
		}
	}
	// Output: card 1: 3 uncorrected ECC errors
}
