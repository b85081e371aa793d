package status

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

func cardsOf(t *testing.T, s site.Site, supplies []qstat.Supply, jobs []qstat.Row) Cards {
	t.Helper()
	cards, err := OfCards(new(model.Cluster{Site: s, Supplies: supplies, Jobs: jobs}.Indexed()))
	if err != nil {
		t.Fatal(err)
	}
	return cards
}

// cardOf returns the load values of a healthy card.
func cardOf(index, model string, more ...string) string {
	values := append([]string{"", "name=" + model, "healthy=1", "procs=0", "usedMem=0", "freeMem=80G"}, more...)
	return strings.Join(values, " cuda."+index+".")
}

func wantLines(t *testing.T, table string, lines ...string) {
	t.Helper()
	table = "\n" + regexp.MustCompile(`[ █░]+`).ReplaceAllString(table, " ")
	for _, line := range lines {
		if !strings.Contains(table, "\n"+line+"\n") {
			t.Errorf("missing %q in:%s", line, table)
		}
	}
}

func TestClusterCountsOnlyWhatCanBeHad(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}, QuotaHosts: []string{"quota"}}
	waiting := qstat.Row{Number: 9, Items: []qstat.Item{{Name: "gpu", Value: "1"}}}
	got := cardsOf(t, s, []qstat.Supply{
		testcluster.Host(s, "sound", "cuda.model=T4 gpu=3"),
		testcluster.Host(s, "down", "cuda.model=T4 gpu=3 load_avg="),
		testcluster.Host(s, "faulty", "cuda.model=T4 gpu=3 cuda.unusable=2"),
		testcluster.Host(s, "new", "cuda.model=T4"),
		testcluster.Host(s, "quota", "cuda.model=T4 gpu=3 cuda.unusable=1 cuda.usable=3"),
		testcluster.Host(s, "cpu", "cuda.count=0"),
	}, []qstat.Row{
		waiting,
		waiting,
		{Number: 10},
		testcluster.Running(1, "all.q@sound", "gpu=1"),
		testcluster.Running(2, "all.q@quota", "gpu=1"),
	}).Cluster
	want := Cluster{
		Version: 1,
		Hosts: []ClusterHost{
			{Host: "sound", KindCounts: KindCounts{Model: "T4", Counts: Counts{Free: 3, InUse: 1}}},
			{Host: "down", KindCounts: KindCounts{Model: "T4", Counts: Counts{Unusable: 3}}, Note: "down"},
			{Host: "faulty", KindCounts: KindCounts{Model: "T4", Counts: Counts{Free: 2, Unusable: 2}}},
			{Host: "new", KindCounts: KindCounts{Model: "T4"}, Note: "no capacity"},
			{Host: "quota", KindCounts: KindCounts{Model: "T4", Counts: Counts{Free: 2, InUse: 1, Unusable: 1}}},
		},
		Totals: Totals{WaitingJobs: 1, Models: []Total{{Model: "T4", Hosts: 5, Counts: Counts{Free: 7, InUse: 2, Unusable: 6}}}},
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

// partsOfCards has a host with MIG on, one with a queue for each model, one with shared cards, and one that is only mixed.
func partsOfCards(t *testing.T) Cards {
	s := site.Site{
		Counts: []site.Count{{Name: "gpu"}, site.ProfileCount("1g.10gb"), site.ShareCount},
		Layouts: map[string]site.Layout{
			"mig": {HasMIG: true, Instances: map[string]int{"1g.10gb": 4}},
			"models": {Models: []site.ModelQueue{
				{Queue: "h100.q", Kind: site.Kind{Model: "H100", Memory: 80 << 30}, Cards: 2},
				{Queue: "t4.q", Kind: site.Kind{Model: "T4", Memory: 16 << 30}, Cards: 2},
			}},
			"shared": {Shares: []site.SharedCard{
				{Queue: "share1.q", Card: 1, Bytes: 79 << 30},
				{Queue: "share2.q", Card: 2, Bytes: 79 << 30},
			}},
		},
	}
	for i := range s.Counts {
		s.Counts[i].Per = site.PerJob
	}
	return cardsOf(t, s, []qstat.Supply{
		testcluster.Host(s, "mig", "cuda.model=A100 cuda.count=3 cuda.mig=2 cuda.unusable=1 gpu=1 mig.1g.10gb=3",
			cardOf("2", "A100"),
			cardOf("0", "A100", "instances=v1/1g.10gb:g7:s9728:u0/1g.10gb:g8:s9728:u1024", "jobs=v1/1.1:alice:i7200:m0"),
			cardOf("1", "A100", "instances=v1/1g.10gb:g7:s9728:u0", "reason=drained:_fan")),
		testcluster.Host(s, "models", "@h100.q @t4.q gpu=3",
			cardOf("0", "H100", "jobs=v1/2.1:bob"), cardOf("1", "H100"),
			cardOf("2", "T4"), cardOf("3", "T4", "reason=drained:_fan")),
		testcluster.Host(s, "shared", "cuda.model=H100 cuda.mem=80G cuda.count=3 cuda.unusable=1 gpu=1",
			cardOf("0", "H100"), cardOf("2", "H100", "reason=drained:_fan"),
			cardOf("1", "H100", "jobs=v1/3.1:carol:i3600:s10240:u0/4.1:dan:s20480:u2048/+2")),
		testcluster.Host(s, "mixed", "cuda.model=mixed cuda.count=2 gpu=1",
			cardOf("0", "H100", "jobs=v1/5.1:eve:i59"), cardOf("1", "T4")),
	}, []qstat.Row{
		testcluster.Running(1, "all.q@mig", "mig.1g.10gb=1"),
		testcluster.Running(2, "h100.q@models", "gpu=1"),
		testcluster.Running(3, "share1.q@shared", "gpu_mem=10G"),
		testcluster.Running(4, "share1.q@shared", "gpu_mem=20G"),
		testcluster.Running(5, "all.q@mixed", "gpu=1"),
	})
}

func TestClusterCountsEachKindOfUnit(t *testing.T) {
	wantLines(t, partsOfCards(t).Cluster.Table(false),
		"mig A100 - 1 0 0", "mig mig.1g.10gb 9.5G 1 1 2", // one is on the drained card, and one is gone
		"models H100 80G 1 1 0", "models T4 16G 1 0 1",
		"shared H100 80G 1 0 0", "shared gpu_mem 79G 49G 30G 0 GPU 1", "shared gpu_mem 79G 0 0 79G GPU 2",
		"mixed H100 - 0 1 0 mixed: not by model", "mixed T4 - 1 0 0 mixed: not by model",
		"H100 3 2 2 0 0", "T4 2 2 0 1 0", "mig.1g.10gb 1 1 1 2 0", "gpu_mem 1 49G 30G 79G 0")
}

func TestCardsHaveARowForEachPart(t *testing.T) {
	cards := partsOfCards(t)
	wantLines(t, cards.Table(false),
		"mig 0 A100 0.0/80G - - - - MIG",
		"mig 0/7 mig.1g.10gb 0.0/10G 1.1 alice 2h00m",
		"mig 0/8 mig.1g.10gb 1.0/10G - - -",
		"shared 1 H100 0.0/80G - - - - 2 more holders",
		"shared 1 gpu_mem=10G 0.0/10G 3.1 carol 1h00m",
		"shared 1 gpu_mem=20G 2.0/20G 4.1 dan -",
		"models 3 T4 0.0/80G - - - - drained: fan",
		"mixed 0 H100 0.0/80G - 5.1 eve 59s")

	var idle []string
	for _, card := range cards.OnlyIdle(time.Hour).Cards {
		for _, r := range card.held() {
			idle = append(idle, r.Holder.User)
		}
	}
	if difference := cmp.Diff([]string{"alice", "carol"}, idle); difference != "" {
		t.Error(difference)
	}
}

func TestCardsSayWhatAHostDoesNotReport(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	const common = "cuda.model=T4 cuda.count=1 gpu=0"
	wantLines(t, cardsOf(t, s, []qstat.Supply{
		testcluster.Host(s, "upgraded", common, cardOf("0", "T4")),
		testcluster.Host(s, "later", common, cardOf("0", "T4", "jobs=v2/what:ever")),
		testcluster.Host(s, "large", common, "cuda.count=2", cardOf("0", "T4")),
		testcluster.Host(s, "slave", common, "cuda.count=2", cardOf("0", "T4", "jobs=v1/3.1:bob"), cardOf("1", "T4")),
	}, []qstat.Row{
		testcluster.Running(3, "all.q@slave", "gpu=2"),
		testcluster.Running(1, "all.q@upgraded", "gpu=1"),
		testcluster.Running(2, "all.q@later", "gpu=1"),
	}).Table(false),
		"upgraded, later: no holders yet; if that lasts, run gpusensor setup, for the hooks and the complexes",
		"slave: a booked card has no holder; its job has just started, or has no task there yet",
		"large: not all cards; gpusensor install-complexes adds the complexes for the rest")
}

func TestStrandedCardsAreThoseBesideWhichNoJobHasRoom(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	for values, want := range map[string]string{
		"slots=1 h_vmem=1G": "",
		"slots=0 h_vmem=0":  "slots",
		"h_vmem=900M":       "h_vmem",
		"mem_free=hl:900M":  "",
		"slots=0 gpu=0":     "",
	} {
		host := cardsOf(t, s, []qstat.Supply{testcluster.Host(s, "a", "@all.q gpu=2", values)}, nil).Hosts[0]
		if host.Lacks != want || (host.Stranded == 2) != (want != "") {
			t.Errorf("%s: got %+v", values, host)
		}
	}
}

func TestFreeCardsUnderEachWayOfCounting(t *testing.T) {
	general, ofModel := site.Count{Name: "gpu", Per: site.PerJob}, site.Count{Name: "t4", Model: "t4", Per: site.PerJob}
	inQueue := site.Count{Name: "gpu", Per: site.PerJob, Queues: []string{"gpu.q"}}
	quota := []string{"a"}
	for _, c := range []struct {
		site            site.Site
		values, request string
		free            int
	}{
		{site.Site{Counts: []site.Count{general}}, "gpu=2.999996", "gpu=1", 3},
		{site.Site{Counts: []site.Count{general, ofModel}}, "gpu=3 t4=1", "gpu=1,t4=1", 1},
		{site.Site{Counts: []site.Count{inQueue}}, "", "gpu=1", 3},
		{site.Site{Counts: []site.Count{inQueue}, QuotaHosts: quota}, "cuda.usable=2", "gpu=1", 1},
	} {
		host, job := testcluster.Host(c.site, "a", "@gpu.q", c.values), testcluster.Running(1, "gpu.q@a", c.request)
		got := cardsOf(t, c.site, []qstat.Supply{host}, []qstat.Row{job}).Hosts[0].Counts
		if want := (Counts{Free: c.free, InUse: 1}); got != want {
			t.Errorf("%v with %s: got %+v, want %+v", c.site.Counts, c.values, got, want)
		}
	}
}

func TestAJobsCardsAreInTheQueueOfItsMaster(t *testing.T) {
	models := []site.ModelQueue{
		{Queue: "h100.q", Kind: site.Kind{Model: "H100"}, Cards: 2},
		{Queue: "t4.q", Kind: site.Kind{Model: "T4"}, Cards: 2},
	}
	s := site.Site{
		Counts:  []site.Count{{Name: "gpu", Per: site.PerJob}},
		Layouts: map[string]site.Layout{"a": {Models: models}},
	}
	other, master := testcluster.Running(1, "h100.q@a", "gpu=2"), testcluster.Running(1, "t4.q@a", "gpu=2")
	other.Master, other.Slots, master.Slots = false, 2, 2
	supplies := []qstat.Supply{testcluster.Host(s, "a", "@h100.q @t4.q gpu=2")}
	wantLines(t, cardsOf(t, s, supplies, []qstat.Row{other, master}).Cluster.Table(false),
		"a H100 - 2 0 0", "a T4 - 0 2 0")
}

func TestAStrayProcessIsUnusableOnAMixedHostToo(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	for unusable, want := range map[string]string{"1": "0 0 1", "0": "0 1 0"} { // without hooks, it may be a job's
		host := testcluster.Host(s, "a", "cuda.model=mixed cuda.count=2 gpu=2 cuda.unusable="+unusable,
			cardOf("0", "H100", "procs=1"), cardOf("1", "T4"))
		got := cardsOf(t, s, []qstat.Supply{host}, nil).Cluster.Table(false)
		wantLines(t, got, "a H100 - "+want+" mixed: not by model")
	}
}

func TestIdleCardsSayWhenTheirJobIsSuspended(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	host := testcluster.Host(s, "a", "cuda.count=3 gpu=0", cardOf("0", "T4", "jobs=v1/1.1:bob:i60"),
		cardOf("1", "T4", "jobs=v1/2.1:bob:i60"), cardOf("2", "T4", "jobs=v1/2.2:bob:i60"))
	var jobs []qstat.Row
	for _, job := range []qstat.Row{
		{Number: 1, State: "S"},
		{Number: 2, Tasks: "1", State: "Rr"},
		{Number: 2, Tasks: "2", State: "s"},
	} {
		row := testcluster.Running(job.Number, "all.q@a", "gpu=1")
		row.Tasks, row.State = job.Tasks, job.State
		jobs = append(jobs, row)
	}
	wantLines(t, cardsOf(t, s, []qstat.Supply{host}, jobs).OnlyIdle(time.Minute).Table(false),
		"a 0 T4 0.0/80G - 1.1 bob 1m suspended", "a 1 T4 0.0/80G - 2.1 bob 1m", "a 2 T4 0.0/80G - 2.2 bob 1m suspended")
}
