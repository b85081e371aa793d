package policy

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/yamlfile"
)

// parse takes the policy section in flow style; it begins on line 2.
func parse(section string) (*Policy, error) {
	if !strings.Contains(section, "memory_complex") {
		section = "memory_complex: h_vmem, " + section
	}
	file, err := yamlfile.Parse("c.yaml", []byte("version: 1\npolicy: {"+section+"}"))
	if err != nil {
		return nil, err
	}
	return Read(config.Config{Consumable: "gpu", File: file})
}

// submit reads options like those of qsub, with -pe for a bare range, and "-by qrsh" or "-by client".
func submit(options string) Job {
	job := Job{User: User{Name: "alice", Group: "staff", OtherGroups: func(string) []string { return []string{"lab"} }}}
	fields := map[string]*string{
		"-l":        &job.Global.Resources,
		"-q":        &job.Global.Queues,
		"-masterq":  &job.Master.Queues,
		"-master-l": &job.Master.Resources,
		"-slave-l":  &job.Slave.Resources,
		"-slaveq":   &job.Slave.Queues,
		"-P":        &job.Project,
		"-ar":       &job.Reservation,
		"-r":        &job.Rerun,
		"-m":        &job.MailWhen,
		"-M":        &job.MailTo,
		"-u":        &job.User.Name,
	}
	for words := strings.Fields(options); len(words) > 0; words = words[2:] {
		if words[0] == "-by" {
			job.Interactive, job.AtClient = words[1] == "qrsh", words[1] == "client"
		} else if words[0] != "-pe" {
			*fields[words[0]] = words[1]
		} else if n, _ := fmt.Sscanf(words[1], "%d-%d", &job.MinSlots, &job.MaxSlots); n == 1 {
			job.MaxSlots = job.MinSlots
		}
	}
	return job
}

