package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// The benchmarks measure other processes and choose their own counts: "make bench" runs
// each of them once.

// startSensorAsExecdDoes runs it in a spool directory, where it also keeps the host's state.
func (m *machine) startSensorAsExecdDoes() *runningSensor {
	testcell.Require(m.t, os.Geteuid() == 0, "needs root, for a private /run")
	const script = `mount -t tmpfs run /run
		mkdir active_jobs
		exec "$0" "$@"`
	command := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", script}, m.command().Args...)...)
	command.Dir, command.Env = m.dir, m.env()
	return startSensor(m.t, command)
}

func (s *runningSensor) processes() []int { return append(s.helpers(), s.pid) }

// cpuTime sums the time that the threads of the processes have run.
func cpuTime(b *testing.B, pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			nanoseconds, _ := strconv.Atoi(strings.Fields(readFile(b, thread))[0])
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

func residentMiB(b *testing.B, pids ...int) (total float64) {
	for _, pid := range pids {
		status := readFile(b, fmt.Sprintf("/proc/%d/status", pid))
		kib, _ := strconv.Atoi(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindStringSubmatch(status)[1])
		total += float64(kib) / 1024
	}
	return total
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func medianMilliseconds(b *testing.B, command func() *exec.Cmd) float64 {
	var samples []float64
	for range 101 {
		start := time.Now()
		must(b, command().Run())
		samples = append(samples, time.Since(start).Seconds()*1000)
	}
	return median(samples)
}

// medianOfMicroseconds reads a script's figures and returns milliseconds.
func medianOfMicroseconds(figures string) float64 {
	var samples []float64
	for _, field := range strings.Fields(figures) {
		microseconds, _ := strconv.Atoi(field)
		samples = append(samples, float64(microseconds)/1000)
	}
	return median(samples)
}

func (s *runningSensor) values() (count float64) {
	s.next(func([]byte) { count++ })
	return count
}

// costs returns the median CPU time of a report in microseconds. The sensors take turns,
// so that a slow spell of the machine falls on all of them.
func costs(b *testing.B, sensors ...*runningSensor) (microseconds []float64) {
	rounds := make([][]float64, len(sensors))
	for range 21 {
		for i, s := range sensors {
			const reports = 500
			pids := s.processes()
			before := cpuTime(b, pids)
			for range reports {
				s.next(func([]byte) {})
			}
			rounds[i] = append(rounds[i], float64((cpuTime(b, pids)-before).Microseconds())/reports)
		}
	}
	for _, samples := range rounds {
		microseconds = append(microseconds, median(samples))
	}
	return microseconds
}

func BenchmarkReport(b *testing.B) {
	m := newMachine(b, 8)
	reference := filepath.Join(m.dir, "gpu-loadsensor")
	headers := testdriver.HeaderDir(b)
	source := testcell.Unpacked(b, "gridengine") + "/usr/share/gridengine/util/resources/loadsensors/gpu-loadsensor.c"
	library := filepath.Join(m.dir, testdriver.LibraryName)
	shell(b, m.env(), fmt.Sprintf("cc -O2 -w -DHAVE_NVML -DHAVE_OPENCL=0 -I %q -o %q %q %q",
		headers, reference, source, library))
	command := exec.Command(reference)
	command.Env = m.env()
	inC, s, of64 := startSensor(b, command), m.startSensorAsExecdDoes(), newMachine(b, 64).startSensorAsExecdDoes()
	theirValues, ourValues := inC.values(), s.values()
	of64.report()
	calls := m.gpus.Calls
	s.report()
	b.ReportMetric(float64(m.gpus.Calls-calls)/8, "calls/GPU")
	microseconds := costs(b, inC, s, of64)
	theirs, ours, large := microseconds[0], microseconds[1], microseconds[2]

	b.ReportMetric(theirs, "C-µs/report")
	b.ReportMetric(theirValues, "C-values")
	b.ReportMetric(ours, "µs/report")
	b.ReportMetric(ourValues, "values")
	b.ReportMetric(ours/ourValues/(theirs/theirValues), "×C/value")
	b.ReportMetric(large/ours, "×8GPUs/64GPUs")
}

func BenchmarkSensorAtRest(b *testing.B) {
	s := newMachine(b, 8).startSensorAsExecdDoes()
	for reports := 1; reports <= 100_000; reports++ {
		s.next(func([]byte) {})
		if reports == 10_000 || reports == 100_000 {
			b.ReportMetric(residentMiB(b, s.processes()...), fmt.Sprintf("MiB@%d", reports))
		}
	}
	time.Sleep(time.Second)
	pids := s.processes()
	before := cpuTime(b, pids)
	time.Sleep(10 * time.Second)
	b.ReportMetric(float64((cpuTime(b, pids) - before).Microseconds()), "µs/10s-idle")
}

// BenchmarkSensorWithHeldCards is on a cell with the usual load interval. Each of eight jobs has a busy card.
func BenchmarkSensorWithHeldCards(b *testing.B) {
	c := gpuCell(b, "", 8)
	cards := c.Nodes[0].GPUs.Cards[:8]
	for range cards {
		_, card, pid := holdWithProcess(c, "-l gpu=1")
		cards[card].Utilization = 90
		cards[card].SetProcess(pid, 1<<30)
	}
	c.Master.Run(editGlobal("load_report_time", "00:00:40"))
	letExecdCatchUp(c)
	for noBuffer, unit := range []string{"%core", "%core/polled"} {
		for i := range cards {
			cards[i].NoSampleBuffer = int64(noBuffer)
		}
		printed := c.Nodes[0].Run(`used() {
				for pid in $(pgrep --ns $$ --nslist uts -f '[/]gpusensor$|[d]river-helper'); do
					cat /proc/$pid/task/*/schedstat
				done |
				awk '{ sum += $1 } END { printf "%.0f", sum }'
			}
			before=$(used)
			sleep 80
			echo $(($(used) - before))`)
		nanoseconds, _ := strconv.ParseFloat(printed, 64)
		b.ReportMetric(nanoseconds/80e9*100, unit)
	}
}
