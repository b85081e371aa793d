package spread

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

// clusterOf has a count that is defined so, and a host with 32 slots for each list of values. The first is disabled.
func clusterOf(t *testing.T, definition string, hosts ...string) *model.Cluster {
	complexes, err := qconf.ParseComplexes("gpu g " + definition + " 0 0\ncuda.model cuda.model RESTRING == YES NO NONE 0\n" +
		"cuda.host cuda.host INT <= YES YES 1000 0")
	if err != nil {
		t.Fatal(err)
	}
	state, names := cluster.State{Complexes: complexes}, ""
	for _, slots := range []int{1, 2, 3, 4, 8, 12, 16, 24, 32} {
		name := site.PerHostEnvironment(slots)
		names += " " + name
		environment := cluster.ParseAssignments(fmt.Sprint("pe_name=", name, ",allocation_rule=", slots))
		state.Environments = append(state.Environments, environment)
	}
	for i, values := range hosts {
		name := fmt.Sprint("h", i)
		object := cluster.ParseAssignments("slots=32,pe_list=" + names)
		instance := cluster.Instance{Queue: "all.q", Host: name, Object: object}
		state.Hosts = append(state.Hosts, cluster.Host{
			Name: name, Values: cluster.ParseAssignments(values), Instances: []cluster.Instance{instance},
		})
	}
	return model.Idle(state, site.New("gpu"), qstat.Selection{"all.q@h0": true})
}

func jobFor(cards int, resources string) policy.Job {
	return policy.Job{Environment: "gpus", MinSlots: cards, MaxSlots: cards, Global: policy.Scope{Resources: resources}}
}

func TestCardsBecomeHostsAndSlots(t *testing.T) {
	const eight, four, two = "gpu=8,cuda.model=B200", "gpu=4,cuda.model=H100,cuda.host=10000000", "gpu=2,cuda.model=T4"
	of := func(definition string) *model.Cluster { return clusterOf(t, definition, eight, four, four, four, two) }
	perHost := of("INT <= YES HOST")
	perJob := of("INT <= YES JOB")
	fractions := of("DOUBLE <= YES YES")
	perSlot := of("INT <= YES YES")
	for _, c := range []struct {
		cluster      *model.Cluster
		cards        int
		asked, want  string
		defaultCores int
	}{
		{perHost, 1, "", "per_host.4 4 gpu=1", 0},
		{perHost, 4, "h_rt=60", "per_host.16 16 h_rt=60,gpu=4", 0},
		{perHost, 8, "", "per_host.16 32 gpu=4", 0}, // not on the host that is disabled
		{perHost, 8, "cuda.model=B*", "per_host.32 32 cuda.model=B*,gpu=8", 0},
		{perHost, 4, "cuda.model=B*", "per_host.16 16 cuda.model=B*,gpu=4", 8}, // which leaves its other cards 4 slots each
		{perHost, 4, "", "per_host.32 32 gpu=4", 8},
		{perHost, 6, "", "per_host.12 24 gpu=3", 0},
		{perHost, 7, "", "per_host.16 32 gpu=4", 0},
		{perHost, 16, "", "per_host.16 64 gpu=4", 0},
		{perHost, 8, "g=2", "per_host.8 32 gpu=2", 0},
		{perHost, 8, "cuda.cores=5", "per_host.24 48 gpu=4", 0},
		{perHost, 4, "cuda.cores=16", "per_host.32 64 gpu=2", 0},
		{perJob, 4, "", "per_host.16 16 gpu=4", 0},
		{perJob, 8, "", "per_host.16 32 gpu=4,cuda.usable=4,cuda.host=625000", 0},
		{fractions, 8, "", "per_host.16 32 gpu=0.25", 0},
		{perSlot, 6, "", "per_host.3 6 gpu=1", 0},

		{perJob, 16, "", "Use -pe gpus 12", 0}, // only three hosts can be had whole
		{perHost, 2_000_000_000, "", "there are 1 host with 2 GPUs and 32 slots, 1 host with 8 GPUs and 32 slots, " +
			"3 hosts with 4 GPUs and 32 slots. Use -pe gpus 16", 0},
		{perHost, 2, "cuda.cores=33", "Use -pe gpus 2, without gpu or cuda.cores in -l", 0},
		{perHost, 2, "cuda.model=V100", "No host offers -pe gpus 2", 0},
		{perHost, 8, "gpu=3", "no multiple of the gpu=3 on each host", 0},
		{perHost, 8, "gpu=0", `gpu is a whole number from 1 on, and not "0"`, 0},
		{perSlot, 2, "cuda.cores=2", "one slot for each GPU", 0},
	} {
		v := Translate(c.cluster, jobFor(c.cards, c.asked), c.defaultCores)
		got := fmt.Sprint(v.Job.Environment, " ", v.Job.MaxSlots, " ", v.Job.Global.Resources)
		if got != c.want && (v.Refusal == "" || !strings.Contains(v.Refusal, c.want)) {
			t.Errorf("%s: -pe gpus %d -l %s: got %q and %q, want %q",
				c.cluster.Site.Main().Per, c.cards, c.asked, got, v.Refusal, c.want)
		}
	}
	ranged := jobFor(2, "")
	ranged.MaxSlots = 8
	if v := Translate(perHost, ranged, 0); !strings.Contains(v.Refusal, "no range") {
		t.Errorf("a range: got %q", v.Refusal)
	}
}

func TestItsComplexesAreNotForOtherJobs(t *testing.T) {
	for resources, want := range map[string]string{
		"gpu=1,cuda.cores=4": "goes only with -pe gpus", "gpu=1,cuda.host=0": "Leave it out",
		"gpu=1,cuda.host=625000": "", "gpu=1": "",
	} {
		got := Misuse(&site.Site{Environment: "gpus"}, &policy.Job{Global: policy.Scope{Resources: resources}})
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("-l %s: got %q, want %q", resources, got, want)
		}
	}
}