func TestVerdicts(t *testing.T) {
	for section, jobs := range map[string]map[string]string{
		"queues: {all.q: {max_gpus: 1}, empty.q: {users: }}": {
			"-q [[:alpha:]]ll.q -l gpu=4": "!all.q allows at most 1 GPU",
			"-q [[=a=]]ll.q -l gpu=4":     "!allows at most 1 GPU",
			"-ar 1 -l gpu=1":              "-q !(empty.q)",
			"-q empty.q":                  "!empty.q is",
		},
		"defaults: {runtime: 90m, memory: 2G, rerun: no, mail_domain: x.org, submit_hosts: ['login*']}": {
			"": "-l h_rt=1:30:00 -l h_vmem=2G -r n",
			"-l h_rt=5,h_vmem=1G -r y -M alice@login":                 "",
			"-l h_rt=5,h_vmem=1G -r y -m e -M alice@login":            "-M alice@x.org",
			"-l h_rt=5,h_vmem=1G -r y -m e -M alice@login1.hpc.x.org": "-M alice@x.org",
			"-l h_rt=5,h_vmem=1G -r y -m e -M alice@elsewhere.net":    "",
			"-l s_rt=3:0:0,h_vmem=1G -r y":                            "-l h_rt=3:00:00",
			"-ar 3 -l h_vmem=1G -r y":                                 "",
			"-q any.q -l gpu=0.5":                                     "",
			"-l gpu=1.5":                                              "!a GPU count is a whole number",
		},
		"queues: {gpu.q: {gpus: required, max_memory: 10G}, batch.q: {max_memory: 256G}}, defaults: {memory: 4G}": {
			"-q gpu.q -l gpu=1,h_vmem=96G":         "!gpu.q allows at most 10G of memory a job; this job asks for 96G. batch.q would take it: add -q batch.q",
			"-q gpu.q@n1 -l gpu=1,h_vmem=300G":     "!Ask for -l h_vmem=10G or less",
			"-q gpu.q -l gpu=1,h_vmem=10737418241": "!asks for 10737418241",
			"-q gpu.q -l gpu=1,h_vmem=0":           "!asks for no limit",
			"-q gpu.q -l gpu,h_vmem=10g":           "",
			"-q gpu.q -pe 4 -l gpu=0x1,h_vmem=3G":  "!asks for 12G in 4 slots",
			"-q gpu.q -pe 4 -l gpu=1":              "-l h_vmem=2.5G",
			"-q gpu.q -pe 2-64 -l gpu=1,h_vmem=3G": "slots 2-3",
			"-q !batch.q":                          "!only for jobs that use a GPU",
			"-q *@n1":                              "!only for jobs that use a GPU",
			"-q other.q,g*":                        "!only for jobs that use a GPU",
			"-l q=gpu.q":                           "!only for jobs that use a GPU",
			"-masterq gpu.q":                       "!only for jobs that use a GPU",
			"-masterq other.q -pe 2":               "-l h_vmem=4G -q batch.q",
			"-slaveq other.q -pe 2":                "-l h_vmem=4G -q batch.q",
			"-master-l q=other.q -pe 2":            "-l h_vmem=4G -q batch.q",
			"-q other.q -l h_vmem=1T":              "",
			"-l gpu=1":                             "-l h_vmem=4G -q batch.q,gpu.q",
			"-pe 1-9999999 -l gpu=1,h_vmem=8G":     "slots 1-32 -q batch.q",
			"-l h_vmem=257G":                       "!No queue takes this job. The nearest: batch.q allows at most 256G",
			"-q gpu.q -pe 3 -master-l gpu=1,h_vmem=2G -slave-l h_vmem=5G": "!asks for 12G",
			"-q gpu.q -pe 2 -master-l gpu=1,h_vmem=2G":                    "-l h_vmem=4G",
		},
		"memory_complex: mem_free, memory_per: job, shortcuts: {g: gpu}, " +
			"queues: {a.q: {min_slots: 2, max_memory_per_slot: 4G, min_memory: 1G, min_runtime: 1m}}": {
			"-pe 1-8 -l mf=12G,h_rt=60": "slots 3-8 -q a.q",
			"-pe 2 -l mf=12G":           "!at most 4G of memory a slot; this job asks for 6G. Ask for -l mem_free=8G or less, or for more slots",
			"-l mf=2G":                  "!needs at least 2 slots",
			"-pe 2 -l mf=512M":          "!needs at least 1G",
			"-pe 2 -l h_rt=0:0:59":      "!needs at least 0:01:00",
			"-pe 2":                     "-l mem_free=8G -q a.q",
			"-pe 2 -l g=0.1":            "!whole number",
		},
		"gpus_per: slot, queues: {a.q: {max_gpus: 4, models: [Tesla_T4], gpu_memory: 16G, max_runtime_without_gpu: 4h, " +
			"by_gpus: {1: {max_memory: 2G}, 3: {max_memory: 9G}}}}": {
			"-pe 1-8 -l gpu=1,h_vmem=1G":     "slots 1-4 -q a.q",
			"-pe 2 -l gpu=1,h_vmem=5G":       "!at most 9G of memory a job with 2 GPUs",
			"-pe 3 -l gpu=2":                 "!at most 4 GPUs a job; this job asks for 6",
			"-l gpu=1,cuda.model=*v100*|*t4": "-l h_vmem=2G -q a.q",
			"-l gpu=1,cuda.model=*v100*":     "!has only Tesla_T4",
			"-l gpu=1,cuda.mem=17G":          "!GPUs of at most 16G",
			"":                               "-l h_rt=4:00:00 -q a.q",
			"-l h_rt=infinity":               "!4:00:00 of run time without a GPU; this job asks for no limit",
		},
		"queues: {a.q: {users: [bob]}, b.q: {groups: lab}, c.q: {groups: [staff], gpus: forbidden}}": {
			"":                "-q b.q,c.q",
			"-q a.q":          "!a.q is not open to alice. b.q or c.q would take it",
			"-q c.q -l gpu=1": "!allows no GPUs",
		},
		"defaults: {runtime: 1d}, tiers: [{project: vip, users: bob}, {project: short, max_runtime: 4h}, {project: long, max_runtime: 7d, max_gpus: 1}]": {
			"-l h_rt=60":                "-P short",
			"-u bob -l h_rt=60":         "-P vip",
			"":                          "-l h_rt=24:00:00 -P long",
			"-l gpu=2":                  "-l h_rt=4:00:00 -P short",
			"-P short":                  "-l h_rt=4:00:00",
			"-P other -l h_rt=9999:0:0": "!No tier takes this job",
			"-P vip":                    "!not open to alice",
			"-P short -l h_rt=5:0:0":    "!Project long would take it",
			"-l h_rt=200:0:0":           "!No tier takes this job",
		},
		"queues: {a.q: {max_slots: 2, max_runtime: 1h}}, reservations: {7: {max_slots: 8}}": {
			"-ar 7 -q a.q -pe 8": "",
			"-ar 7 -pe 9":        "!reservation 7 allows at most 8 slots",
			"-ar 8 -pe 2":        "",
			"-ar 8 -pe 3":        "!at most 2 slots",
		},
		"blocked_users: [bob], maintenance: {message: Back soon, exempt: [root]}": {
			"-u bob": "!bob may not submit", "-q any.q": "!Back soon", "-u root": "",
		},
	} {
		wantVerdicts(t, section, site.New("gpu"), jobs)
	}
}

