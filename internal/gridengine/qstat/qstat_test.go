package qstat

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

var gpuSite = site.New("gpu")

func part(host string, task, slots int, master bool) Part {
	return Part{Job: spool.JobID{Task: task}, Host: host, Place: site.Place{Slots: slots, Master: master}}
}

func chargeIn(t *testing.T, document string, part Part) Charge {
	t.Helper()
	d, err := parseDetails([]byte(document), part.Job, gpuSite)
	if err != nil {
		t.Fatal(err)
	}
	charge, err := d.charge(part)
	if err != nil {
		t.Fatal(err)
	}
	return charge
}

func charged(t *testing.T, document string, part Part) string {
	t.Helper()
	charge := chargeIn(t, document, part)
	return fmt.Sprint(unitsOf(charge), charge.IDs["gpu"])
}

func unitsOf(charge Charge) (units int) {
	for _, need := range charge.Needs {
		units += need.Units
	}
	return units
}

// inUse reads a listing of jobs whose count is charged like that.
func inUse(rows []Row, per site.Per) map[string]int {
	s := gpuSite.WithCount(site.Count{Name: "gpu", Per: per})
	used := map[string]int{}
	for _, booking := range Bookings(rows, s) {
		used[booking.Host] += s.Cards(booking.Charged)
	}
	return used
}

// The functions below write documents in the shape that each flavour gives them.

func requestXML(name, value, consumable string) string {
	return `<qstat_l_requests><CE_name>` + name + `</CE_name><CE_stringval>` + value +
		`</CE_stringval><CE_consumable>` + consumable + `</CE_consumable></qstat_l_requests>`
}

// sogeJob has a request for 2 of gpu, with a user's text before and inside the list.
func sogeJob(consumable, text string) string {
	return `<djob_info><JB_job_number>0</JB_job_number><JB_owner>alice</JB_owner><JB_job_name>` + text +
		`</JB_job_name><JB_hard_resource_list>` +
		requestXML("arch", text, "0") + requestXML("gpu", "2", consumable) + `</JB_hard_resource_list></djob_info>`
}

func ocsJob(requestSets, tasks string) string {
	return `<djob_info><JB_job_number>0</JB_job_number><JB_owner>alice</JB_owner><JB_type>9</JB_type>` +
		`<JB_request_set_list>` + requestSets +
		`</JB_request_set_list><JB_ja_tasks>` + tasks + `</JB_ja_tasks></djob_info>`
}

func ocsRequests(scope site.Scope, requests ...string) string {
	return fmt.Sprintf(`<ulong_sublist><JRS_scope>%d</JRS_scope><JRS_hard_resource_list>%s</JRS_hard_resource_list></ulong_sublist>`,
		scope, strings.Join(requests, ""))
}

func ocsTask(number int, grants ...string) string {
	return fmt.Sprintf(`<element><JAT_task_number>%d</JAT_task_number>`+
		`<JAT_granted_resources_list>%s</JAT_granted_resources_list></element>`,
		number, strings.Join(grants, ""))
}

func ocsGrant(host string, amount int, ids ...string) string {
	list := ""
	for _, id := range ids {
		list += `<element><RESL_value>` + id + `</RESL_value></element>`
	}
	return fmt.Sprintf(`<element><GRU_name>gpu</GRU_name><GRU_amount>%d.000000</GRU_amount>`+
		`<GRU_resource_map_list>%s</GRU_resource_map_list><GRU_host>%s</GRU_host></element>`,
		amount, list, host)
}

func TestChargesOfOpenClusterScheduler(t *testing.T) {
	const perSlot, perJob, perHost = "1", "2", "3"
	for name, c := range map[string]struct{ per, tasks, onA, onB string }{
		"one host":  {perJob, ocsTask(2, ocsGrant("a.example.org", 1)), "1 []", "0 []"},
		"two hosts": {perHost, ocsTask(2, ocsGrant("a", 1), ocsGrant("b", 1)), "1 []", "1 []"},
		"an RSMAP":  {perSlot, ocsTask(2, ocsGrant("a", 2, "1", "2"), ocsGrant("b", 2, "6", "7")), "2 [1 2]", "2 [6 7]"},
		"an array's task": {perJob,
			ocsTask(1, ocsGrant("a", 1, "4")) + ocsTask(2, ocsGrant("a", 1, "5")) + ocsTask(3, ocsGrant("a", 1, "0")),
			"1 [5]", "0 []"},
		"one id, two times": {perSlot, ocsTask(2, ocsGrant("a", 2, "0"), ocsGrant("b", 2, "1")), "2 [0]", "2 [1]"},
		"before a requeue":  {perJob, ocsTask(2, ocsGrant("c", 1)), "1 []", "0 []"},
		"other slots then":  {perSlot, ocsTask(2, ocsGrant("a", 1), ocsGrant("b", 3)), "2 []", "2 []"},
	} {
		document := ocsJob(ocsRequests(site.AllTasks, requestXML("gpu", "1", c.per)), c.tasks)
		onA, onB := charged(t, document, part("a", 2, 2, true)), charged(t, document, part("b", 2, 2, false))
		if onA != c.onA || onB != c.onB {
			t.Errorf("%s: got %s and %s, want %s and %s", name, onA, onB, c.onA, c.onB)
		}
	}
}

func TestScopedRequestIsChargedForAMasterWithoutASlot(t *testing.T) {
	requests := ocsRequests(site.MasterTask, requestXML("gpu", "1", "1")) +
		ocsRequests(site.SlaveTasks, requestXML("gpu", "1", "1"))
	for granted, want := range map[int]string{3: "3 []", 2: "2 []", 1: "2 []"} {
		if got := charged(t, ocsJob(requests, ocsTask(1, ocsGrant("a", granted))), part("a", 1, 2, true)); got != want {
			t.Errorf("a grant of %d: got %s, want %s", granted, got, want)
		}
	}
}

