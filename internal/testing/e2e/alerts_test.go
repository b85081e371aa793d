package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// wantAlerts has promtool run the shipped rules on metrics that stay as they are for 20 minutes,
// but for the changes. Those are a metric's name and its values in promtool's notation.
func wantAlerts(t *testing.T, metrics string, changes map[string]string, alerts ...string) {
	t.Helper()
	rules, err := filepath.Abs(repository + "/packaging/alerts.yml")
	must(t, err)
	var test strings.Builder
	fmt.Fprintf(&test, "rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", rules)
	for _, sample := range regexp.MustCompile(`(?m)^((\w+).*) (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		values, changed := changes[sample[2]]
		if !changed {
			values = sample[3] + "+0x20"
		}
		fmt.Fprintf(&test, "  - {series: %q, values: %q}\n", sample[1], values)
	}
	test.WriteString("  promql_expr_test:\n" +
		"  - expr: sum by (alertname, gpu, user) (ALERTS{alertstate=\"firing\"})\n" +
		"    eval_time: 20m\n" +
		"    exp_samples:\n")
	for _, labels := range alerts {
		fmt.Fprintf(&test, "    - {labels: %q, value: 1}\n", "{"+labels+"}")
	}
	path := filepath.Join(t.TempDir(), "test.yml")
	must(t, os.WriteFile(path, []byte(test.String()), 0o644))
	shell(t, nil, fmt.Sprintf(`%[1]s/usr/bin/promtool check rules %[2]q
		%[1]s/usr/bin/promtool test rules %[3]q`, testcell.Unpacked(t, "prometheus"), rules, path))
}

func stableSeries(metrics string) string {
	return strings.Join(regexp.MustCompile(`(?m)^gpusensor_card_.*}`).FindAllString(metrics, -1), "\n")
}

func TestAlertsFireOnRealMetrics(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	read := func() string { return node.As("bob").Run("gpusensor metrics") }
	const lastReport, idle = "gpusensor_last_report_timestamp_seconds", "gpusensor_holder_idle_seconds"
	reporting := map[string]string{lastReport: "0+60x20"} // promtool's clock starts at 0

	unheld := read()
	wantAlerts(t, unheld, reporting)
	wantAlerts(t, unheld, map[string]string{lastReport: "0+0x20"}, `alertname="GPUSensorSilent"`)
	wantAlerts(t, unheld, map[string]string{lastReport: "_"}, `alertname="GPUSensorSilent"`)
	reportedAt := regexp.MustCompile(`(?m)^` + lastReport + ` (\d+)`).FindStringSubmatch(unheld)[1]
	node.Await("[ $(gpusensor metrics | awk '/^" + lastReport + "/ { print $2 }') -gt " + reportedAt + " ]")

	useCgroupV2(node)
	node.Configure(ifPossible)
	c.Write("starter", "setsid -f sh -c 'echo $$ >detached; exec sleep 999'; . ./holder")
	job := submit(alice, "-l gpu=1 starter")
	alice.Await("[ -s detached ] && grep -q visible out." + job)
	node.Await("gpusensor metrics | grep -q '^" + idle + ".* [1-9]'")
	held := read()
	wantEqual(t, stableSeries(held), stableSeries(unheld))
	wantText(t, held, `gpusensor_holder_info{gpu="0",uuid="`+testdriver.UUID(0)+
		`",model="NVIDIA H100 80GB HBM3",sge_job="`+job+`.1",user="alice",holds="card"} 1`)
	wantAlerts(t, held, reporting)
	wantAlerts(t, held, map[string]string{lastReport: "0+60x20", idle: "3000+60x20"},
		`alertname="GPUHeldIdle",gpu="0",user="alice"`)

	node.Run(moveOut(job, alice.Run("cat detached"), noRoom))
	node.GPUs.Cards[1].UncorrectedECC, node.GPUs.Count = 1, 3
	node.Await("gpusensor metrics | grep -q 'unconfined_jobs 1'")
	wantAlerts(t, read(), reporting,
		`alertname="GPUFailed",gpu="1"`, `alertname="GPUMissing"`, `alertname="GPUJobUnconfined"`)
	node.Run("kill $(cat detached)")
	finish(alice, job)

	node.GPUs.InitError = 9
	wantAlerts(t, read(), reporting, `alertname="GPUDriverUnreadable"`)
}
