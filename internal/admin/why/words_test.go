package why

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcluster"
)

// openQmaster lets every job into every queue, and takes an environment's name for its allocation rule.
type openQmaster struct{ model.Qmaster }

func (openQmaster) Select(string, string) qstat.Selection {
	return qstat.Selection{"all.q@a": true, "all.q@b": true, "own.q@b": true}
}

func (openQmaster) Environment(name string) qstat.Environment {
	return qstat.Environment{Rule: cluster.AllocationRule(name)}
}

// explained returns the reason and the notes for a job of alice's. Job 1 has 3 of the 4 H100s on a
// until 13:00, and b has 2 T4s and any further values.
func explained(t *testing.T, request, rule string, slots int, ofB string) string {
	t.Helper()
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}, QuotaHosts: []string{"a", "b"}}
	holder := testcluster.Running(1, "all.q@a", "gpu=3,h_rt=3600")
	holder.Started = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	c := model.Cluster{Site: s, Now: holder.Started, Qmaster: openQmaster{}, Jobs: []qstat.Row{holder}, Supplies: []qstat.Supply{
		testcluster.Host(s, "a", "@all.q gpu=1 cuda.model=hf:H100 cuda.mem=hf:80G scratch=8G licence=gc:2"),
		testcluster.Host(s, "b", "@all.q gpu=2 cuda.model=hf:T4 cuda.mem=hf:16G scratch=4G licence=gc:2", ofB),
	}}.Indexed()
	complexes := map[string]qstat.Item{
		"gpu": {Per: site.PerJob, Type: qstat.Integer}, "licence": {Per: site.PerJob, Type: qstat.Integer},
		"scratch": {Per: site.PerSlot, Type: qstat.Memory}, "cuda.mem": {Type: qstat.Memory},
	}
	j := job{Submission: qstat.Submission{
		Number: 2, Owner: "alice", Items: testcluster.Items(request), Environment: rule, FewestSlots: slots,
	}}
	for i, item := range j.Items {
		j.Items[i].Per, j.Items[i].Type = complexes[item.Name].Per, complexes[item.Name].Type
	}
	e := &explainer{
		inquiry: newInquiry(t.Context(), &c, qstat.Client{}, Question{}),
		Fit:     fit.New(&c, j.Submission, nil),
		job:     j,
	}
	e.reply.Job, e.conditions, e.now.Fails = j.Number, e.Conditions(nil), true
	e.decide()
	if e.explain(); e.outcome.Failed.Lasts == fit.UntilFree {
		e.addOutlook()
	}
	return strings.Join(append([]string{e.reply.Reason}, e.reply.Notes...), " ")
}

func TestWordsForEachCause(t *testing.T) {
	const never = "Job 2 can never start: it "
	const byOne = " Enough should be free by 13:00, when job 1 reaches its run time limit."
	for _, c := range []struct {
		request, rule string
		slots         int
		ofB, want     string
	}{
		{"gpu=2,cuda.model=*h100*", "", 1, "", "Job 2 asks for 2 H100s on one host; the most that are free is 1 (a)." + byOne},
		{"gpu=3", "", 1, "", "Job 2 asks for 3 GPUs on one host; the most that are free is 2 (b)." + byOne},
		{"gpu=5", "", 1, "", never + "asks for 5 GPUs on one host, and the most that a host has is 4 (a)."},
		{"gpu=1,cuda.model=l40s", "", 1, "", never + "asks for cuda.model=l40s, and the hosts have H100, T4."},
		{"gpu=1,cuda.mem=90G", "", 1, "", never + "asks for cuda.mem=90G, and the most that the hosts have is 80G (a)."},
		{"cuda.mem=80G", "1", 2, "", never + "asks for cuda.mem=80G; only a has that, which is too little for 2 slots in 1."},
		{"gpu=1", "1", 3, "", never + "asks for 3 slots in 1, which takes 1 on each host, and there are too few hosts."},
		{"gpu=1", "$fill_up", 17, "", never + "asks for 17 slots in $fill_up; the hosts for it have enough for 16."},
		{"licence=3", "$fill_up", 2, "", never + "asks for 3 of licence, and the cluster has 2."},
		{"scratch=3G", "$pe_slots", 3, "", never + "asks for 9G of scratch on one host, and the most that a host for it has is 8G (a)."},
		{
			"gpu=2,cuda.model=*t4*", "", 1, "cuda.usable=1 cuda.unusable=3 cuda.drained=1",
			"Job 2 asks for 2 T4s on one host; the most in service is 1 (b, where 1 card is drained).",
		},
	} {
		if got := explained(t, c.request, c.rule, c.slots, c.ofB); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.request, got, c.want)
		}
	}
}

