package status

import (
	"strings"
	"testing"

	"gpusensor/internal/gridengine/spool"
)

func TestCardsHealthAndNote(t *testing.T) {
	holder, other := &Holder{JobID: spool.JobID{Number: 7, Task: 1}}, spool.JobID{Number: 8, Task: 1}
	held := Holding{Holder: holder}
	for want, card := range map[string]GPU{
		"ok":                    {Holding: held, Processes: []Process{{PID: 1, Job: &holder.JobID}}},
		"ok idle held but idle": {Holding: Holding{Holder: holder, Idle: true}},
		"ok stray process 1 belongs to job 8.1, which has no grant on it": {Holding: held, Processes: []Process{{PID: 1, Job: &other}}},
		"ok shared shared with job 8.1 of bob": {
			Holding: held, SharedWith: []Holder{{other, "bob"}}, Processes: []Process{{PID: 1, Job: &other}},
		},
		"ok stray process 1 belongs to no job the hooks give it to no job while that runs": {Processes: []Process{{PID: 1}}},
		"faulty  hardware XID 79": {Reason: "hardware XID 79", Drained: true},
		"drained  drained: fan":   {Reason: "drained: fan", Healthy: true, Drained: true},
	} {
		health, note, _, lines := card.describe()
		if got := strings.TrimSpace(strings.Join(append([]string{health, note}, lines...), " ")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMetricsLeaveOutWhatIsUnknownAndQuoteTheRest(t *testing.T) {
	metrics := Host{GPUs: []GPU{{UUID: "GPU-0", Model: "a\"b\nc", Utilization: new(40)}}}.Metrics()
	if !strings.Contains(metrics, `gpusensor_gpu_utilization_ratio{gpu="0",uuid="GPU-0",model="a\"b?c"} 0.4`+"\n") ||
		strings.Contains(metrics, "celsius") {
		t.Error(metrics)
	}
}
