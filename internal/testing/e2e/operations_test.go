package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// squeezed drops a table's bars and alignment, and checks its width.
func squeezed(t *testing.T, table string) string {
	for line := range strings.SplitSeq(table, "\n") {
		if utf8.RuneCountInString(line) > 100 {
			t.Errorf("wider than 100 columns: %s", line)
		}
	}
	return regexp.MustCompile(`[ █░]+`).ReplaceAllString(table, " ")
}

func TestStatusAndMetricsOfAHost(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 5)
	node, cards := c.Nodes[0].As("bob"), &c.Nodes[0].GPUs.Cards
	job, _ := hold(c.Master.As("alice"), "-l gpu=2")
	jobsProcess, _ := strconv.ParseInt(node.Run("cat $CELL/spool/node01/active_jobs/1.1/job_pid"), 10, 64)
	cards[0].Utilization, cards[0].Used, cards[0].Processes[0] = 93, 40<<30, jobsProcess
	cards[2].Processes, cards[3].UncorrectedECC = [8]int64{1, jobsProcess}, 3
	testdriver.SetText(cards[4].Name[:], "Evil \"\\\x1b[2J\u009b\n"+strings.Repeat("long", 20))
	c.Nodes[0].Run(`gpusensor drain 4 --reason $'fan\e[31m'`)

	table := awaitTable(t, node, "gpusensor status",
		"40.0/80G 93% 31°C ok "+job+".1 alice$", "ok "+job+".1 alice idle")
	wantText(t, table, "GPU 1: held but idle",
		"GPU 2: process 1 belongs to no job",
		fmt.Sprintf("process %d belongs to job %s.1, which has no grant", jobsProcess, job),
		"GPU 3: 3 uncorrected ECC errors", "GPU 4: drained: fan?[31m")
	document := node.Run("gpusensor status --json")
	wantNoText(t, table+document, "\x1b", "\u009b")
	var host status.Host
	must(t, json.Unmarshal([]byte(document), &host))
	got := fmt.Sprint(host.GPUs[0].Holder.User, host.GPUs[0].Processes[0].Job, host.GPUs[3].Healthy)
	wantEqual(t, got, "alice"+job+".1 false")

	wantText(t, node.Run(`script -qec 'gpusensor status' /dev/null`), "\x1b[31m")
	wantNoText(t, node.Run(`NO_COLOR=1 script -qec 'gpusensor status' /dev/null`), "\x1b")
	wantEqual(t, node.Run("gpusensor status --watch --interval 10ms | grep -m 3 -c MODEL"), "3")
	wantFailure(t, c.Master, "gpusensor status", 1, "no GPUs on this host", "--cluster")

	metrics := node.Run("gpusensor metrics --output gpu.prom; cat gpu.prom") + "\n"
	wantText(t, metrics, "gpusensor_up 1\n",
		`gpusensor_gpu_utilization_ratio{gpu="0",uuid="`+testdriver.UUID(0)+`",model="NVIDIA H100 80GB HBM3",sge_job="`+job+`.1",user="alice"} 0.93`)
	wantText(t, node.Run(`grep '^gpusensor_card_uncorrected_ecc_errors_total{gpu="3"' gpu.prom`), "} 3")
	check := exec.Command(testcell.Unpacked(t, "prometheus")+"/usr/bin/promtool", "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestStatusOfTheCluster(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--policy=false", 4, 4, 0)
	alice := c.Master.As("alice")
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0") + "qconf -dh node03")
	hold(alice, "-pe mpi 4 -masterq all.q@node01 -l gpu=2")
	submit(alice, `-l gpu=5 probe $'\xe9\x01'`)
	submit(alice, "-h -t 1-9 -l gpu=1 probe")
	submit(alice, "-h probe")
	c.Nodes[1].Run("gpusensor drain 0")
	c.Master.Await("qconf -se node02 | grep -q cuda.unusable=1")
	table := squeezed(t, c.Nodes[2].As("bob").Run("gpusensor status --cluster"))
	wantText(t, table,
		"node01 NVIDIA_H100_80GB_HBM3 80G 2 2 0\n",
		"node02 NVIDIA_H100_80GB_HBM3 80G 3 0 1\n",
		"NVIDIA_H100_80GB_HBM3 2 5 2 1 0\n",
		"2 GPU jobs waiting")
	wantNoText(t, table, "node03")

	c.Master.Run(`qdel -u alice
		while qstat -u alice | grep -q .; do sleep 0.2; done
		` + addComplexes("gpu gpu INT <= YES YES 0 0"))
	hold(alice, "-pe mpi 4 -l gpu=1")
	var cluster status.Cluster
	must(t, json.Unmarshal([]byte(alice.Run("gpusensor status --cluster --json")), &cluster))
	wantEqual(t, fmt.Sprint(cluster.Hosts[0].InUse, cluster.Hosts[1].InUse, cluster.WaitingJobs), "2 2 0")
}

