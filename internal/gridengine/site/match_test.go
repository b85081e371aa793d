package site

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/gpu"
)

func TestNeedsOfAnL40S(t *testing.T) {
	l40s := gpu.Device{Properties: gpu.Properties{
		Name: "NVIDIA L40S", CapabilityMajor: gpu.Known(8), CapabilityMinor: gpu.Known(9), TotalBytes: gpu.Known[uint64](46068 << 20), ECC: true,
	}}
	for request, want := range map[string]string{
		"cuda.model=nvidia_l40s,cuda.mem=48G,cuda.cc=8.9,h_vmem=1T": "",
		"cuda.model=mixed":        "",
		"cuda.model=*a100*|*l40*": "",
		"cuda.model=*a100*":       "its model is NVIDIA_L40S, and the job asks for *a100*",
		"cuda.model=!*l40s*":      "its model is NVIDIA_L40S, and the job asks for !*l40s*",
		"cuda.mem=80G":            "it has 48G of memory, and the job asks for 80G",
		"cuda.cc=9":               "its capability is 8.9, and the job asks for 9",
	} {
		var needs Request
		for item := range strings.SplitSeq(request, ",") {
			name, value, _ := strings.Cut(item, "=")
			if err := needs.Add(New("gpu"), name, value); err != nil {
				t.Fatal(err)
			}
		}
		if got := fmt.Sprint(MatchCard(needs, &l40s)); got != "["+want+"]" {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}
