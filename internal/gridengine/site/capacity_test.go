package site

import (
	"fmt"
	"testing"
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
