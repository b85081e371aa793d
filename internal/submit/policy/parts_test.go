package policy

import (
	"strings"
	"testing"

	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// wantVerdicts takes for each job all the changes or, after "!", a part of the refusal.
// An accepted job must pass a second JSV unchanged.
func wantVerdicts(t *testing.T, section string, s site.Site, jobs map[string]string, queues ...string) {
	t.Helper()
	unbound, err := parse(section)
	if err != nil {
		t.Fatal(err)
	}
	p := unbound.For(s)
	consumables := map[string]string{"gpu": "YES", "licence": "YES", "scratch": "JOB", "cuda.model": "NO"}
	for _, name := range []string{site.Held, site.HeldIn("long")} {
		consumables[name] = "JOB"
	}
	for options, want := range jobs {
		job := submit(options)
		if queues != nil {
			job.Queues = func() []Queue { return queuesFrom(queues) }
		}
		job.Definition = func(name string) (c qconf.Complex) {
			if consumables[name] != "" {
				c = qconf.Complex{Name: name, Consumable: consumables[name]}
			}
			return c
		}
		v := p.Decide(job)
		part, refused := strings.CutPrefix(want, "!")
		if refused && !strings.Contains(v.Refusal, part) ||
			!refused && (v.Refusal != "" || strings.Join(v.Changes, " ") != want) {
			t.Errorf("%s\n  qsub %s: got %q %q, want %q", section, options, v.Refusal, v.Changes, want)
		}
		if again := p.Decide(v.Job); !refused && (again.Refusal != "" || len(again.Changes) > 0) {
			t.Errorf("%s\n  qsub %s: the second time %q %q", section, options, again.Refusal, again.Changes)
		}
	}
}

func siteWithParts() site.Site {
	return site.Site{
		Counts: []site.Count{
			{Name: "gpu", Per: site.PerJob}, site.ProfileCount("1g.10gb"), site.ProfileCount("3g.40gb"), site.ShareCount,
		},
		Layouts: map[string]site.Layout{
			"node01": {HasMIG: true, Instances: map[string]int{"1g.10gb": 7}},
			"node02": {Shares: []site.SharedCard{{Queue: "gpu.share2.q", Card: 2, Bytes: 40 << 30}}},
		},
		Parents: map[string]string{"gpu.h100.q": "gpu.q", "gpu.share2.q": "gpu.q"},
	}
}

func TestPartsOfCardsAreGPUs(t *testing.T) {
	s := siteWithParts()
	s.Parents = nil
	wantVerdicts(t, "queues: {cpu.q: {gpus: forbidden}, gpu.q: {gpus: required, max_gpus: 2, gpu_memory: 24G}}", s, map[string]string{
		"-l mig.1g.10gb=1":          "-q gpu.q",
		"-l gpu_mem=10G":            "-q gpu.q",
		"-pe 8 -l gpu_mem=10G":      "-q gpu.q",
		"-l gpu_mem=0":              "-q cpu.q",
		"-l gpu=1,mig.1g.10gb=2":    "!at most 2 GPUs a job; this job asks for 3",
		"-l mig.1g.10gb=0.5":        "!whole number",
		"-l gpu_mem=lots":           "!a share of a GPU is a size",
		"-l gpu_mem=30G":            "!Ask for -l gpu_mem=24G or less",
		"-q cpu.q -l gpu_mem=1G":    "!cpu.q allows no GPUs; this job asks for 1. gpu.q would take it",
		"-q gpu.q -l mig.1g.10gb=0": "!only for jobs that use a GPU",
	})
}

func TestCopiesOfAQueueHaveItsLimitsAndRouting(t *testing.T) {
	const all = "gpu.q|gpu.h100.q|gpu.share2.q"
	wantVerdicts(t, "queues: {cpu.q: {gpus: forbidden}, gpu.q: {max_slots: 4}}", siteWithParts(), map[string]string{
		"":                               "-q cpu.q," + all,
		"-l gpu_mem=1G":                  "-q " + all,
		"-q gpu.q":                       "",
		"-q gpu.q -l gpu=1":              "-q " + all,
		"-q gpu.q@node01 -l gpu=1":       "-q " + all + "@node01",
		"-l gpu=1,q=gpu.q":               "-l q=" + all,
		"-q gpu.q,gpu.h100.q -l gpu=1":   "",
		"-q gpu.h100.q -pe 5 -l gpu=1":   "!gpu.q allows at most 4 slots",
		"-q *share* -pe 5 -l gpu_mem=1G": "!gpu.q allows at most 4 slots",
	})
	wantVerdicts(t, "queues: {gpu.q: {max_slots: 4}, gpu.h100.q: {max_slots: 2}}", siteWithParts(), map[string]string{
		"-q gpu.q -pe 2 -l gpu=1": "-q " + all,
		"-q gpu.q -pe 3 -l gpu=1": "-q gpu.q|gpu.share2.q",
		"-pe 3 -l gpu=1":          "-q gpu.q|gpu.share2.q",
		"-q gpu.h100.q -pe 3":     "!gpu.h100.q allows at most 2 slots",
	})
}

func TestDefaultsForEachGPU(t *testing.T) {
	const defaults = "defaults: {memory: 1G, memory_per_gpu: 32G, slots_per_gpu: 4, parallel_environment: smp}"
	s := siteWithParts()
	s.Parents = nil
	wantVerdicts(t, defaults, s, map[string]string{
		"":                           "-l h_vmem=1G",
		"-l gpu=2":                   "-pe smp 8 -l h_vmem=8G",
		"-l gpu=1,h_vmem=8G":         "-pe smp 4 -l h_vmem=2G",
		"-l gpu=1 -pe 2":             "-l h_vmem=16G",
		"-l gpu=1,scratch=1":         "-pe smp 4 -l h_vmem=8G",
		"-l gpu=1,cuda.model=*h100*": "-pe smp 4 -l h_vmem=8G",
		"-l gpu=1,licence=1":         "-l h_vmem=32G",
		"-l gpu=1,unknown=1":         "-l h_vmem=32G",
		"-l gpu=1 -ar 3":             "",
		"-l gpu_mem=1G":              "-l h_vmem=1G",
		"-l mig.1g.10gb=1":           "-l h_vmem=1G",
	})
	wantVerdicts(t, defaults+", memory_per: job, queues: {a.q: {max_slots: 6, max_memory: 48G, max_gpus: 2}}", s, map[string]string{
		"-l gpu=1":           "-pe smp 4 -l h_vmem=32G -q a.q",
		"-l gpu=2":           "-pe smp 6 -l h_vmem=48G -q a.q",
		"-l gpu=1,h_vmem=8G": "-pe smp 4 -q a.q",
		"-l gpu=3":           "!at most 2 GPUs",
		"-l gpu=1 -q b.q":    "",
	})
	bySlots := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerSlot}}, SlotQueues: []string{"slots.q"}}
	wantVerdicts(t, defaults+", queues: {slots.q: {}}", bySlots, map[string]string{
		"-l gpu=2":   "-pe smp 8 -l gpu=0.25 -l h_vmem=8G -q slots.q",
		"-q slots.q": "-l h_vmem=32G",
	})
}
