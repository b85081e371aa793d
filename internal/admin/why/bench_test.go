package why

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

const firstWaiting = 100000

var models = []string{"NVIDIA_H100_80GB_HBM3", "NVIDIA_A100-SXM4-80GB", "NVIDIA_L40S", "Tesla_T4"}

// generated is the output of Son of Grid Engine's programs for a cluster whose hosts have four
// cards and two queues each. Three cards of each host are taken.
type generated struct{ qhost, queues, jobs, details, front, instances, quotas strings.Builder }

func (g *generated) addHost(n int) {
	host, model := fmt.Sprintf("node%04d", n), models[n%len(models)]
	fmt.Fprintf(&g.qhost, " <host name='%s'>\n", host)
	names := strings.Fields("arch_string num_proc m_socket m_core m_thread load_avg mem_total mem_used swap_total swap_used")
	for _, name := range names {
		fmt.Fprintf(&g.qhost, "   <hostvalue name='%s'>2</hostvalue>\n", name)
	}
	values := [][3]string{{"gpu", "hc", "1.000000"}, {"h_vmem", "hc", "200.000G"}, {"cuda.model", "hf", model}}
	for _, value := range values {
		fmt.Fprintf(&g.qhost, "   <resourcevalue name='%s' dominance='%s'>%s</resourcevalue>\n", value[0], value[1], value[2])
	}
	const items = "count=4 healthy=4 usable=4 error=0 strerror=No_Error mem=80.000G " +
		"cc=9.0 version=12040 driver=550.54.15 mig=0 unusable=0 drained=0 unconfined=0 hook=1 site=s01"
	for item := range strings.FieldsSeq(items) {
		name, value, _ := strings.Cut(item, "=")
		fmt.Fprintf(&g.qhost, "   <resourcevalue name='cuda.%s' dominance='hl'>%s</resourcevalue>\n", name, value)
	}
	for i, queue := range []string{"gpu.q", "short.q"} {
		fmt.Fprintf(&g.qhost, " <queue name='%s'>\n", queue)
		for _, value := range [][2]string{
			{"qtype_string", "BIP"},
			{"slots_used", fmt.Sprint(3 - 3*i)},
			{"slots", "32"},
			{"slots_resv", "0"},
			{"state_string", ""},
		} {
			fmt.Fprintf(&g.qhost, "   <queuevalue qname='%s' name='%s'>%s</queuevalue>\n", queue, value[0], value[1])
		}
		g.qhost.WriteString(" </queue>\n")
		fmt.Fprintf(&g.instances, "%s@%s\n", queue, host)
		fmt.Fprintf(&g.queues, "    <Queue-List>\n      <name>%s@%s</name>\n      <qtype>BIP</qtype>\n"+
			"      <slots_used>0</slots_used>\n      <slots_resv>0</slots_resv>\n"+
			"      <slots_total>32</slots_total>\n      <load_avg>1.5</load_avg>\n      <arch>lx-amd64</arch>\n",
			queue, host)
		for _, value := range append(values, [3]string{"slots", "qc", "29"}, [3]string{"h_rt", "qf", "48:00:00"}) {
			fmt.Fprintf(&g.queues, "      <resource name=\"%s\" type=\"%s\">%s</resource>\n", value[0], value[1], value[2])
		}
		g.queues.WriteString("    </Queue-List>\n")
	}
	g.qhost.WriteString(" </host>\n")
	fmt.Fprintf(&g.quotas,
		"<qquota_rule name='gpusensor/usable'><hosts>%s</hosts><limit resource='gpu' limit='4' value='3'/></qquota_rule>\n", host)
}

// addJob adds one that waits if instance is empty. A request is a name, a value, and the digits
// for its type and for how it is charged.
func (g *generated) addJob(number int, owner, instance string, requests ...[3]string) {
	state, started := "qw", ""
	if instance != "" {
		state, started = "r", time.Now().Add(-time.Duration(number)*time.Second).Format("2006-01-02T15:04:05")
	}
	fmt.Fprintf(&g.jobs, "    <job_list state=\"pending\">\n      <JB_job_number>%d</JB_job_number>\n"+
		"      <JAT_prio>0.50000</JAT_prio>\n      <JB_name>train</JB_name>\n"+
		"      <JB_owner>%s</JB_owner>\n      <state>%s</state>\n      <JAT_start_time>%s</JAT_start_time>\n      <queue_name>%s</queue_name>\n"+
		"      <master>MASTER</master>\n      <slots>1</slots>\n      <full_job_name>train</full_job_name>\n",
		number, owner, state, started, instance)
	var list strings.Builder
	for _, r := range requests {
		fmt.Fprintf(&g.jobs, "      <hard_request name=\"%s\" resource_contribution=\"0.000000\">%s</hard_request>\n", r[0], r[1])
		fmt.Fprintf(&list, "<qstat_l_requests>\n<CE_name>%s</CE_name>\n<CE_stringval>%s</CE_stringval>\n"+
			"<CE_valtype>%c</CE_valtype>\n<CE_doubleval>0.000000</CE_doubleval>\n"+
			"<CE_relop>0</CE_relop>\n<CE_consumable>%c</CE_consumable>\n<CE_dominant>0</CE_dominant>\n<CE_pj_doubleval>0.000000</CE_pj_doubleval>\n"+
			"<CE_pj_dominant>0</CE_pj_dominant>\n<CE_requestable>0</CE_requestable>\n<CE_tagged>0</CE_tagged>\n</qstat_l_requests>\n",
			r[0], r[1], r[2][0], r[2][1])
	}
	g.jobs.WriteString("      <binding>NONE</binding>\n    </job_list>\n")
	details := map[string]*strings.Builder{"alice": &g.details, "bob": &g.front}[owner]
	if instance == "" && (owner == "alice" || number < firstWaiting+500) {
		fmt.Fprintf(details, "<element><JB_job_number>%d</JB_job_number><JB_owner>%s</JB_owner>"+
			"<JB_hard_resource_list>%s</JB_hard_resource_list><JB_env_list>%s</JB_env_list></element>\n",
			number, owner, list.String(),
			strings.Repeat("<job_sublist>\n<VA_variable>PATH</VA_variable>\n"+
				"<VA_value>/usr/local/bin:/usr/bin:/bin</VA_value>\n</job_sublist>\n", 40))
	}
}