func TestRSMAPWaitsForItsIDs(t *testing.T) {
	request := ocsRequests(site.AllTasks,
		requestXML("gpu", "1", "2</CE_consumable><CE_valtype>10</CE_valtype><CE_consumable>2"))
	for _, tasks := range []string{"", ocsTask(1, ocsGrant("b", 1, "0"))} {
		d, _ := parseDetails([]byte(ocsJob(request, tasks)), spool.JobID{Task: 1}, gpuSite)
		if _, err := d.charge(part("a", 1, 1, true)); !errors.Is(err, errOutOfDate) {
			t.Errorf("%s: %v", tasks, err)
		}
	}
}

func TestAnswersThatAreNoJob(t *testing.T) {
	for document, want := range map[string]string{
		`<unknown_jobs><><ST_name>7</ST_name></></unknown_jobs>`:                                                                           "qstat does not know job 7",
		`<comunication_error><element><AN_text>denied: host "a" is neither submit nor admin host</AN_text></element></comunication_error>`: "neither submit nor admin host",
	} {
		_, err := parseDetails([]byte(document), spool.JobID{Number: 7}, gpuSite)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", document, err)
		}
	}
}

func TestChargeByKindOfConsumable(t *testing.T) {
	for consumable, want := range map[string]string{
		"0":    "0 [] 0 []",
		"1":    "6 [] 6 []",
		"true": "6 [] 6 []",
		"2":    "2 [] 0 []",
		"3":    "2 [] 2 []",
	} {
		document := sogeJob(consumable, "")
		got := charged(t, document, part("a", 1, 3, true)) + " " + charged(t, document, part("b", 1, 3, false))
		if got != want {
			t.Errorf("consumable %s, on the master and another host: got %s, want %s", consumable, got, want)
		}
	}
}

func TestRequestFollowsItsScope(t *testing.T) {
	document := ocsJob(ocsRequests(site.AllTasks, requestXML("cuda.cc", "8", "0"))+
		ocsRequests(site.MasterTask, requestXML("cuda.model", "*h100*", "0"))+
		ocsRequests(site.SlaveTasks, requestXML("cuda.mem", "1k", "0")), "")
	master := chargeIn(t, document, part("a", 1, 1, true))
	other := chargeIn(t, document, part("b", 1, 1, false))
	both := chargeIn(t, document, part("a", 1, 2, true))
	got := fmt.Sprint(master.Request, other.Request, both.Request, master.Immediate)
	if got != "{map[] [*h100*] 0 8 0} {map[] [] 1000 8 0} {map[] [*h100*] 1000 8 0} true" {
		t.Error(got)
	}
}

// listing returns "qstat -r -g t -xml" for job 5, which has four slots. Each row is a host's
// name, and the first is the master's.
func listing(requests string, hosts ...string) []byte {
	rows, role := "", "MASTER"
	for _, host := range hosts {
		rows += `<job_list><JB_job_number>5</JB_job_number><queue_name>all.q@` + host +
			`</queue_name><master>` + role + `</master><granted_pe>4</granted_pe>` + requests + `</job_list>`
		role = "SLAVE"
	}
	return []byte("<job_info><queue_info>" + rows + "</queue_info></job_info>")
}

func TestUseByHost(t *testing.T) {
	const plain = `<hard_request name="gpu">1</hard_request>`
	const scoped = `<master_hard_request name="gpu">1</master_hard_request><slave_hard_request name="gpu">2</slave_hard_request>`
	for _, c := range []struct {
		document []byte
		per      site.Per
		want     string
	}{
		{listing(plain, "a", "a", "b", "b"), site.PerSlot, "map[a:2 b:2]"},
		{listing(plain, "a", "a", "a", "b", "b"), site.PerSlot, "map[a:2 b:2]"},                          // job_is_first_task FALSE
		{listing(plain+"<master>SLAVE</master>", "a", "a", "a", "b", "b"), site.PerSlot, "map[a:3 b:2]"}, // no master row
		{listing(plain, "a", "a", "b", "b"), site.PerJob, "map[a:1 b:0]"},
		{listing(plain, "a", "a", "b", "b"), site.PerHost, "map[a:1 b:1]"},
		{listing(scoped, "a", "a", "b", "b"), site.PerSlot, "map[a:3 b:4]"},
		{listing(scoped, "a", "a", "a", "b", "b"), site.PerSlot, "map[a:5 b:4]"},
	} {
		rows, err := parseJobs(c.document)
		if got := fmt.Sprint(inUse(rows, c.per)); got != c.want || err != nil {
			t.Errorf("%s for each %s: got %s, want %s; %v", c.document, c.per, got, c.want, err)
		}
	}
}

func TestTheSensorsPlaceholderIsNoValue(t *testing.T) {
	hosts, err := parseHosts([]byte(`<qhost><host name="a">
		<resourcevalue name="cuda.driver" dominance="hl">NONE</resourcevalue>
		<resourcevalue name="rack" dominance="hf">NONE</resourcevalue></host></qhost>`))
	if err != nil {
		t.Fatal(err)
	}
	instances := parseInstanceValues([]byte(`<name>all.q@a</name>
		<resource name="cuda.driver" type="hl">NONE</resource><resource name="rack" type="hf">NONE</resource>`))
	for _, values := range []Values{hosts[0].values, instances["all.q@a"]} {
		if len(values) != 1 || values["rack"].Text != "NONE" {
			t.Errorf("got %v", values)
		}
	}
}
