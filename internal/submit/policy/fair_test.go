package policy

import (
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// queuesFrom reads lines such as "all.q BATCH INFINITY": a name, a qtype and an h_rt.
func queuesFrom(lines []string) []Queue {
	var objects []cluster.Object
	for _, line := range lines {
		words := strings.Fields(line)
		object := cluster.Object{}.With("qname", words[0]).With("qtype", words[1]).With("h_rt", words[2])
		objects = append(objects, object)
	}
	return QueuesOf(objects)
}

func TestRoutingKnowsTheKindOfJob(t *testing.T) {
	const both = "defaults: {runtime: 8h}, queues: {all.q: {}, short.q: {max_runtime: 1h}}"
	gpus := site.New("gpu")
	wantVerdicts(t, both, gpus, map[string]string{
		"-l gpu=1":                     "-l h_rt=8:00:00 -q all.q",
		"-by qrsh -l gpu=1":            "-l h_rt=1:00:00 -q all.q,short.q",
		"-by qrsh -l gpu=1,h_rt=4:0:0": "-q all.q", // which works with -now n
		"-by qrsh -q all.q":            "-l h_rt=8:00:00",
	}, "all.q BATCH INFINITY", "short.q INTERACTIVE INFINITY")
	// A host that may not read the queues keeps an interactive job's choices open.
	wantVerdicts(t, both, gpus, map[string]string{"-by qrsh": "-l h_rt=1:00:00 -q all.q,short.q"})
	wantVerdicts(t, both, gpus, map[string]string{"-by qrsh": "-l h_rt=8:00:00 -q all.q"},
		"all.q BATCH,[node01=INTERACTIVE] INFINITY", "short.q INTERACTIVE INFINITY")

	// The limit is only Grid Engine's own.
	queues := []string{"all.q BATCH 48:0:0", "short.q INTERACTIVE 0:30:0,[node01=1:0:0]"}
	wantVerdicts(t, "defaults: {runtime: 3d}", gpus, map[string]string{
		"": "-l h_rt=48:00:00", "-by qrsh": "-l h_rt=1:00:00",
	}, queues...)
	wantVerdicts(t, "defaults: {runtime: 8h}, queues: {all.q: {}, short.q: {}}", gpus, map[string]string{
		"":           "-l h_rt=8:00:00 -q all.q,short.q",
		"-by qrsh":   "-l h_rt=1:00:00 -q all.q,short.q",
		"-q short.q": "-l h_rt=1:00:00",
	}, queues...)

	// The interactive queue is the roomier one.
	wantVerdicts(t, "defaults: {runtime: 8h}, queues: {all.q: {max_runtime: 4h}, day.q: {max_runtime: 1d}}", gpus,
		map[string]string{
			"":              "-l h_rt=4:00:00 -q all.q,day.q",
			"-by qrsh":      "-l h_rt=4:00:00 -q all.q,day.q",
			"-l h_rt=5:0:0": "!all.q allows at most 4:00:00",
		}, "all.q BATCH INFINITY", "day.q INTERACTIVE INFINITY")
}

func TestAShareIsRoutedByTheTypeOfItsOwnQueue(t *testing.T) {
	s := site.New("gpu").WithCount(site.ShareCount)
	s.Parents = map[string]string{"all.share0.q": "all.q"}
	s.Layouts = map[string]site.Layout{"n": {Shares: []site.SharedCard{{Queue: "all.share0.q", Bytes: 80 << 30}}}}
	wantVerdicts(t, "defaults: {runtime: 8h}, queues: {all.q: {max_runtime: 4h}, day.q: {}}", s, map[string]string{
		"-by qrsh -l gpu_mem=5G": "-l h_rt=4:00:00 -q all.q|all.share0.q,day.q",
		"-by qrsh -l gpu=1":      "-l h_rt=8:00:00 -q day.q",
	}, "all.q BATCH INFINITY", "all.share0.q BATCH,INTERACTIVE INFINITY", "day.q BATCH,INTERACTIVE INFINITY")
}

func TestInteractiveJobsHaveRulesOfTheirOwn(t *testing.T) {
	wantVerdicts(t, "defaults: {runtime: 8h, memory: 4G}, queues: {a.q: {}, b.q: {}}, "+
		"interactive: {max_gpus: 1, max_runtime: 4h, defaults: {runtime: 1h}}", site.New("gpu"), map[string]string{
		"-l gpu=2":          "-l h_rt=8:00:00 -l h_vmem=4G -q a.q,b.q",
		"-by qrsh -l gpu=1": "-l h_rt=1:00:00 -l h_vmem=4G -q a.q,b.q",
		"-by qrsh -l gpu=2": "!interactive use allows at most 1 GPU a job; this job asks for 2. " +
			"Ask for 1 GPU or fewer in all, or submit it with qsub",
		"-by qrsh -q other.q -l h_rt=5:0:0": "!at most 4:00:00",
		"-q other.q -l h_rt=5:0:0":          "",
	})
}

func TestTiersHoldForEveryProject(t *testing.T) {
	const tiers = "tiers: [{%s: short, max_runtime: 4h}, {%s: long, max_runtime: 7d, max_gpus: 1}]"
	wantVerdicts(t, strings.ReplaceAll(tiers, "%s", "project"), site.New("gpu"), map[string]string{
		"-P vision -l gpu=2":            "-l h_rt=4:00:00",
		"-P vision -l gpu=2,h_rt=9:0:0": "!No tier takes this job",
		"-l h_rt=60":                    "-P short",
	})
	wantVerdicts(t, strings.ReplaceAll(tiers, "%s", "name"), site.New("gpu"), map[string]string{
		"-l h_rt=60": "", "-l gpu=2,h_rt=5:0:0": "!tier short allows at most 4:00:00",
	})
	section := "require_project: true, " + strings.ReplaceAll(tiers, "%s", "project")
	wantVerdicts(t, section, site.New("gpu"), map[string]string{
		"-l h_rt=60": "!Add -P", "-q other.q": "!Add -P", "-P vision -l h_rt=60": "", "-by client -l h_rt=60": "",
	})
}

func TestJobsRequestWhatTheQuotasCount(t *testing.T) {
	const section = "gpus_at_once: {users: {other: 2, bob: 8}, projects: {vision: 4}, tiers: {long: 3}}, " +
		"tiers: [{name: short, max_runtime: 1h}, {name: long}]"
	s := site.New("gpu").WithCount(site.ShareCount).WithCount(site.Count{Name: "mig.1g.10gb", Profile: "1g.10gb"})
	s.Layouts = map[string]site.Layout{
		"n": {Instances: map[string]int{"1g.10gb": 7}, Shares: []site.SharedCard{{Bytes: 80 << 30}}},
	}
	wantVerdicts(t, section, s, map[string]string{
		"-l h_rt=60":                           "",
		"-l h_rt=60,gpu=2":                     "-l gpus_held=2",
		"-l h_rt=60,gpu=2,gpus_held=0":         "-l gpus_held=2",
		"-l h_rt=60,gpu_mem=5G":                "-l gpus_held=1",
		"-l h_rt=60,gpu=1,mig.1g.10gb=1":       "-l gpus_held=2",
		"-l gpu=1 -q other.q":                  "-l gpus_held=1",
		"-l gpu=3 -ar 1":                       "",
		"-l h_rt=2:0:0,gpu=1":                  "-l gpus_held=1,gpus_held.long=1",
		"-l h_rt=60,mig.1g.10gb=3":             "!alice may hold 2 GPUs at once; this job asks for 3",
		"-u bob -l h_rt=60,gpu=5":              "-l gpus_held=5",
		"-u bob -P vision -l h_rt=60,gpu=5":    "!project vision may hold 4 GPUs",
		"-u bob -P vision -l h_rt=2:0:0,gpu=4": "!tier long may hold 3 GPUs",
	})
	wantVerdicts(t, "gpus_per: slot, gpus_at_once: {users: {alice: 2}}", site.New("gpu"), map[string]string{
		"-pe 3 -l gpu=0.333": "-l gpus_held=1", "-pe 1-8 -l gpu=1": "slots 1-2 -l gpus_held=2", "-u bob -l gpu=4": "",
	})

	p, _ := parse("gpus_at_once: {users: {other: 2}}")
	job := submit("-l gpu=1")
	job.Definition = func(string) qconf.Complex { return qconf.Complex{} }
	if v := p.Decide(job); v.Refusal != "" || len(v.Changes) > 0 {
		t.Errorf("before setup has added the complex: %q %q", v.Refusal, v.Changes)
	}
	job.LacksComplexes, job.AtClient = func() bool { return true }, true
	if v := p.Decide(job); v.Refusal != "" || len(v.Changes) > 0 {
		t.Errorf("at a client that may not read the complexes: %q %q", v.Refusal, v.Changes)
	}
}

func TestDefaultMemorySpoilsNoRequest(t *testing.T) {
	for section, jobs := range map[string]map[string]string{
		"queues: {a.q: {max_memory: 10G}}": {
			"-pe 1-8":        "-l h_vmem=1.25G -q a.q",
			"-q a.q -pe 1-8": "-l h_vmem=1.25G",
			"-pe 1-1000":     "-l h_vmem=256M slots 1-40 -q a.q",
			"-pe 1-9999999":  "-l h_vmem=1G slots 1-10 -q a.q",
		},
		"queues: {a.q: {max_memory: 8G, max_slots: 4}}": {"-pe 1-9999999": "-l h_vmem=2G slots 1-4 -q a.q"},
		"defaults: {memory: 2G}, queues: {a.q: {max_memory: 10G}}": {
			"-pe 1-8": "-l h_vmem=1.25G -q a.q", "-pe 1-4": "-l h_vmem=2G -q a.q",
		},
		"defaults: {memory: 4G}, queues: {a.q: {min_memory: 64G}}": {"-pe 1-8": "-l h_vmem=64G -q a.q"},
		"memory_per: job, defaults: {memory: 4G}, queues: {a.q: {max_slots: 4}, big.q: {min_memory: 64G}}": {
			"-pe 1-8": "-l h_vmem=4G slots 1-4 -q a.q",
		},
		"defaults: {memory: 2G}, tiers: [{name: a, max_memory: 8G}]": {"-pe 1-8": "-l h_vmem=1G"},
		"memory_per: job, defaults: {memory: 2G}, queues: {a.q: {min_memory_per_slot: 1G}}": {
			"-pe 1-2": "-l h_vmem=2G -q a.q", "-pe 4-8": "-l h_vmem=8G -q a.q",
		},
		"defaults: {memory: 2G}, queues: {a.q: {min_memory: 1G}}, reservations: {7: {max_memory: 1T}}": {
			"-ar 7": "", "-ar 8 -pe 4": "", "-ar 7 -l h_vmem=2T": "!reservation 7 allows at most 1T",
		},
	} {
		wantVerdicts(t, section, site.New("gpu"), jobs)
	}
}

func TestAddressSpaceIsLimitedOnlyWhereItIsNamed(t *testing.T) {
	booked := cluster.State{}
	booked.Complexes, _ = qconf.ParseComplexes("h_vmem h_vmem MEMORY <= YES YES 0 0\nh_rss h_rss MEMORY <= YES NO 0 0\n" +
		"gpu gpu INT <= YES JOB 0 0\n")
	for complexName, want := range map[string]struct {
		change     string
		mismatches int
	}{`""`: {"-l h_rss=2G", 1}, "h_rss": {"-l h_rss=2G", 0}, "h_vmem": {"-l h_vmem=2G", 0}} {
		p, err := parse("defaults: {memory: 2G}, memory_complex: " + complexName)
		if err != nil {
			t.Fatal(err)
		}
		got, mismatches := strings.Join(p.Decide(submit("")).Changes, " "), p.Mismatches(booked)
		if got != want.change || len(mismatches) != want.mismatches {
			t.Errorf("%s: %q, %v", complexName, got, mismatches)
		}
	}
}
