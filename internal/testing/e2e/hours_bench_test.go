package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/sys/list"
)

// BenchmarkFairShare has three users who always have jobs waiting, for 1, 2 and 4 of eight cards. A job takes
// 6 to 14 s, and tend runs every 2 s. It reports each user's GPU time against the mean, without and with fair share.
func BenchmarkFairShare(b *testing.B) {
	const period = 10 * time.Minute
	users := []string{"alice", "bob", "sgeadmin"}
	for _, flags := range []string{"--fair-share=false", "--fair-share"} {
		b.Run(flags, func(b *testing.B) {
			c := gpuCell(b, flags, 4, 4)
			c.Write("task", "sleep $((6 + JOB_ID * 7 % 9))\n")
			for i, user := range users {
				c.Master.As(user).Run(fmt.Sprintf(`(until [ -e over ]; do
					[ $(qstat -s p | grep -c task) -ge 8 ] && sleep 1 || qsub -cwd -j y -o /dev/null -l gpu=%d task
				done >/dev/null 2>&1 &)`, 1<<i))
			}
			c.Master.Run("(until [ -e over ]; do gpusensor tend; sleep 2; done >tend.log 2>&1 &)")
			time.Sleep(period)
			c.Master.Run("touch over; sleep 2; qdel -u '*'; sleep 5")
			charged := list.Map(users, func(user string) float64 { return chargedSeconds(b, c.Master, "--user "+user) })
			all := charged[0] + charged[1] + charged[2]
			for i, seconds := range charged {
				b.ReportMetric(100*seconds/(all/3), fmt.Sprintf("%%-for-%d-cards", 1<<i))
			}
			b.ReportMetric(100*all/8/period.Seconds(), "%-use")
		})
	}
}

// BenchmarkTendWithBudgets has a million records of 1,000 users in this year, a budget for each user and project, fair
// share, and 10,000 waiting jobs.
func BenchmarkTendWithBudgets(b *testing.B) {
	const users, waiting = 1000, 10_000
	c := gpuCell(b, "--fair-share", 4)
	_, folder := writeRecords(b, 2, 1_000_000, users, time.Now().Add(-30e6*time.Second-time.Hour))
	shell(b, os.Environ(), `mv `+folder+`/node01 `+folder+`/node100
		mv `+folder+`/* `+c.Dir+`/root/default/common/gpusensor.usage`)
	c.Master.Run("qmod -d all.q; " +
		editScheduler("schedule_interval", "0:0:15") + editScheduler("flush_submit_sec", "0") +
		fmt.Sprintf(`for i in $(seq 0 %d); do
			echo user$i:x:$((43000 + i)):42002::/:/bin/sh
		done >>/etc/passwd`, users-1))
	for first := 0; first < waiting; first += users {
		c.Master.Run(fmt.Sprintf(`seq 43000 %d | xargs -P 4 -I UID setpriv --reuid UID --regid 42002 --clear-groups \
			$SGE_ROOT/bin/$SGE_ARCH/qsub -b y -l gpu=1 true >/dev/null`, 43000+users-1))
	}
	wantEqual(b, c.Master.Run("qstat -u '*' | grep -c qw"), fmt.Sprint(waiting))
	c.Master.Run(setPolicy("{budgets: [{user: other, hours: 85, per: month}," +
		" {project: other, hours: 9000, per: quarter}," +
		" {user: user7, hours: 900, from: 2000-01-01, to: 2100-01-01}]}"))
	var seconds, cpu []float64
	var peak int64
	for run := range 12 {
		c.Master.Run("for host in" + usageDir + `/node*; do tail -qn 1 $host/jobs-900000.jsonl 2>/dev/null |
			sed "s/\"job\":9/\"job\":` + fmt.Sprint(20+run) + `/" >>$host/jobs-2000000.jsonl; done`)
		tend, start := c.Master.Command(b.Context(), "exec gpusensor tend"), time.Now()
		output, err := tend.CombinedOutput()
		if seconds = append(seconds, time.Since(start).Seconds()); err != nil {
			b.Fatalf("%v: %.500s", err, output)
		}
		cpu = append(cpu, (tend.ProcessState.UserTime() + tend.ProcessState.SystemTime()).Seconds())
		peak = max(peak, tend.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.Logf("seconds %.1f, of CPU %.1f", seconds, cpu)
	wantEqual(b, len(standingOf(b, c.Master).FairShare), users)
	wantText(b, strings.Join(strings.Fields(c.Master.Run("qconf -srqs gpusensor_user_budgets")), " "), "user7")
	b.ReportMetric(seconds[0], "s/first")
	b.ReportMetric(slices.Max(seconds[1:]), "s/longest-later")
	b.ReportMetric(median(seconds[7:]), "s/settled")
	b.ReportMetric(float64(peak)/1024, "MiB")
}
