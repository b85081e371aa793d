package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// writeRecords writes one log of jobs on 100 hosts, one every 30 s from the first time on, and the same
// records as a shared folder has them.
func writeRecords(b *testing.B, version, count, users int, first time.Time) (log, folder string) {
	dir := b.TempDir()
	log, folder = filepath.Join(dir, "usage.jsonl"), filepath.Join(dir, "folder")
	writers := map[string]*bufio.Writer{}
	write := func(path, line string) {
		if writers[path] == nil {
			must(b, os.MkdirAll(filepath.Dir(path), 0o755))
			file, err := os.Create(path)
			must(b, err)
			b.Cleanup(func() { must(b, file.Close()) })
			writers[path] = bufio.NewWriter(file)
		}
		_, _ = writers[path].WriteString(line) // Flush reports a failure
	}
	for job := 1; job <= count; job++ {
		figures := fmt.Sprintf(`"mean_utilization_percent":%d.5,"peak_memory_bytes":%d,"energy_joules":%d.5`,
			job%100, job%80<<30, job%9000*100)
		labels, card := "", ""
		if version == 2 {
			labels = fmt.Sprintf(`"project":"p%d","queue":"gpu.q","name":"train.sh",`, job%40)
			card = `,"memory_bytes":85520809984,` + figures +
				`,"samples":90,"busy_samples":80,"history":"` + strings.Repeat("87 ", 23) + `0"`
		}
		host := fmt.Sprintf("node%02d", job%100)
		start := time.Unix(first.Unix()+30*int64(job), 0).UTC().Format(time.RFC3339)
		line := fmt.Sprintf(`{"version":%d,"host":%q,"job":%d,"task":1,"user":"user%d",%s"gpus":[{"index":0,"uuid":"GPU-%08x-0000-4000-8000-000000000000",`+
			`"model":"NVIDIA H100 80GB HBM3"%s}],"start":%q,"seconds":3600.5,%s}`+"\n",
			version, host, job, job%users, labels, job%100, card, start, figures)
		write(log, line)
		write(fmt.Sprintf("%s/%s/jobs-%d.jsonl", folder, host, job-job%100_000), line)
	}
	for _, w := range writers {
		must(b, w.Flush())
	}
	return log, folder
}

// measure reports the time, CPU time and peak memory of a command, and returns the first two.
func measure(b *testing.B, name string, command ...string) (seconds, cpu float64) {
	// The rusage of a child starts from its parent's size, so the peak is read from /proc.
	const script = `TIMEFORMAT='%R %U %S'; { time bash -c 'echo $$ >pid; exec "$@" >/dev/null' - "$@"; } 2>times &
		until [ -s pid ]; do sleep 0.01; done
		last='VmHWM: 0'; while peak=$(grep -s VmHWM /proc/$(<pid)/status); do last=$peak; sleep 0.05; done
		wait $! && echo $(tail -1 times) $last`
	run := exec.Command("bash", append([]string{"-c", script, "-"}, command...)...)
	run.Dir = b.TempDir()
	output, err := run.Output()
	must(b, err)
	figure := func(i int) float64 {
		number, err := strconv.ParseFloat(strings.Fields(string(output))[i], 64)
		must(b, err)
		return number
	}
	seconds, cpu = figure(0), figure(1)+figure(2)
	b.Logf("%-20s %6.2f s, %6.2f s of CPU, %4.0f MiB", name, seconds, cpu, figure(4)/1024)
	return seconds, cpu
}

func BenchmarkUsage(b *testing.B) {
	if _, err := exec.LookPath("jq"); err != nil {
		b.Skip("needs jq")
	}
	for _, size := range []struct{ version, records int }{{1, 1_000_000}, {2, 100_000}, {2, 1_000_000}} {
		b.Run(fmt.Sprintf("version%d/%d", size.version, size.records), func(b *testing.B) {
			log, folder := writeRecords(b, size.version, size.records, 500, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
			jq, jqCPU := measure(b, "jq", "jq", "-n", "reduce inputs as $r (0; . + $r.seconds)", log)
			ours, ourCPU := measure(b, "by user, one log", program, "usage", log)
			b.ReportMetric(ours/jq, "of-jq")
			b.ReportMetric(ourCPU/jqCPU, "of-jq-CPU")
			measure(b, "by user, folder", program, "usage", folder)
			measure(b, "by job, one log", program, "usage", "--by", "job", log)
			measure(b, "a month's report", program, "usage", "--month", "2026-01", "--html", "page.html", log)
			measure(b, "one job, one log", program, "job", "54321", log)
			oneJob, _ := measure(b, "one job, folder", program, "job", "54321", folder)
			b.ReportMetric(oneJob, "s/job")
		})
	}
}
