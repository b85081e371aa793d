package policy

import (
	"errors"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

func TestDefaultsThatNoHostHasRoomFor(t *testing.T) {
	host := func(name, values, queue string) cluster.Host {
		return cluster.Host{Name: name, Values: cluster.ParseAssignments(values),
			Instances: []cluster.Instance{{Queue: "gpu.q", Host: name, Object: cluster.ParseAssignments(queue)}}}
	}
	const slots, queue = "defaults: {slots_per_gpu: 4, parallel_environment: smp}", "slots=16,pe_list=smp"
	const slotsAndMemory = "defaults: {slots_per_gpu: 4, parallel_environment: smp, memory_per_gpu: 32G}"
	besideCPUs := host("a", "", queue+",h_vmem=64G,complex_values=gpu=4")
	besideCPUs.Instances = append(besideCPUs.Instances,
		cluster.Instance{Queue: "all.q", Host: "a", Object: cluster.ParseAssignments(queue + ",h_vmem=INFINITY")})
	uncounted := host("a", "", queue)
	uncounted.Load = cluster.ParseAssignments("cuda.count=8,cuda.error=0,cuda.cards=v1/Tesla_T4:n8:s16384:a15110:c75")
	complexes, err := qconf.ParseComplexes(
		"gpu g INT <= YES JOB 0 0\nslots s INT <= YES YES 1 0\nh_vmem v MEMORY <= YES YES 0 0")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		section, want string
		hosts         []cluster.Host
	}{
		{slots, "", []cluster.Host{host("a", "gpu=4", queue), host("b", "gpu=4,slots=4", queue), host("cpu", "", "slots=1")}},
		{slots, "-l gpu=5 finds no room: a has 16 of the 20 slots", []cluster.Host{host("a", "gpu=8", queue)}},
		{slots, "-l gpu=5 finds no room: a has 16 of the 20 slots", []cluster.Host{uncounted}},
		{slots, "-l gpu=3 finds no room: a has 8 of the 12 slots", []cluster.Host{host("a", "gpu=4,slots=8", queue)}},
		{slots, "b has no queue with smp", []cluster.Host{host("a", "gpu=4", queue), host("b", "gpu=4", "slots=16")}},
		{slots + ", queues: {gpu.q: {max_slots: 16}}", "", []cluster.Host{host("a", "gpu=8", queue)}},
		{"defaults: {memory_per_gpu: 32G}", "a has 100G of the 128G of h_vmem",
			[]cluster.Host{host("a", "gpu=4,h_vmem=100G", queue)}},
		{"defaults: {memory_per_gpu: 32G}", "gpu=3 finds no room: a has 64G of the 96G of h_vmem, by the limit of gpu.q",
			[]cluster.Host{host("a", "gpu=4", queue+",h_vmem=64G")}},
		{"defaults: {memory_per_gpu: 32G}", "", []cluster.Host{host("a", "gpu=4", queue+",h_vmem=INFINITY")}},
		{"defaults: {memory_per_gpu: 32G}", "a has 64G of the 96G of h_vmem", []cluster.Host{besideCPUs}},
		{"memory_complex: h_mem, defaults: {memory_per_gpu: 32G}", "", []cluster.Host{host("a", "gpu=4", queue)}},
		{slotsAndMemory, "", []cluster.Host{host("a", "gpu=4", queue+",h_vmem=8G")}},
		{slotsAndMemory, "a has 4G of the 8G of h_vmem", []cluster.Host{host("a", "gpu=4", queue+",h_vmem=4G")}},
		{"defaults: {memory: 200G}", "", []cluster.Host{host("a", "gpu=4,h_vmem=100G", queue)}},
	} {
		p, err := parse(c.section)
		if err != nil {
			t.Fatal(err)
		}
		s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
		err = errors.Join(p.For(s).roomMismatches(cluster.State{Hosts: c.hosts, Complexes: complexes})...)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.section, err, c.want)
		}
	}
}