func TestContradictionsAreErrors(t *testing.T) {
	for section, want := range map[string]string{
		"queues: {a.q: {max_memory: 1G,\n min_memory: 2G}}":                      "c.yaml:3: policy.queues.a.q.min_memory: 2G is more than max_memory, 1G",
		"queues: {a.q: {gpus: forbidden, models: [T4]}}":                         "GPUs are forbidden",
		"queues: {a.q: {gpus: required, max_runtime_without_gpu: 1h}}":           "GPUs are required",
		"queues: {a.q: {max_gpus: 2, by_gpus: {4: {max_slots: 1}}}}":             "4 is more than max_gpus",
		"queues: {a.q: {min_slots: 4, min_memory_per_slot: 2G, max_memory: 4G}}": "max_memory over min_slots",
		"queues: {a.q: {max_runtime: 1h}}, defaults: {runtime: 2h}":              "longer than any queue allows",
		"queues: {'*.q': {}}":                                             "without wildcards",
		"queues: {a.q: {max_memory: 10GB}}":                               `"10GB" is not a size`,
		"queues: {a.q: {max_memory: 10}}":                                 `"10" is not a size`,
		"queues: {a.q: {max_gpus: 0}}":                                    "at least 1",
		"tiers: [{project: a}, {project: a}]":                             "a is a tier already",
		"tiers: [{max_runtime: 1h}]":                                      "needs the name of a project",
		"reservations: {soon: {}}":                                        "reservation's number",
		"blocked_users: bob, maintenance: {exempt: bob}":                  "both exempt and blocked",
		"defaults: {rerun: true}":                                         "would overrule it",
		"defaults: {slots_per_gpu: 4}":                                    "slots need a parallel environment",
		"defaults: {parallel_environment: smp}":                           "only for slots_per_gpu",
		"defaults: {memory_per_gpu: 2G}, queues: {a.q: {max_memory: 1G}}": "more than any queue allows",
		"queues: {a.q: {max_gpus: }}":                                     "max_gpus: it has no value",
		"queues: {a.q: {users: -alice}}":                                  "begins with a dash",
		"queues: {a.q: {users: [“alice”]}}":                               "has quotes in it",
		"blocked_users: ['ali*']":                                         "is not one name",
		"tiers: [{project: a, groups: ['@lab']}]":                         "is not one name",
		"tiers: [{name: a, project: b}]":                                  "or else a name of its own",
		"interactive: {max_runtime: 1h, defaults: {runtime: 2h}}":         "interactive.defaults.runtime: 2:00:00 is more than",
		"interactive: {defaults: {slots_per_gpu: 2}}":                     "slots need a parallel environment",
		"interactive: {users: ['*']}":                                     "is not one name",
		"gpus_at_once: {users: {'*': 2}}":                                 "or other for each of the rest",
		"gpus_at_once: {users: {bob: }}":                                  "it has no value",
		"gpus_at_once: {tiers: {long: 2}}":                                "one of the tiers",
		"mode: strict":                                                    "expected one of [enforce warn]",
	} {
		if _, err := parse(section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}

// Whatever slots and queue the scheduler picks for an accepted job, it would be accepted
// unchanged had it asked for just those.
func TestCorrectedJobsKeepTheRules(t *testing.T) {
	loaded, err := config.Load("../../../examples/policy-campus.yaml", "")
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		p, err := Read(loaded)
		if err != nil {
			t.Fatal(err)
		}
		p.MemoryPer = rapid.SampledFrom([]site.Per{site.PerJob, site.PerSlot}).Draw(t, "memory")
		p.GPUsPer = rapid.SampledFrom([]site.Per{site.PerJob, site.PerSlot}).Draw(t, "GPUs")
		least := rapid.IntRange(1, 40).Draw(t, "least")
		v := p.Decide(submit(fmt.Sprintf("-pe %d-%d -l a=x%s", least, least+rapid.IntRange(0, 80).Draw(t, "more"),
			rapid.StringMatching(`(,gpu=[0-5])?(,mf=[1-9][0-9]{0,2}G)?(,h_rt=[1-9][0-9]?:0:0)?( -q (t4|small|h100|\*)\.q)?`).Draw(t, "request"))))
		for slots := v.Job.MinSlots; v.Refusal == "" && slots <= v.Job.MaxSlots; slots++ {
			for queue := range strings.SplitSeq(v.Job.Global.Queues, ",") {
				job := v.Job
				job.MinSlots, job.MaxSlots, job.Global.Queues = slots, slots, queue
				if again := p.Decide(job); again.Refusal != "" || len(again.Changes) > 0 {
					t.Fatalf("%+v: %q %q", job, again.Refusal, again.Changes)
				}
			}
		}
	})
}

