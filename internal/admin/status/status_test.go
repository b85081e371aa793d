package status

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

func TestClusterCountsOnlyWhatCanBeHad(t *testing.T) {
	offer := func(name string, change func(*site.Offer)) site.Offer {
		o := site.Offer{Host: name, Up: true, Reporting: true, Cards: 4, Load: map[string]float64{"gpu": 3}, Reported: site.Kind{Model: "T4"}}
		change(&o)
		return o
	}
	waiting := qstat.Row{Number: 9, Items: []qstat.Item{{Name: "gpu", Value: "1"}}}
	got := summarize(site.New("gpu"), site.Offers{
		offer("sound", func(*site.Offer) {}),
		offer("down", func(o *site.Offer) { o.Up = false }),
		offer("faulty", func(o *site.Offer) { o.Unusable = 2 }),
		offer("new", func(o *site.Offer) { o.Load = nil }),
		{Host: "cpu", Up: true, Reporting: true},
	}, []qstat.Row{waiting, waiting, {Number: 10}}, map[string]int{"sound": 1})
	want := Cluster{
		Version: 1, WaitingJobs: 1,
		Hosts: []ClusterHost{
			{Host: "sound", Model: "T4", Counts: Counts{Free: 3, InUse: 1}},
			{Host: "down", Model: "T4", Counts: Counts{Unusable: 3}, Note: "down"},
			{Host: "faulty", Model: "T4", Counts: Counts{Free: 2, Unusable: 2}},
			{Host: "new", Model: "T4", Note: "no capacity"},
		},
		Models: []Model{{Model: "T4", Hosts: 4, Counts: Counts{Free: 5, InUse: 1, Unusable: 5}}},
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestCardsHealthAndNote(t *testing.T) {
	holder, other := &Holder{JobID: spool.JobID{Number: 7, Task: 1}}, spool.JobID{Number: 8, Task: 1}
	for want, card := range map[string]GPU{
		"ok":                    {Holder: holder, Processes: []Process{{PID: 1, Job: &holder.JobID}}},
		"ok idle held but idle": {Holder: holder, Idle: true},
		"ok stray process 1 belongs to job 8.1, which has no grant on it": {Holder: holder, Processes: []Process{{PID: 1, Job: &other}}},
		"ok shared shared with job 8.1 of bob":                            {Holder: holder, SharedWith: []Holder{{other, "bob"}}, Processes: []Process{{PID: 1, Job: &other}}},
		"faulty  hardware XID 79":                                         {Reason: "hardware XID 79", Drained: true},
		"drained  drained: fan":                                           {Reason: "drained: fan", Healthy: true, Drained: true},
	} {
		health, note, _, lines := card.describe()
		if got := strings.TrimSpace(strings.Join(append([]string{health, note}, lines...), " ")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMetricsLeaveOutWhatIsUnknownAndQuoteTheRest(t *testing.T) {
	metrics := Host{GPUs: []GPU{{UUID: "GPU-0", Model: "a\"b\nc", Utilization: new(40)}}}.Metrics()
	if !strings.Contains(metrics, `gpusensor_gpu_utilization_ratio{gpu="0",uuid="GPU-0",model="a\"b?c"} 0.4`+"\n") || strings.Contains(metrics, "celsius") {
		t.Error(metrics)
	}
}
