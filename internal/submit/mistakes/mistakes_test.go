package mistakes

import (
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

const (
	fourH100 = "gpu=4,cuda.model=NVIDIA_H100_80GB_HBM3,cuda.mem=80G,cuda.cc=9.0,cuda.version=12080"
	twoT4    = "gpu=2,cuda.model=Tesla_T4,cuda.mem=16G,cuda.cc=7.5,cuda.version=12040"
)

// clusterOf has hosts that are down, with these stored values. Host N is in all.q and qN.q, which
// has the values after a semicolon. The count gpu is charged as given. Only a host without values offers -pe cpus.
func clusterOf(t *testing.T, consumable string, hosts ...string) *model.Cluster {
	complexes, err := qconf.ParseComplexes("#name shortcut type relop requestable consumable default urgency\n" +
		"gpu g DOUBLE <= YES " + consumable + " 0 0\ngpu_mem gpu_mem MEMORY <= FORCED JOB 0 0\n" +
		"mig.1g.10gb mig.1g.10gb INT <= YES JOB 0 0\ncuda.model cuda.model CSTRING == YES NO NONE 0\n" +
		"cuda.mem cuda.mem MEMORY <= YES NO 0 0\ncuda.cc cuda.cc DOUBLE <= YES NO 0 0\n" +
		"cuda.version cuda.version INT <= YES NO 0 0\nslots s INT <= YES YES 1 0\n")
	if err != nil {
		t.Fatal(err)
	}
	state := cluster.State{Complexes: complexes, Environments: []cluster.Object{
		cluster.ParseAssignments("pe_name=smp,allocation_rule=$pe_slots"),
		cluster.ParseAssignments("pe_name=mpi,allocation_rule=$fill_up"),
		cluster.ParseAssignments("pe_name=two,allocation_rule=2"),
	}}
	for i, values := range hosts {
		name, queue := strconv.Itoa(i), cluster.ParseAssignments("slots=16,pe_list=smp mpi two")
		ofHost, ofQueue, _ := strings.Cut(values, ";")
		if ofHost == "" {
			queue = queue.With("pe_list", "smp mpi cpus")
		}
		state.Hosts = append(state.Hosts, cluster.Host{Name: name, Values: cluster.ParseAssignments(ofHost)})
		state.Instances = append(state.Instances, cluster.Instance{Queue: "all.q", Host: name, Object: queue},
			cluster.Instance{Queue: "q" + name + ".q", Host: name, Object: queue.With("complex_values", ofQueue)})
	}
	state.JoinInstances()
	return model.Idle(state, site.New("gpu").WithCount(site.ShareCount).WithCount(site.ProfileCount("1g.10gb")), nil)
}

// jobOf reads options of qsub.
func jobOf(options string) *policy.Job {
	job := &policy.Job{}
	scope := &job.Global
	for words := strings.Fields(strings.ReplaceAll(options, "'", "")); len(words) > 1; words = words[2:] {
		switch words[0] {
		case "-l":
			scope.Resources = words[1]
		case "-q":
			scope.Queues = words[1]
		case "-scope":
			scope = &job.Slave
		case "-pe":
			least, most, _ := strings.Cut(words[2], "-")
			job.Environment, words = words[1], words[1:]
			job.MinSlots, _ = strconv.Atoi(least)
			job.MaxSlots, _ = strconv.Atoi(most)
		}
	}
	return job
}

// wantAdvice takes the end of each job's refusal, or "" for one that passes. The -l that is advised must pass too.
func wantAdvice(t *testing.T, c *model.Cluster, cases map[string]string) {
	t.Helper()
	var finder Finder
	for options, want := range cases {
		got := finder.Find(c, jobOf(options))
		if !strings.HasSuffix(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n got %s\nwant %s", options, got, want)
		}
		_, advice, _ := strings.Cut(got, ". Use ")
		for line := range strings.SplitSeq(advice, " or ") {
			if again := finder.Find(c, jobOf(options+" "+line)); strings.HasPrefix(line, "-") && again != "" {
				t.Errorf("%s: the advice %s is refused: %s", options, line, again)
			}
		}
	}
}

func TestMistakesGetTheLineThatWasMeant(t *testing.T) {
	hosts := clusterOf(t, "JOB", fourH100, twoT4, "", "gpu=0,mig.1g.10gb=7,"+twoT4[6:]+";gpu_mem=16G")
	wantAdvice(t, hosts, map[string]string{
		"-l cuda.mem=80G,h_rt=60":       "would get no GPU (if that is meant, add gpu=0). Use -l gpu=1,cuda.mem=80G",
		"-l cuda.count=2":               "Use -l gpu=2,cuda.count=2",
		"-l g=1,cuda.mem=80":            "cuda.mem=80 is 80 bytes. Use -l gpu=1,cuda.mem=80G",
		"-l gpu=1,cuda.mem=40000":       "Use -l gpu=1,cuda.mem=40000M",
		"-l gpu_mem=10":                 "gpu_mem=10 is 10 bytes. Use -l gpu_mem=10G",
		"-l gpu_mem=40G":                "A host has at most gpu_mem=16G. Use -l gpu_mem=16G",
		"-l gpu=1,gpu_mem=20G":          "gpu_mem asks for a share. Use -l gpu=1,cuda.mem=20G",
		"-l mig.1g.10gb=8":              "Use -l mig.1g.10gb=7",
		"-l gpu=1,cuda.model=h100":      "not the whole name of a model. Use -l gpu=1,cuda.model='*h100*'",
		"-l gpu=1,cuda.model=*h100":     "Use -l gpu=1,cuda.model='*h100*'",
		"-l gpu=1,cuda.model=a100|T4":   "Use -l gpu=1,cuda.model='a100|*t4*'",
		"-l gpu=1,cuda.model=hopper":    "Use -l gpu=1,cuda.model=NVIDIA_H100_80GB_HBM3",
		"-l cuda.model=t4,cuda.mem=16":  "Use -l gpu=1,cuda.model='*t4*',cuda.mem=16G",
		"-l gpu=1,cuda.model=*a100*":    "2 Tesla_T4 of 16G, 4 NVIDIA_H100_80GB_HBM3 of 80G. Use -l gpu=1",
		"-l gpu=4,cuda.model=*t4":       "Use -l gpu=2,cuda.model='*t4' or -l gpu=4",
		"-l gpu=4 -q q1.q":              "Use another -q or -l gpu=2",
		"-l gpu=1 -pe cpus 8":           "-l gpu=1 in -pe cpus. A host has at most 2 Tesla_T4 of 16G, 4 NVIDIA_H100_80GB_HBM3 of 80G. Use another -pe",
		"-l gpu=5 -pe mpi 8":            "Use -l gpu=4",
		"-l gpu=1,cuda.mem=96G":         "Use -l gpu=1,cuda.mem=80G",
		"-l gpu=1,cuda.cc=80":           "Use -l gpu=1,cuda.cc=8.0",
		"-l gpu=1,cuda.cc=10":           "Use -l gpu=1,cuda.cc=9",
		"-l gpu=1,cuda.version=12.4":    "Use -l gpu=1,cuda.version=12040",
		"-l gpu=1,cuda.version=13000":   "",
		"-l gpu=0.5":                    "a part of a GPU. Use -l gpu=1",
		"-pe mpi 4 -scope slave -l g=8": "Use -scope slave -l gpu=4",

		"-l gpu=4,cuda.model=*H100*,cuda.mem=80G": "", "-l gpu=0,cuda.mem=80G": "", "-l gpu": "", "-l gpu=9,gpu=1": "",
		"-l cuda.slow=0": "", "-l gpu=1,cuda.0.freeMem=1T": "", "-l gpu_mem=10G,cuda.model=*t4": "",
		"-l gpu=1,cuda.model=!*t4": "", "-l gpu=1 -pe smp 64": "", "-l gpu=4 -q q*@0": "", "-l gpu=1 -q new.q": "",
		"-l gpu=5 -pe new 8": "",
	})
}

func TestTooManySlotsForTheHostsWithGPUs(t *testing.T) {
	const hosts = "A host has at most 2 Tesla_T4 of 16G, 4 NVIDIA_H100_80GB_HBM3 of 80G. "
	wantAdvice(t, clusterOf(t, "JOB", fourH100, twoT4), map[string]string{
		"-pe two 4 -l gpu=1,cuda.model=*t4": "in -pe two 4. " + hosts + "Use -l gpu=1 or -pe two 2",
	})
}

func TestGPUsForEachSlot(t *testing.T) {
	wantAdvice(t, clusterOf(t, "YES", fourH100, twoT4), map[string]string{
		"-l gpu=1,cuda.model=*t4 -pe smp 4": "Use -l gpu=1 or -pe smp 2",
		"-l gpu=1 -pe mpi 8":                "Use -pe mpi 6",
		"-l gpu=0.5 -pe smp 3":              "Use -l gpu=0.666666",

		"-l gpu=1 -pe mpi 6": "", "-l gpu=1 -pe * 6": "", "-l gpu=1 -pe smp 2-64": "",
		"-l gpu=0.333 -pe smp 3": "", "-l gpu=0.25 -pe smp 1-4": "", "-l gpu=0.5 -pe mpi 3": "",
	})
}

func TestDoubtLetsAJobThrough(t *testing.T) {
	wantAdvice(t, clusterOf(t, "JOB", twoT4, "gpu=4"), map[string]string{
		"-l gpu=4,cuda.model=*a100*,cuda.mem=40G": "", "-l gpu=1,cuda.model=t4": "", "-l gpu=5": "Use -l gpu=4",
	})
	wantAdvice(t, clusterOf(t, "JOB", ""), map[string]string{"-l gpu=9": "", "-l gpu=1,cuda.model=t4": ""})
}

func TestSomeMistakesShowWithoutTheHosts(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Shortcut: "g", Per: site.PerJob}, site.ShareCount}}
	wantAdvice(t, known.Bare(s), map[string]string{
		"-l cuda.mem=80G":            "Use -l gpu=1,cuda.mem=80G",
		"-l g=1,cuda.mem=80":         "Use -l gpu=1,cuda.mem=80G",
		"-l gpu_mem=10":              "Use -l gpu_mem=10G",
		"-l gpu=1,cuda.version=12.4": "Use -l gpu=1,cuda.version=12040",

		"-l gpu=9": "", "-l gpu=1,cuda.model=t4": "", "-l gpu_mem=1T": "", "-l gpu=0.5": "",
	})
	s.Counts[0].Default = 1
	wantAdvice(t, known.Bare(s), map[string]string{"-l cuda.mem=80G": ""})
}

func TestAWordNamesOnlyItsOwnModel(t *testing.T) {
	wantAdvice(t, clusterOf(t, "JOB", "gpu=1,cuda.model=NVIDIA_A10", "gpu=1,cuda.model=NVIDIA_A100-PCIE-40GB", ";"+twoT4),
		map[string]string{
			"-l gpu=1,cuda.model=a10": "Use -l gpu=1,cuda.model=NVIDIA_A10", "-l gpu=2,cuda.model=t4": "='*t4*'",
		})
}
