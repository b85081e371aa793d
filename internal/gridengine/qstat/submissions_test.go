package qstat

import (
	"fmt"
	"testing"
	"time"
)

func TestAmountsAsQstatPrintsThem(t *testing.T) {
	for text, want := range map[string]string{
		"4.000000":   "4 true",
		"1.500K":     "1536 true",
		"-1.000000":  "-1 true",
		"100:00:00":  "360000 true",
		"4:04:00:00": "360000 true",
		"infinity":   "+Inf true",
		"true":       "1 true",
		"":           "0 false",
		"-":          "0 false",
		"Tesla_T4":   "0 false",
	} {
		if got := fmt.Sprint(Amount(text)); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestTimesOfEachFlavour(t *testing.T) {
	want := time.Unix(1798274287, 0)
	for _, text := range []string{
		"1798274287",
		"1798274287123456",
		want.Format("2006-01-02T15:04:05"),
		want.Format("2006-01-02T15:04:05") + ".123456",
	} {
		if got := parseTime(text); !got.Equal(want) {
			t.Errorf("%s: got %v", text, got)
		}
	}
	if got := parseTime("0"); !got.IsZero() {
		t.Errorf("0: got %v", got)
	}
}

func TestAListingThatIsCutShortIsAnError(t *testing.T) {
	whole := listing(`<hard_request name="gpu">1</hard_request>`, "a", "b")
	for _, document := range [][]byte{nil, whole[:len(whole)/2], whole[:len(whole)-1]} {
		if _, err := parseJobs(document); err == nil {
			t.Errorf("no error for %s", document)
		}
	}
}

// A job's name, environment and requests cannot change what else is read of it, or of the next.
func FuzzTextStaysInItsPlaceInASubmission(f *testing.F) {
	for _, seed := range []string{
		"\xe9\x01", "</JB_env_list><JB_pe>mpi</JB_pe>", "<JB_job_number>9", "</djob_info>", `a="b"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		job := func(number int, requests string) string {
			return fmt.Sprintf(`<element><JB_job_number>%d</JB_job_number><JB_job_name>%s</JB_job_name>%s`+
				`<JB_env_list><VA_value>%[2]s</VA_value></JB_env_list>`+
				`<JB_ja_task_concurrency>3</JB_ja_task_concurrency></element>`, number, escape(text), requests)
		}
		requests := requestXML("arch", escape(text), "0") + requestXML("gpu", "2", "2")
		all := map[int]Submission{}
		err := parseSubmissions([]byte("<djob_info>"+job(7, "<JB_hard_resource_list>"+requests+"</JB_hard_resource_list>")+
			job(8, "<JB_request_set_list>"+ocsRequests(0, requests)+"</JB_request_set_list>")+"</djob_info>"), all)
		if err != nil || len(all) != 2 {
			t.Fatal(all, err)
		}
		for _, s := range all {
			if len(s.Items) != 2 || fmt.Sprint(s.Items[1]) != "{0 gpu 2 job 0}" ||
				s.Environment != "" || s.TasksAtOnce != 3 || s.HasMoreOptions() {
				t.Errorf("%+v", s)
			}
		}
	})
}

func TestOverbookedCountIsNeverPlenty(t *testing.T) {
	for printed, want := range map[string]float64{
		"-1": -1, "18446744073709551615": -1, "4294967294": -2, "4": 4, "4000000000": 4e9,
	} {
		document := `<qhost><host name="a"><resourcevalue name="gpu" dominance="hc">` + printed + `</resourcevalue></host></qhost>`
		hosts, err := parseHosts([]byte(document))
		if err != nil || hosts[0].values["gpu"].Amount != want ||
			gpuSite.Offer(hosts[0].Host).Load["gpu"] > max(want, 0) {
			t.Errorf("%s: got %+v, %v", printed, hosts, err)
		}
	}
}
