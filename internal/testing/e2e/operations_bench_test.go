package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func BenchmarkThousandHosts(b *testing.B) {
	c := testcell.Start(b, program, 1)
	// The sensor on the one real host reports already, so that no load interval is in the figure.
	c.Master.Run(editGlobal("load_report_time", "00:00:10"))
	addPhantoms(c, 1, 1000)
	c.Master.Run(editGlobal("load_sensor", "$CELL/work/phantom-sensor,$CELL/bin/gpusensor"))
	c.Master.Await("qconf -se node01 | grep -q cuda.healthy && qconf -se phantom1000 | grep -q cuda.cc")
	// Setup's CPU time includes that of its qconf calls.
	output := c.Master.Run(`ticks() { awk '{ print $14 + $15 }' /proc/$(pgrep -x sge_qmaster)/stat; }
		before=$(ticks)
		TIMEFORMAT='%R %U %S'
		time gpusensor setup --sensor-only >said 2>&1 || { cat said; exit 1; }
		echo $(($(ticks) - before)) $(getconf CLK_TCK)`)
	var wall, user, system, ticks, ticksPerSecond float64
	_, err := fmt.Sscan(output, &wall, &user, &system, &ticks, &ticksPerSecond)
	must(b, err)
	wantText(b, c.Master.Run("cat said"), "4000 GPUs on 1000 hosts")
	b.ReportMetric(wall, "s/setup")
	b.ReportMetric(user+system, "cpu-s/setup")
	b.ReportMetric(ticks/ticksPerSecond, "qmaster-cpu-s/setup")
	b.ReportMetric(medianOfMicroseconds(c.Master.As("alice").Run(`for i in {1..11}; do
			start=${EPOCHREALTIME/./}
			gpusensor status --cluster >table
			echo $((${EPOCHREALTIME/./} - start))
		done`)), "ms/status")
	wantEqual(b, c.Master.Run("grep -c ^phantom table"), "1000")

	reportIdleTend(b, c)
	// A waiting job and a wrong capacity each make doctor read or plan more.
	c.Master.Run("qconf -mattr exechost complex_values gpu=5 phantom7; qsub -l gpu=9 -b y true")
	b.ReportMetric(medianOfMicroseconds(c.Master.Run(`for i in {1..5}; do
			start=${EPOCHREALTIME/./}
			gpusensor doctor >found 2>&1 || true
			echo $((${EPOCHREALTIME/./} - start))
		done`)), "ms/doctor")
	wantText(b, c.Master.Run("cat found"), "phantom7 has gpu=5", "that no host has: 1")
}

// reportIdleTend measures runs that have nothing to do. One execd cannot report all of a real host's values for so
// many, so a wrapper adds those of four cards to what qconf prints, and its time is in the figure.
func reportIdleTend(b *testing.B, c *testcell.Cell) {
	b.Helper()
	c.Nodes[0].GPUs.Fill(4, testdriver.T4)
	values := c.Nodes[0].Run(`echo | gpusensor | awk -F: '$2 ~ /^cuda.[0-9]/ { printf ",%s=%s", $2, $3 }'`)
	c.Nodes[0].GPUs.Count = 0
	c.Master.Run("mkdir padded; cp " + c.Write("qconf", fmt.Sprintf(`#!/bin/bash
		echo "$1" >>$CELL/work/calls
		[ "$1" = -se ] || exec $SGE_ROOT/bin/$SGE_ARCH/qconf "$@"
		$SGE_ROOT/bin/$SGE_ARCH/qconf "$@" | sed '/^load_values.*cuda.count=4/s/$/%s/'`, values)) + " padded")
	const padded = "PATH=$PWD/padded:$PATH; "
	c.Master.Await(padded + "gpusensor tend | grep -q 'Nothing to do'")
	var times []float64
	var peak int64
	for range 5 {
		run, start := c.Master.Command(b.Context(), padded+": >calls; exec gpusensor tend"), time.Now()
		output, err := run.CombinedOutput()
		times = append(times, time.Since(start).Seconds())
		must(b, err)
		wantEqual(b, string(output)+c.Master.Run(`grep -v '^-\(s\|help\)' calls || true`), "Nothing to do.\n")
		peak = max(peak, run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	slices.Sort(times)
	b.ReportMetric(times[2], "s/tend")
	b.ReportMetric(float64(peak)/1024, "MiB/tend")
}