func TestWhichJobsAreInQuestion(t *testing.T) {
	rows := []qstat.Row{
		{Number: 1, Owner: "alice", Host: "a"}, {Number: 2, Owner: "alice"}, {Number: 3, Owner: "bob"},
		{Number: 4, Owner: "alice", Priority: 1}, {Number: 4, Owner: "alice"},
	}
	for _, c := range []struct{ named, want []int }{{nil, []int{4, 2}}, {[]int{3, 1, 9, 4}, []int{3, 4}}} {
		question := Question{User: "alice", Numbers: c.named}
		if got := question.waitingAmong(site.Site{}, rows); !slices.Equal(got, c.want) {
			t.Errorf("of %v: got %v, want %v", c.named, got, c.want)
		}
	}
}

func TestOnlyAJobThatCouldRunAsItIsShouldBeCleared(t *testing.T) {
	s := site.Site{Counts: []site.Count{{Name: "gpu", Per: site.PerJob}}}
	for _, c := range []struct{ gpus, failure, want string }{
		{"0.5", "prolog failed", "qdel 2"},
		{"1", "its environment needs a larger stack; submit it again with -l h_stack=3M", "qdel 2"},
		{"1", "cannot open the output file", "qmod -cj 2"},
	} {
		items := []qstat.Item{{Name: "gpu", Value: c.gpus, Per: site.PerJob, Type: qstat.Integer}}
		row := qstat.Row{Number: 2, State: "Eqw", Items: items}
		failed := qstat.Submission{
			Number: 2, Owner: "bob", Items: items, FewestSlots: 1,
			Failures: []qstat.Failure{{Message: c.failure}},
		}
		now := model.Cluster{Site: s, Qmaster: openQmaster{}, Jobs: []qstat.Row{row}}.Indexed()
		a := newInquiry(t.Context(), &now, qstat.Client{}, Question{}).answer(newJob(failed, now.Jobs))
		if !strings.Contains(a.Advice, c.want) {
			t.Errorf("gpu=%s after %q: %s", c.gpus, c.failure, a.Advice)
		}
	}
}

// The scheduler's trial of such a job fails or succeeds by the order of the hosts, even on an idle cluster.
func TestJobThatNeedsEverySlotBesideItsMastersQueueIsNotHopeless(t *testing.T) {
	for hostsSlots, want := range map[string]Verdict{"8": NotNow, "16": Never} {
		s := site.New("gpu")
		b := testcluster.Host(s, "b", "@all.q @own.q slots="+hostsSlots)
		b.Instances[1].Values["licence"] = qstat.NewValue("1", qstat.OfQueue, qstat.Consumable)
		c := model.Cluster{Site: s, Qmaster: openQmaster{}, Supplies: []qstat.Supply{testcluster.Host(s, "a", "@all.q"), b}}.Indexed()
		j := job{Submission: qstat.Submission{
			Owner: "alice", Environment: "$round_robin", FewestSlots: 16,
			Items: []qstat.Item{{Name: "licence", Value: "1", Per: site.PerJob, Type: qstat.Integer}},
		}}
		e := &explainer{inquiry: newInquiry(t.Context(), &c, qstat.Client{}, Question{}), Fit: fit.New(&c, j.Submission, nil), job: j}
		e.conditions, e.now.Fails, e.idle.Fails = e.Conditions(nil), true, true
		if e.explainByScheduler(e.decide(), nil); e.reply.Verdict != want {
			t.Errorf("with %s slots on b: %+v", hostsSlots, e.reply)
		}
	}
}
