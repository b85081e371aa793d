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

	"gpusensor/internal/testing/testcell"
)

func BenchmarkThousandHosts(b *testing.B) {
	c := testcell.Start(b, program, 1)
	// The sensor on the one real host reports already, so that no load interval is in the figure.
	c.Master.Run(editGlobal("load_report_time", "00:00:10"))
	addPhantoms(c, 1, 1000)
	c.Master.Run(editGlobal("load_sensor", "$CELL/work/phantom-sensor,$CELL/bin/gpusensor"))
	c.Master.Await("qconf -se node01 | grep -q cuda.healthy && qconf -se phantom1000 | grep -q cuda.cc")
	start := time.Now()
	wantText(b, c.Master.Run("gpusensor setup"), "4000 GPUs on 1000 hosts")
	b.ReportMetric(time.Since(start).Seconds(), "s/setup")
	b.ReportMetric(medianOfMicroseconds(c.Master.As("alice").Run(`for i in {1..11}; do
		start=${EPOCHREALTIME/./}; gpusensor status --cluster >table; echo $((${EPOCHREALTIME/./} - start)); done`)), "ms/status")
	wantEqual(b, c.Master.Run("grep -c ^phantom table"), "1000")
}

func BenchmarkUsageByJob(b *testing.B) {
	for _, records := range []int{100_000, 1_000_000} {
		path := filepath.Join(b.TempDir(), "usage.jsonl")
		file, err := os.Create(path)
		must(b, err)
		log := bufio.NewWriter(file)
		for job := range records {
			_, _ = fmt.Fprintf(log, `{"version":1,"host":"h","job":%d,"task":1,"user":"u%d","gpus":[{"index":0,"uuid":"GPU-0"}],"start":"2026-01-01T00:00:00Z",`+
				`"seconds":60,"mean_utilization_percent":50}`+"\n", job+1, job%500)
		}
		must(b, log.Flush())
		must(b, file.Close())
		// The rusage of a child starts from its parent's size, so the peak is read from /proc.
		command := exec.Command("bash", "-c", `"$0" usage --by job "$1" >/dev/null &
			while peak=$(grep -s VmHWM /proc/$!/status); do last=$peak; sleep 0.05; done; wait $! && echo $last`, program, path)
		start := time.Now()
		output, err := command.Output()
		must(b, err)
		kib, _ := strconv.Atoi(strings.Fields(string(output))[1])
		b.ReportMetric(time.Since(start).Seconds(), fmt.Sprintf("s@%d", records))
		b.ReportMetric(float64(kib)/1024, fmt.Sprintf("MiB@%d", records))
	}
}
