package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// generatedHosts is what "qhost -xml -q -F" prints for hosts with 8 cards, of which jobs hold 6.
func generatedHosts(hosts int) string {
	var out strings.Builder
	out.WriteString("<?xml version='1.0'?>\n<qhost>\n")
	value := func(dominance, prefix string, assignments ...string) {
		for _, assignment := range assignments {
			name, figure, _ := strings.Cut(assignment, "=")
			fmt.Fprintf(&out, "   <resourcevalue name='%s%s' dominance='%s'>%s</resourcevalue>\n",
				prefix, name, dominance, figure)
		}
	}
	for host := range hosts {
		fmt.Fprintf(&out, " <host name='node%04d'>\n", host)
		for name := range strings.FieldsSeq("arch_string num_proc m_socket m_core m_thread load_avg mem_total mem_used swap_total swap_used") {
			fmt.Fprintf(&out, "   <hostvalue name='%s'>64</hostvalue>\n", name)
		}
		value("hc", "", "gpu=2.000000", "slots=58.000000", "h_vmem=400.000G")
		value("hl", "cuda.", "count=8.000000", "error=0.000000", "strerror=No_Error",
			"model=NVIDIA_H100_80GB_HBM3", "mem=80.000G", "cc=9.000000",
			"version=12040.000000", "driver=550.54.15", "healthy=8.000000", "mig=0.000000",
			"unusable=0.000000", "drained=0.000000", "unconfined=0.000000", "hook=1.000000",
			"usable=8.000000", "cards=v1/NVIDIA_H100_80GB_HBM3:n8:s81920:a81090:c90")
		for card := range 8 {
			prefix := fmt.Sprintf("cuda.%d.", card)
			value("hl", prefix, "name=NVIDIA_H100_80GB_HBM3", "healthy=1.000000",
				"util=0.000000", "procs=0.000000", "usedMem=20.000G", "freeMem=59.189G")
			if card < 6 {
				value("hl", prefix, fmt.Sprintf("jobs=v1/%d.1:user%d:i%d", 1+6*host+card, host%200, 1000*card))
			}
		}
		for _, queue := range []string{"all.q", "gpu.q"} {
			fmt.Fprintf(&out, " <queue name='%s'>\n", queue)
			for _, entry := range [][2]string{
				{"qtype_string", "BIP"}, {"slots_used", "3"}, {"slots", "64"}, {"slots_resv", "0"}, {"state_string", ""},
			} {
				fmt.Fprintf(&out, "   <queuevalue qname='%s' name='%s'>%s</queuevalue>\n", queue, entry[0], entry[1])
			}
			out.WriteString(" </queue>\n")
		}
		out.WriteString(" </host>\n")
	}
	return out.String() + "</qhost>\n"
}

// generatedJobs is what "qstat -xml -r -g t" prints for the jobs of generatedHosts, and for those that wait.
func generatedJobs(hosts, waiting int) string {
	var out strings.Builder
	job := func(number int, state, queue string) {
		fmt.Fprintf(&out, `    <job_list state="any">
      <JB_job_number>%d</JB_job_number>
      <JAT_prio>0.55500</JAT_prio>
      <JB_name>train.sh</JB_name>
      <JB_owner>user%d</JB_owner>
      <state>%s</state>
      <JAT_start_time>2026-01-01T00:00:00</JAT_start_time>
      <queue_name>%s</queue_name>
      <master>MASTER</master>
      <slots>1</slots>
      <full_job_name>train.sh</full_job_name>
      <hard_request name="gpu" resource_contribution="0.000000">1</hard_request>
      <hard_request name="h_rt" resource_contribution="0.000000">86400</hard_request>
      <hard_request name="h_vmem" resource_contribution="0.000000">16G</hard_request>
      <binding>NONE</binding>
    </job_list>
`, number, number%200, state, queue)
	}
	out.WriteString("<?xml version='1.0'?>\n<job_info>\n  <queue_info>\n")
	for n := range 6 * hosts {
		job(1+n, "r", fmt.Sprintf("gpu.q@node%04d", n/6))
	}
	out.WriteString("  </queue_info>\n  <job_info>\n")
	for n := range waiting {
		job(1+6*hosts+n, "qw", "")
	}
	return out.String() + "  </job_info>\n</job_info>\n"
}

// BenchmarkStatusOfEveryCard leaves out the time that qmaster, qhost and qstat would take.
func BenchmarkStatusOfEveryCard(b *testing.B) {
	const hosts, waiting = 1000, 5000
	dir := b.TempDir()
	outputs := map[string]string{"qhost": generatedHosts(hosts), "qstat": generatedJobs(hosts, waiting)}
	for name, output := range outputs {
		must(b, os.WriteFile(filepath.Join(dir, name+".xml"), []byte(output), 0o644))
		must(b, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nexec cat \"$0.xml\"\n"), 0o755))
	}
	var elapsed, cpu []float64
	for range 5 {
		command := exec.Command(program, "status", "--cluster", "--cards")
		command.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		start := time.Now()
		table, err := command.CombinedOutput()
		elapsed = append(elapsed, time.Since(start).Seconds())
		if err != nil {
			b.Fatalf("%v: %s", err, table)
		}
		cpu = append(cpu, (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
		wantEqual(b, strings.Count(string(table), "\nnode"), 8*hosts)
		wantText(b, string(table), "6000.1", " 1h23m", "5000 GPU jobs waiting")
	}
	b.ReportMetric(median(elapsed), "s/status")
	b.ReportMetric(median(cpu), "CPU-s/status")
}