func TestUsageRecords(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, cards, alice := c.Nodes[0], &c.Nodes[0].GPUs.Cards, c.Master.As("alice")
	const log = "/var/log/gpusensor/usage.jsonl"
	node.Configure("version: 1\nusage: {summary: true}\n")
	cards[0].Utilization, cards[1].Utilization, cards[1].Used = 80, 40, 3<<30
	job, _ := hold(alice, "-l gpu=2")
	node.Await("grep -q peak_memory /run/gpusensor/tallies/" + job + ".1")
	cards[0].Millijoules += 7_200_000
	wantText(t, finish(alice, job), "gpusensor: 2 GPUs for ", "mean utilisation 60%, peak memory 3G, energy 2.0 Wh")
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	var record usage.Record
	must(t, json.Unmarshal([]byte(node.Run("cat "+log)), &record))
	fields := fmt.Sprintln(record.Version, record.Host, record.Job, record.Task, record.User,
		len(record.GPUs), *record.Energy, record.Seconds > 0)
	wantEqual(t, fields, "2 node01 1 1 alice 2 7200 true\n")

	rotate := testcell.Unpacked(t, "logrotate")
	rotation := fmt.Sprintf("LD_LIBRARY_PATH=$(echo %[1]s/usr/lib/*-linux-gnu) %[1]s/usr/sbin/logrotate -f -s /run/rotated /run/rule", rotate)
	node.Run("cat >/run/rule <<'END'\n" + readFile(t, repository, "packaging/logrotate") + "END\n" + rotation)
	cards[0].Utilization, cards[0].Millijoules = testdriver.Unsupported, testdriver.Unsupported
	job, _ = hold(c.Master.As("bob"), "-l gpu=1")
	node.Run("kill -9 $(cat $CELL/spool/node01/active_jobs/" + job + ".1/pid)")
	node.Await("grep -q bob " + log)
	wantNoText(t, node.Run("cat "+log), "utilization", "energy")

	node.Configure("")
	node.Run(rotation + "; mount -o remount,size=64k /var/log; cat /dev/zero >/var/log/filler 2>/dev/null || true")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=0 open=1ctl")
	node.Run("[ ! -s " + log + " ]; rm /var/log/filler")
	node.Await("grep -q alice " + log)
	wantText(t, node.As("bob").Run("gpusensor usage --csv"), "\nalice,2,", ",40,", "\nbob,1,")
	wantNothingLeft(t, c)
}

func TestUpgradeUnderARunningJob(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	job, _ := hold(alice, "-l gpu=1")
	sensor := node.Run("pgrep -fx $CELL/bin/gpusensor")
	node.Run("cd $CELL/bin; cp gpusensor new; mv new gpusensor")
	node.Await("pgrep -fx $CELL/bin/gpusensor | grep -qvx " + sensor)
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=1 open=0ctl")
	finish(alice, job)
	wantText(t, node.Run("gpusensor usage --by job --csv"), "\n"+job+",alice,1,")
	wantNothingLeft(t, c)
}
