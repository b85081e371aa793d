package e2e

import (
	"fmt"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// BenchmarkPlacementInTheScheduler measures qmaster's CPU for a scheduling run with and without what setup and
// the JSV do to place jobs. The hosts are simulated and full. Each has four cards, which are T4s in every fourth.
// Of the 50 waiting jobs for each host, 25 need no card, 17 any, 5 one of 80G, and 3 four.
func BenchmarkPlacementInTheScheduler(b *testing.B) {
	for _, hosts := range []int{20, 50, 200} {
		b.Run(fmt.Sprintf("hosts=%d/waiting=%d", hosts, 50*hosts), func(b *testing.B) {
			c := simulatedMixedCell(b, hosts)
			const submit = `for i in $(seq %d); do
					case $((i %% 50)) in
					1 | 2 | 3) options="-l gpu=4" ;;
					[4-8]) options="-l gpu=1,cuda.mem=80G" ;;
					9 | 1? | 2[0-5]) options="-l gpu=1" ;;
					*) options="-pe smp 8" ;;
					esac
					qsub -N waiting -b y -o /dev/null -j y $options -l h_rt=$((200000 + i / 50 %% 5)) sleep 100000 >/dev/null
				done`
			measure := func() float64 {
				c.Master.Run(editScheduler("schedule_interval", "1:0:0"))
				for range hosts / 10 {
					c.Master.Run(fmt.Sprintf(submit, 500))
				}
				c.Master.Run(editScheduler("schedule_interval", "0:0:1") + "qconf -tsm")
				return schedulerCPU(b, c)
			}
			placed := measure()
			wantText(b, c.Master.Run("qstat -r -s p | head -n 30"), "cuda.urgency", "cuda.prefer.7")
			c.Master.Run("qdel waiting >/dev/null\n" + editGlobal("jsv_url", "none") +
				editScheduler("max_reservation", "0") + editScheduler("default_duration", "INFINITY"))
			unplaced := measure()
			b.ReportMetric(placed, "ms/placed")
			b.ReportMetric(unplaced, "ms/unplaced")
			b.ReportMetric(placed/unplaced, "×")
		})
	}
}

func editScheduler(name, value string) string {
	return fmt.Sprintf("qconf -ssconf | sed 's/^%s .*/%[1]s %s/' >scheduler; qconf -Msconf scheduler\n", name, value)
}

// simulatedMixedCell has had plain setup, and has the values that setup would store for its phantoms.
// Its running jobs end at many different times.
func simulatedMixedCell(b *testing.B, hosts int) *testcell.Cell {
	b.Helper()
	c := gpuCell(b, "", 4)
	for step := 1; step <= 7; step++ {
		c.Master.Run(addComplexes(fmt.Sprintf("cuda.prefer.%d cuda.prefer.%[1]d INT <= YES NO 0 0", step)))
	}
	addPhantoms(c, 1, hosts)
	c.Master.Run(editGlobal("load_sensor", "none") + editGlobal("qmaster_params", "SIMULATE_EXECDS=true") +
		editGlobal("load_report_time", "00:01:00") + editGlobal("loglevel", "log_info") +
		editScheduler("schedd_job_info", "false") + editScheduler("params", "PROFILE=1") +
		editScheduler("flush_submit_sec", "0") + editScheduler("flush_finish_sec", "0") + fmt.Sprintf(`
		for i in $(seq %[1]d); do
			values=gpu=4,cuda.model=T4,cuda.mem=16G group=$(((i - 1) * 4 / %[1]d))
			[ $((i %% 4)) = 0 ] || values=gpu=4,cuda.model=H100,cuda.mem=80G group=$((group + 4))
			qconf -mattr exechost complex_values $values$(seq -f ,cuda.prefer.%%g=1 -s '' $((group + 1)) 7) phantom$i
		done
		qconf -mattr queue slots 8 all.q
		qconf -rattr queue hostlist "$(seq -s ' ' -f phantom%%g %[1]d)" all.q
		submit() { qsub -b y -o /dev/null -j y "$@" sleep 100000; }
		for i in $(seq %[1]d); do submit -t 1-4 -l gpu=1,h_rt=$((100000 + 60 * i)); done
		until [ -z "$(qstat -s p)" ]; do sleep 1; done
		submit -t 1-$((3 * %[1]d)) -l h_rt=100000
		until [ -z "$(qstat -s p)" ]; do sleep 1; done`, hosts))
	return c
}
