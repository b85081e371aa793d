package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/testing/testcell"
)

// BenchmarkPaceWithABadCard runs 24 jobs of 8 s on a host with one of four cards drained, and as
// many on a sound host with three. The load interval is 20 s.
func BenchmarkPaceWithABadCard(b *testing.B) {
	for name, flags := range map[string]string{
		"quota":      "",
		"tended":     "; gpusensor tend",
		"load-value": " --quota=false",
	} {
		b.Run(name, func(b *testing.B) {
			c := gpuCell(b, flags, 4, 3)
			c.Nodes[0].Run("gpusensor drain 1")
			awaitUsable(c, 3)
			if name == "tended" {
				wantText(b, c.Master.Run("gpusensor tend"), "hosts {node01}")
			}
			c.Master.Run(editGlobal("load_report_time", "00:00:20") + "sleep 3")
			c.Write("timed", "date +%s.%N >>times.$(hostname); sleep 8; date +%s.%N >>times.$(hostname)\n")
			c.Master.Run(`for host in node01 node02; do qsub -cwd -j y -o /dev/null -t 1-24 -l gpu=1,h=$host timed; done
				while qstat | grep -q timed; do sleep 1; done`)
			seconds := func(host string) float64 {
				printed := c.Master.Run("awk 'NR == 1 { first = $1 } END { print $1 - first }' times." + host)
				span, err := strconv.ParseFloat(printed, 64)
				must(b, err)
				return span
			}
			b.ReportMetric(100*seconds("node02")/seconds("node01"), "%-of-pace")
			b.ReportMetric(float64(strings.Count(c.Nodes[0].Syslog(), "is requeued")), "requeues")
		})
	}
}

// BenchmarkQuotaInTheScheduler measures qmaster's CPU for a scheduling run in a full cluster of
// simulated hosts, with 1,000 jobs of 20 kinds waiting. All hosts have four
// cards, and half of the waiting jobs ask for one.
func BenchmarkQuotaInTheScheduler(b *testing.B) {
	for _, hosts := range []int{10, 50, 200} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			c := fullSimulatedCell(b, hosts)
			without := schedulerCPU(b, c)
			b.ReportMetric(without, "ms")
			counting := site.New("gpu")
			for i := range hosts {
				counting.QuotaHosts = append(counting.QuotaHosts, fmt.Sprint("phantom", i+1))
			}
			set := plan.QuotaSets(counting)[0]
			c.Master.Run("qconf -Arqs " + c.Write("quota", set.String()))
			b.ReportMetric(schedulerCPU(b, c), "ms/quota")
			counting.QuotaHosts = counting.QuotaHosts[:2] // as tend leaves it
			c.Master.Run("qconf -drqs gpusensor; qconf -Arqs " + c.Write("quota", plan.QuotaSets(counting)[0].String()))
			b.ReportMetric(schedulerCPU(b, c), "ms/quota-on-two")
		})
	}
}

func fullSimulatedCell(b *testing.B, hosts int) *testcell.Cell {
	b.Helper()
	c := testcell.Start(b, program, 1)
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0", "cuda.usable cuda.usable INT <= YES NO 0 0"))
	addPhantoms(c, 1, hosts)
	c.Master.Run(editGlobal("qmaster_params", "SIMULATE_EXECDS=true") +
		editGlobal("load_report_time", "00:01:00") +
		editGlobal("loglevel", "log_info") + fmt.Sprintf(`
		qconf -ssconf | sed -e 's/^schedd_job_info.*/schedd_job_info false/' -e 's/^params.*/params PROFILE=1/' -e 's/^\(flush.*_sec\) .*/\1 0/' >scheduler
		qconf -Msconf scheduler
		qconf -mattr exechost complex_values gpu=4,cuda.usable=4 $(seq -f phantom%%g %[1]d)
		qconf -mattr queue slots 8 all.q
		qconf -rattr queue hostlist "$(seq -s ' ' -f phantom%%g %[1]d)" all.q
		submit() { qsub -b y -o /dev/null -j y "$@" sleep 100000; }
		submit -t 1-$((4 * %[1]d)) -l gpu=1
		until [ $(qstat -s r | grep -c phantom) = $((4 * %[1]d)) ]; do sleep 1; done
		submit -t 1-$((3 * %[1]d))
		until [ -z "$(qstat -s p)" ]; do sleep 1; done
		for i in {1..500}; do
			submit -l gpu=1,h_rt=$((1000 + i %% 10))
			submit -l h_rt=$((1000 + i %% 10)) -pe smp 8
		done`, hosts))
	return c
}

// schedulerCPU returns the least milliseconds for each run in three periods of 6 s.
func schedulerCPU(b *testing.B, c *testcell.Cell) float64 {
	b.Helper()
	least, err := strconv.ParseFloat(c.Master.Run(`
		used() { awk '{ sum += $1 } END { printf "%.0f", sum / 1000 }' /proc/$(pgrep -x sge_qmaster)/task/*/schedstat; }
		runs() { grep -c 'PROF: scheduled in' $CELL/spool/qmaster/messages || true; }
		next() { local before=$(runs); while [ $(runs) = $before ]; do sleep 0.05; done; }
		next; next
		for period in 1 2 3; do
			next; start=$(used) first=$(runs); sleep 5.5; next
			echo $((($(used) - start) / ($(runs) - first)))
		done | sort -n | head -n 1`), 64)
	must(b, err)
	return least / 1000
}