func TestListsOfNamesAsPeopleTypeThem(t *testing.T) {
	for _, users := range []string{`"bob, alice"`, `"bob alice"`, `["bob,alice"]`, `"bob; alice,"`} {
		p, err := parse("blocked_users: " + users)
		if err != nil || p.Decide(submit("")).Refusal == "" {
			t.Errorf("%s blocks nobody: %v", users, err)
		}
	}
	p, err := parse(`queues: {a: {groups: "domain users, lab", models: "Tesla T4, H100"}}, maintenance: {message: m, exempt: "bob, alice"}`)
	got := fmt.Sprintf("%q %q %q", p.Queues["a"].Groups, p.Queues["a"].Models, p.Decide(submit("")).Refusal)
	if err != nil ||
		got != `["domain users" "lab"] ["Tesla T4" "H100"] ""` {
		t.Error(got, err)
	}
}

func TestRequestsHaveNoTerabytes(t *testing.T) {
	if got := Size(1 << 40).request(); got != "1024G" {
		t.Error(got)
	}
}

func TestComplexesOwnDefaults(t *testing.T) {
	for section, want := range map[string]string{
		"queues: {a: {max_memory: 10G, gpus: required}}":         "",
		"queues: {a: {max_memory: 1G}}":                          "-l h_vmem=1G",
		"queues: {a: {max_memory: 10G}}, defaults: {memory: 3G}": "-l h_vmem=3G",
		"queues: {a: {gpus: forbidden}}":                         "a allows no GPUs",
	} {
		p, err := parse(section)
		if err != nil {
			t.Fatal(err)
		}
		job := submit("-q a")
		job.DefaultOf = func(name string) float64 { return map[string]float64{"h_vmem": 2 << 30, "gpu": 1}[name] }
		verdict := p.Decide(job)
		got := strings.Join(verdict.Changes, " ") + verdict.Refusal
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", section, got, want)
		}
	}
}
