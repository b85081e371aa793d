package accounting

import (
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/usage"
)

const gib = 1 << 30

// card is one of 80G that was sampled 100 times.
func card(mean float64, peakGiB uint64) usage.GPU {
	return usage.GPU{
		Model: "H100", Memory: 80 * gib, Figures: figures(mean, peakGiB*gib, 0), Samples: 100,
		BusySamples: int(mean),
	}
}

func run(host string, task int, gpus ...usage.GPU) usage.Record {
	return usage.Record{
		Version: 2, Host: host, Job: 7, Task: task, User: "alice", Start: at("2026-11-03"), Seconds: 7200,
		GPUs: gpus,
	}
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func someChoices() Choices {
	layouts := map[string]site.Layout{"parts": {
		Instances: map[string]int{"1g.10gb": 2, "3g.40gb": 1}, Shares: []site.SharedCard{{Bytes: 20 * gib}},
	}}
	return ChoicesOf(site.Site{Layouts: layouts}, site.Offers{
		{Host: "small", Reporting: true, Cards: 1, Reported: site.Kind{Model: "L4", Memory: 24 * gib}},
		{Host: "down", Cards: 1, Reported: site.Kind{Model: "T4", Memory: 16 * gib}},
		{Host: "parts", Reporting: true, Cards: 2, MIG: 1, Reported: site.Kind{Model: "A30", Memory: 24 * gib}},
	})
}

func TestAdvice(t *testing.T) {
	busy, idle := card(95, 70), card(0, 0)
	fresh := with(idle, func(g *usage.GPU) { g.Samples = 2 })
	share := func(peakGiB uint64) usage.GPU {
		return usage.GPU{
			Share: true, Memory: 16 * gib, Figures: usage.Figures{PeakMemory: new(peakGiB * gib)}, Samples: 9,
			BusySamples: 9,
		}
	}
	one := func(gpus ...usage.GPU) []usage.Record { return []usage.Record{run("a", 1, gpus...)} }
	changed := func(r usage.Record, change func(*usage.Record)) []usage.Record {
		return []usage.Record{with(r, change)}
	}
	ended := func(host string, task int) usage.Record {
		return with(run(host, task, idle), func(r *usage.Record) { r.EndedIdle = "job 15 waited" })
	}
	for name, c := range map[string]struct {
		runs        []usage.Record
		kinds, says string
	}{
		"well used": {one(busy, busy), "", ""},
		"two of four": {
			one(busy, idle, busy, idle), "unused", "2 of its 4 GPUs were never used. Request 2,",
		},
		"one only holds data": {one(busy, card(0, 60)), "", ""},
		"none":                {one(idle), "unused", "Its GPU was never used."},
		"none so far": {
			changed(run("a", 1, idle, idle), func(r *usage.Record) {
				r.Running, r.Start = true, time.Now().Add(-2*time.Hour)
			}),
			"unused", "Its 2 GPUs have not been used so far.",
		},
		"a new task beside one that wastes": {
			[]usage.Record{run("a", 1, busy, idle), run("a", 2, fresh, fresh)}, "unused", "Request 1,",
		},
		"a new task beside an unused one": {
			[]usage.Record{run("a", 1, idle), run("a", 2, fresh)}, "unused",
			"never used, and the others have too few samples.",
		},
		"a host that is gone": {changed(run("a", 1, with(busy, func(g *usage.GPU) { g.History = "80 0 0 0" })),
			func(r *usage.Record) { r.Running, r.Start = true, at("2020-01-01") }),
			"stale", "last seen running at 2020-01-01"},
		"one host of two": {
			[]usage.Record{run("a", 1, busy), run("b", 1, idle)}, "unused",
			"1 of its 2 GPUs was never used (b).",
		},
		"each task of an array": {
			[]usage.Record{run("a", 1, busy, idle), run("a", 2, busy, idle)}, "unused", "Request 1,",
		},
		"no task on the other host": {
			changed(run("a", 1, busy), func(r *usage.Record) { r.Hosts = 2 }), "unseen_hosts",
			"only 1 of its 2 hosts",
		},
		"a task on each host": {
			append(changed(run("b", 1, busy), func(r *usage.Record) { r.Hosts = 2 }), run("a", 1, busy)), "",
			"",
		},
		"too short": {one(fresh), "few_samples", ""},
		"small and busy": {
			one(card(95, 5)), "smaller", "It would have fitted a card of 24G (-l cuda.model=L4).",
		},
		"small and slow": {
			one(card(10, 5)), "mostly_idle smaller",
			"L4), or a MIG instance (-l mig.1g.10gb=1), or a share (-l gpu_mem=7G).",
		},
		"no room to spare": {one(card(95, 22)), "", ""},
		"too large a share": {
			one(share(2)), "smaller", "fitted a MIG instance (-l mig.1g.10gb=1), or a share (-l gpu_mem=3G).",
		},
		"too small a share": {one(share(17)), "over_share", "17G, more than its share of 16G"},
		"idle at its end": {
			one(with(card(20, 70), func(g *usage.GPU) { g.History = "80 0 0 0" })), "idle_at_end",
			"the last 1h00m",
		},
		"a failed card": {changed(run("a", 1, idle), func(r *usage.Record) {
			r.Incidents = []string{"GPU 0 failed: lost"}
		}),
			"failed failed", "a: GPU 0 failed: lost."},
		"free time": {
			one(busy, with(busy, func(g *usage.GPU) { g.Failed = true })), "not_charged",
			"2.00 GPU hours are not charged (a).",
		},
		"the charge": {
			one(busy, with(busy, func(g *usage.GPU) { g.Failed = true })), "not_charged",
			": 4.00 GPU hours, charged as 2.00, 5% idle",
		},
		"no other charge": {one(busy), "", ": 2.00 GPU hours, 5% idle"},
		"ended on two hosts": {
			[]usage.Record{ended("a", 1), ended("b", 1)}, "ended_idle unused", "It was ended because job 15 waited. ",
		},
		"an ended task": {[]usage.Record{ended("a", 3)}, "ended_idle unused", "Task 3 was ended because job 15"},
		"ended tasks": {
			[]usage.Record{ended("a", 2), ended("a", 3)}, "ended_idle unused",
			"2 tasks were ended for idle cards, task 2 because job 15",
		},
		"a crash": {changed(run("a", 1, busy), func(r *usage.Record) { r.CutShort = true }), "cut_short", ""},
		"version 1": {
			changed(run("a", 1, usage.GPU{}, usage.GPU{Index: 1}), func(r *usage.Record) {
				r.Version, r.Figures = 1, figures(40, gib, 0)
			}),
			"", "0,1  not recorded  40%",
		},
	} {
		report, _ := NewJobReport(spool.JobID{Number: 7}, c.runs, someChoices(), &Price{})
		var kinds []string
		for _, advice := range report.Advice {
			kinds = append(kinds, advice.Kind)
		}
		if page := report.Text(false, false); strings.Join(kinds, " ") != c.kinds || !strings.Contains(page, c.says) {
			t.Errorf("%s: %v\n%s", name, kinds, page)
		}
	}
}

func TestLargeArrayShowsItsWorstTasks(t *testing.T) {
	var runs []usage.Record
	for task := 1; task <= 50; task++ {
		runs = append(runs, run("a", task, card(float64(100-task), 70)))
	}
	runs[2].CutShort = true
	runs = append(runs, with(run("a", 1, card(0, 0)), func(r *usage.Record) { r.User, r.Start = "bob", at("2026-10") }))
	report, _ := NewJobReport(spool.JobID{Number: 7}, runs, Choices{}, &Price{})
	page := report.Text(false, false)
	for _, want := range []string{
		"of alice: 100.00 GPU hours",
		"task 3 on a: H100",
		"task 44 on",
		"task 50 on",
		"8 of 50 runs",
		"1 record of an earlier job",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
	some, all := strings.Count(page, "UTILISATION"), strings.Count(report.Text(true, false), "UTILISATION")
	if some != MaxRuns || all != 50 {
		t.Errorf("%d and %d runs", some, all)
	}
	task, found := NewJobReport(spool.JobID{Number: 7, Task: 9}, runs, Choices{}, &Price{})
	if !found || len(task.Runs) != 1 {
		t.Errorf("%+v", task)
	}
}

func TestJobThatWentWrongMayHaveRunElsewhere(t *testing.T) {
	crashed := with(run("b", 1, card(0, 0)), func(r *usage.Record) { r.CutShort = true })
	again := with(run("a", 1, card(0, 0)), func(r *usage.Record) { r.Start = r.Start.Add(3 * time.Hour) })
	for want, runs := range map[bool][]usage.Record{false: {crashed}, true: {crashed, again}} {
		if report, _ := NewJobReport(spool.JobID{Number: 7}, runs, Choices{}, &Price{}); report.IsComplete() != want {
			t.Errorf("%d runs: complete is not %v", len(runs), want)
		}
	}
}
