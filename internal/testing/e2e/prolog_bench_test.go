package e2e

import (
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// timedProlog is a site's script that logs how many microseconds the hook takes.
const timedProlog = `#!/bin/bash
start=${EPOCHREALTIME/./}
CELL/bin/gpusensor-hook prolog || exit $?
echo $((${EPOCHREALTIME/./} - start)) >>CELL/work/times
`

// medianProlog starts jobs one at a time, with pauses: a tight loop would hide the wait
// that the first move into a cgroup has.
func medianProlog(c *testcell.Cell, start string) float64 {
	times := c.Master.Run(`: >times
		for i in {1..21}; do
			` + start + ` >/dev/null
			until [ $(wc -l <times) = $i ]; do sleep 0.7; done
		done
		cat times`)
	return medianOfMicroseconds(times)
}

func BenchmarkProlog(b *testing.B) {
	c := gpuCell(b, "--queue all.q", 8)
	prolog := c.Write("timed", strings.ReplaceAll(timedProlog, "CELL", c.Dir))
	c.Master.Run("qconf -mattr queue prolog root@" + prolog + " all.q")
	const qsub = "qsub -o /dev/null -j y -b y -shell no "
	b.ReportMetric(medianProlog(c, qsub+"-p 100 -l gpu=2 /bin/true"), "ms")
	b.ReportMetric(medianProlog(c, qsub+"/bin/true"), "ms/no-GPU")
	c.Nodes[0].GPUs.InitMS = 10_000
	b.ReportMetric(medianProlog(c, qsub+"-l gpu=2 /bin/true"), "ms/slow-driver")
	c.Nodes[0].GPUs.InitMS = 0

	c.Master.Run("for i in {1..5000}; do " + qsub + "-l gpu=100 /bin/true; done >/dev/null")
	b.ReportMetric(medianProlog(c, qsub+"-p 100 -l gpu=2 /bin/true"), "ms/5000-waiting")
	c.Master.Run(`qconf -ssconf | sed 's/^schedd_job_info.*/schedd_job_info false/' >scheduler
		qconf -Msconf scheduler`)
	b.ReportMetric(medianProlog(c, qsub+"-p 100 -l gpu=2 /bin/true"), "ms/5000-waiting-no-job-info")
}

// The array's other tasks run on a host without GPUs, which is given a capacity all the same.
func BenchmarkPrologOfLargeArray(b *testing.B) {
	c := gpuCell(b, "--queue all.q", 32, 0)
	prolog := c.Write("timed", strings.ReplaceAll(timedProlog, "CELL", c.Dir))
	c.Master.Run(editGlobal("execd_params", "PDC_INTERVAL=NEVER") + `qconf -mattr queue prolog NONE all.q
		qconf -mattr queue slots 1000 all.q
		qconf -mattr queue prolog root@` + prolog + ` all.q@node01
		qconf -mattr exechost complex_values gpu=1000 node02
		qconf -mattr exechost complex_values gpu=0 node01
		qsub -o /dev/null -j y -b y -shell no -t 1-1021 -l gpu=1 /bin/sleep 1000
		until [ $(pgrep -cx sleep) -ge 1000 ]; do sleep 1; done`)
	b.ReportMetric(medianProlog(c, "qconf -mattr exechost complex_values gpu=$i node01 2>&1"), "ms")
}

func BenchmarkPrologWithInstances(b *testing.B) {
	c := testcell.Start(b, program, 1)
	c.Nodes[0].GPUs.Fill(8, testdriver.A100)
	for card := range 8 {
		c.Nodes[0].GPUs.Partition(card, slices.Repeat([]string{"1g.10gb"}, 7)...)
	}
	c.Nodes[0].EnableMIG()
	c.Master.Run("gpusensor setup --queue all.q; qconf -mattr queue slots 64 all.q")
	const qsub = "qsub -o /dev/null -j y -b y -shell no -l mig.1g.10gb=1 "
	prolog := c.Write("timed", strings.ReplaceAll(timedProlog, "CELL", c.Dir))
	c.Master.Run("qconf -mattr queue prolog root@" + prolog + " all.q")
	b.ReportMetric(medianProlog(c, qsub+"/bin/true"), "ms")
	c.Master.Run(": >times; " + qsub + "-t 1-55 /bin/sleep 1000; until [ $(wc -l <times) = 55 ]; do sleep 1; done")
	b.ReportMetric(medianProlog(c, qsub+"/bin/true"), "ms/55-held")
}
