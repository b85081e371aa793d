package qstat

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/captured"
	"gpusensor/internal/spool"
)

func charged(t *testing.T, document, consumable string, place Place) string {
	t.Helper()
	d, err := parseDetails([]byte(document), place.Job, consumable)
	if err != nil {
		t.Fatal(err)
	}
	charge, err := d.charge(place, consumable)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(charge.Count, charge.IDs)
}

func TestChargesOfOpenClusterScheduler(t *testing.T) {
	for _, c := range []struct {
		file           string
		task           int
		node01, node02 string
	}{
		{"int-YES-qstat-j-plain", 1, "1 []", "0 []"},
		{"int-YES-qstat-j-pe", 1, "2 []", "2 []"},
		{"int-JOB-qstat-j-pe", 1, "0 []", "1 []"},
		{"int-HOST-qstat-j-pe", 1, "1 []", "1 []"},
		{"rsmap-YES-qstat-j-pe", 1, "2 [1 2]", "2 [6 7]"},
		{"rsmap-YES-qstat-j-array", 1, "0 []", "1 [4]"},
		{"rsmap-YES-qstat-j-array", 2, "0 []", "1 [5]"},
		{"rsmap-shared-ids-qstat-j", 1, "2 [0]", "0 []"},
		{"scope-qstat-j-running", 1, "3 [0 1]", "4 [4 5 6 7]"},
	} {
		document, consumable := captured.Read(t, "ocs-9.1.4/"+c.file+".xml"), "gpu"
		if strings.HasPrefix(c.file, "int") {
			consumable = "ngpu"
		}
		for host, want := range map[string]string{"node01": c.node01, "node02": c.node02} {
			if got := charged(t, document, consumable, Place{Job: spool.JobID{Task: c.task}, Host: host, Slots: 2}); got != want {
				t.Errorf("%s, task %d, on %s: got %s, want %s", c.file, c.task, host, got, want)
			}
		}
	}
	if _, err := parseDetails([]byte(captured.Read(t, "ocs-9.1.4/qstat-j-unknown.xml")), spool.JobID{}, "gpu"); err == nil {
		t.Error("an unknown job has details")
	}
}

// job has a request for 2 of gpu, with a user's text before and inside the list.
func job(consumable, text, tasks string) string {
	return `<djob_info><JB_owner>alice</JB_owner><JB_job_name>` + text + `</JB_job_name><JB_hard_resource_list>
		<qstat_l_requests><CE_name>arch</CE_name><CE_stringval>` + text + `</CE_stringval></qstat_l_requests>
		<qstat_l_requests><CE_name>gpu</CE_name><CE_doubleval>2.000000</CE_doubleval><CE_consumable>` + consumable + `</CE_consumable></qstat_l_requests>
		</JB_hard_resource_list>` + tasks + `</djob_info>`
}

func TestChargeByKindOfConsumable(t *testing.T) {
	for consumable, want := range map[string]string{"0": "0 [] 0 []", "1": "6 [] 6 []", "true": "6 [] 6 []", "2": "2 [] 0 []", "3": "2 [] 2 []"} {
		document := job(consumable, "", "")
		if got := charged(t, document, "gpu", Place{Slots: 3, Master: true}) + " " + charged(t, document, "gpu", Place{Slots: 3}); got != want {
			t.Errorf("consumable %s, on the master and another host: got %s, want %s", consumable, got, want)
		}
	}
}

func TestGrantOutranksRequest(t *testing.T) {
	document := job("1", "", `<JAT_task_number>7</JAT_task_number><JAT_granted_resources_list><element><GRU_name>gpu</GRU_name>
		<GRU_amount>1</GRU_amount><GRU_resource_map_list><element><RESL_value>3</RESL_value></element></GRU_resource_map_list>
		<GRU_host>a.example.org</GRU_host></element></JAT_granted_resources_list>`)
	if got := charged(t, document, "gpu", Place{Job: spool.JobID{Task: 7}, Host: "a", Slots: 4}); got != "1 [3]" {
		t.Error(got)
	}
}

func FuzzUsersTextDoesNotChangeTheCharge(f *testing.F) {
	for _, seed := range []string{"\xe9\x01", "</CE_stringval><CE_name>gpu", "&#1;]]>", "\ufffe"} {
		f.Add(seed)
	}
	escape := strings.NewReplacer("&", "&amp;", "<", "%lt;", ">", "&gt;") // as Son of Grid Engine does
	f.Fuzz(func(t *testing.T, text string) {
		if got := charged(t, job("2", escape.Replace(text), ""), "gpu", Place{Master: true}); got != "2 []" {
			t.Error(got)
		}
	})
}

func TestUseByHostOfOpenClusterScheduler(t *testing.T) {
	rows, err := parseJobs([]byte(captured.Read(t, "ocs-9.1.4/int-YES-qstat-xml-r-gt.xml")), "ngpu")
	for per, want := range map[Per]string{PerSlot: "map[node01:3 node02:4]", PerJob: "map[node01:2 node02:2]", PerHost: "map[node01:2 node02:3]"} {
		if got := fmt.Sprint(inUse(rows, per)); got != want || err != nil {
			t.Errorf("%s: got %s, want %s; %v", per, got, want, err)
		}
	}
}

func TestScopedRequestsOfARunningJob(t *testing.T) {
	row := func(host, role string) string {
		return `<job_list><JB_job_number>5</JB_job_number><queue_name>all.q@` + host + `</queue_name><master>` + role + `</master><granted_pe>4</granted_pe>
			<master_hard_request name="gpu">1</master_hard_request><slave_hard_request name="gpu">2</slave_hard_request>
			<slave_hard_request name="cuda.cc">9</slave_hard_request></job_list>`
	}
	rows, err := parseJobs([]byte("<job_info><queue_info>"+row("a", "MASTER")+row("a", "SLAVE")+row("b", "SLAVE")+row("b", "SLAVE")+"</queue_info></job_info>"), "gpu")
	if got := fmt.Sprint(inUse(rows, PerSlot), rows[0].Amount, rows[0].Needs.Capability, err); got != "map[a:3 b:4] 2 9 <nil>" {
		t.Error(got)
	}
}

func TestNeedsFollowTheirScope(t *testing.T) {
	set := func(scope, name, value string) string {
		return `<ulong_sublist><JRS_scope>` + scope + `</JRS_scope><JRS_hard_resource_list><qstat_l_requests><CE_name>` + name +
			`</CE_name><CE_stringval>` + value + `</CE_stringval></qstat_l_requests></JRS_hard_resource_list></ulong_sublist>`
	}
	d, err := parseDetails([]byte(`<djob_info><JB_owner>alice</JB_owner><JB_type>9</JB_type><JB_request_set_list>`+
		set("0", "cuda.cc", "8")+set("1", "cuda.model", "*h100*")+set("2", "cuda.mem", "1k")+`</JB_request_set_list></djob_info>`), spool.JobID{}, "gpu")
	master, other := d.uncounted(Place{Master: true, Slots: 1}), d.uncounted(Place{Slots: 1})
	if got := fmt.Sprint(master.Needs, other.Needs, master.Waits, err); got != "{[*h100*] 0 8} {[] 1000 8} false <nil>" {
		t.Error(got)
	}
}