// generatedCell returns a client whose programs print such output. alice has that many waiting
// jobs, with more different requests than are looked into.
func generatedCell(tb testing.TB, hosts, waiting, ofAlice int) model.Reader {
	var g generated
	for n := range hosts {
		g.addHost(n)
		for card := range 3 {
			g.addJob(1+3*n+card, "bob", fmt.Sprintf("gpu.q@node%04d", n),
				[3]string{"gpu", "1", "12"}, [3]string{"h_rt", "86400", "30"}, [3]string{"h_vmem", "16G", "41"})
		}
	}
	for n := range waiting {
		owner, wanted := "bob", []string{"*h100*", "*a100*", "*l40s*"}[n%3]
		if n >= waiting-ofAlice {
			owner = "alice"
		}
		g.addJob(firstWaiting+n, owner, "",
			[3]string{"gpu", fmt.Sprint(2 + n%2), "12"}, [3]string{"cuda.model", wanted, "60"},
			[3]string{"h_rt", fmt.Sprint(3600 * (1 + n%7)), "30"}, [3]string{"h_vmem", "16G", "41"})
	}
	dir := tb.TempDir()
	for name, content := range map[string]string{
		"hosts.xml":   "<qhost>\n" + g.qhost.String() + "</qhost>\n",
		"queues.xml":  "<job_info>\n" + g.queues.String() + "</job_info>\n",
		"jobs.xml":    "<job_info>\n" + g.jobs.String() + "</job_info>\n",
		"details.xml": "<djob_info>\n" + g.details.String() + "</djob_info>\n",
		"front.xml":   "<djob_info>\n" + g.front.String() + "</djob_info>\n",
		"instances":   g.instances.String(),
		"quotas.xml":  "<qquota_result>\n" + g.quotas.String() + "</qquota_result>\n",
		"qhost":       "exec cat hosts.xml",
		"qselect":     "exec cat instances",
		"qquota":      "exec cat quotas.xml",
		"qrstat":      "",
		"qsub":        "echo verification: found suitable queue",
		"qstat": "case $2 in -r) exec cat jobs.xml;; -F) exec cat queues.xml;; -j) [ ${3%%,*} = " +
			fmt.Sprint(firstWaiting+waiting-ofAlice) + " ] && exec cat details.xml; cat front.xml;; esac",
		"qconf":  "echo denied: host is not an admin host >&2; exit 1",
		"qalter": "[ $2 = v ] && echo verification: found suitable queue || { echo verification: no suitable queues; exit 1; }",
	} {
		if !strings.Contains(name, ".") && name != "instances" {
			content = "#!/bin/sh\ncd " + dir + "\n" + content + "\n"
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			tb.Fatal(err)
		}
	}
	env := []string{"PATH=" + dir + ":/usr/bin:/bin"}
	return model.Reader{Client: cluster.Client{Client: qconf.Client{Env: env, Timeout: time.Minute}}}
}

// BenchmarkWhy takes 1,000 hosts with 3,000 running jobs and 5,000 that wait. It leaves out the
// time that qmaster takes to answer.
func BenchmarkWhy(b *testing.B) {
	for _, ofAlice := range []int{1, 100, 5000} {
		b.Run(fmt.Sprint(ofAlice, " of one's own"), func(b *testing.B) {
			client := generatedCell(b, 1000, 5000, ofAlice)
			s := site.New("gpu")
			for n := range 1000 {
				s.QuotaHosts = append(s.QuotaHosts, fmt.Sprintf("node%04d", n))
			}
			for b.Loop() {
				report, err := Ask(b.Context(), client, s, Question{User: "alice"})
				if err != nil || len(report.Answers) != min(ofAlice, mostOfOwner) ||
					report.Answers[0].ByJob == 0 || report.Answers[0].Suggestions == nil {
					b.Fatal(report, err)
				}
				_ = report.String()
			}
		})
	}
}
