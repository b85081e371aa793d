package site

import (
	"fmt"
	"slices"
	"testing"

	"gpusensor/internal/gridengine/cluster"
)

func TestCapacities(t *testing.T) {
	for value, want := range map[string]string{
		"": "false 0 [] false", "4": "true 4 [] false", "3(1-3)": "true 3 [1 2 3] false", "4(0 0 1 1)": "true 4 [0 1] true",
		"2(GPU-1-2 GPU-3-4)": "true 2 [GPU-1-2 GPU-3-4] false",
		// This is how Open Cluster Scheduler 9.1.4 prints 5(0 1 2 4 4) and 5(0 0 1 2 3).
		"5(0-2 0-2 4 4)": "true 5 [0 1 2 4] true", "5(0-3)": "true 5 [0 1 2 3] true",
	} {
		if c := ParseCapacity(value); fmt.Sprint(c.Set, c.Count, c.IDs, c.Shared()) != want {
			t.Errorf("%q: got %+v, want %s", value, c, want)
		}
	}
}

func TestIdsWithCharacteristics(t *testing.T) {
	const ids = "2(gpu0[device=/dev/nvidia0,memory=80G] gpu1[device=/dev/nvidia1,memory=80G])"
	host := cluster.Host{
		Values:    cluster.ParseAssignments("gpu=" + ids + ",slots=8"),
		Instances: []cluster.Instance{{Queue: "gpu.q", Object: cluster.Object{}.With("complex_values", "gpu="+ids+" h_vmem=1G")}},
	}
	capacities := New("gpu").Offer(host).Capacities
	for _, c := range capacities {
		if len(capacities) != 2 || c.Count != 2 || !slices.Equal(c.IDs, []string{"gpu0", "gpu1"}) {
			t.Errorf("got %+v", capacities)
		}
	}
	if capacities == nil {
		t.Error("there is no capacity")
	}
}
