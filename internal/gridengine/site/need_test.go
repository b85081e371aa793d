package site

import (
	"fmt"
	"strings"
	"testing"
)

func TestNeeds(t *testing.T) {
	s := Site{SlotQueues: []string{"gpu.q"}, Counts: []Count{
		{Name: "gpu", Per: PerJob}, {Name: "each", Per: PerSlot}, {Name: "flag", Per: PerSlot, Boolean: true},
		{Name: "v100", Per: PerJob, Model: "v100"}, {Name: "t4", Per: PerJob, Model: "t4"},
	}}
	for _, c := range []struct {
		request, queue string
		slots          int
		want           string
	}{
		{"each=0.25", "", 4, "each:1"},
		{"each=0.33", "", 3, "each:1"},
		{"each=0.34", "", 3, "each:1"},
		{"each=0.67", "", 3, "each:2"},
		{"each=0.35", "", 3, "error"},
		{"each=0.001", "", 4, "error"},
		{"gpu=0.99", "", 1, "error"},
		{"flag=TRUE", "", 4, "flag:1"},
		{"flag=false", "", 4, ""},
		{"gpu=2,v100=2", "", 1, "v100:2"},
		{"gpu=3,v100=1,t4=1", "", 1, "v100:1 t4:1 gpu:1"},
		{"gpu=1,each=1", "", 2, "each:2"},
		{"h_rt=60", "gpu.q", 2, "slots:2"},
		{"h_rt=60", "all.q", 2, ""},
	} {
		var request ScopedRequest
		for item := range strings.SplitSeq(c.request, ",") {
			name, value, _ := strings.Cut(item, "=")
			request.Add(s, AllTasks, name, value)
		}
		needs, err := s.Needs(request.At(s, Place{Slots: c.slots, Master: true, Queues: map[string]int{c.queue: c.slots}}))
		var got []string
		for _, need := range needs {
			got = append(got, fmt.Sprint(need.Count.Name, ":", need.Units))
		}
		if err != nil {
			got = append(got, "error")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s on %d slots: got %q, want %q", c.request, c.slots, got, c.want)
		}
	}
}

func TestCountForOneModel(t *testing.T) {
	s := Site{Counts: []Count{{Model: "l40s"}}}
	for _, c := range []struct {
		name, card string
		want       bool
	}{
		{"coproc_v100", "Tesla_V100-SXM2-32GB", true},
		{"coproc_v100", "Tesla_V100S-PCIE-32GB", true},
		{"coproc_p100", "Tesla_V100-SXM2-32GB", false},
		{"gpu_a10", "NVIDIA_A100-SXM4-80GB", false},
		{"gpuA100", "NVIDIA_A100-SXM4-80GB", true},
		{"l40", "NVIDIA_L40S", false}, // which has its own count
		{"rtx2080ti", "NVIDIA_GeForce_RTX_2080_Ti", true},
		{"gpu.a6000", "NVIDIA_RTX_A6000", true},
		{"gpu_turing", "Tesla_T4", true},
		{"gpu_volta", "Tesla_T4", false},
		{"ngpus", "Tesla_T4", true},
		{"gpu2", "Tesla_T4", true},
	} {
		if model := ModelInName(c.name); s.Covers(Count{Model: model}, Kind{Model: c.card, Capability: 7.5}) != c.want {
			t.Errorf("%s, taken for %q, and %s: want %t", c.name, model, c.card, c.want)
		}
	}
}
