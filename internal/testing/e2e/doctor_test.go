package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// awaitFinding waits for doctor to name a problem, and returns its remedy.
func awaitFinding(t *testing.T, host *testcell.Host, problem string) (remedy string) {
	t.Helper()
	return awaitDoctor(t, host, problem, func(f doctor.Finding) bool {
		return f.Severity == doctor.Problem && strings.Contains(f.Section+": "+f.Message, problem)
	}).Remedy
}

// awaitDoctor waits for a finding that is the one wanted.
func awaitDoctor(t *testing.T, host *testcell.Host, wanted string, isIt func(doctor.Finding) bool) doctor.Finding {
	t.Helper()
	var findings []doctor.Finding
	defer func() {
		if !slices.ContainsFunc(findings, isIt) {
			t.Logf("%+v", findings)
		}
	}()
	testcell.Eventually(t, "doctor finds: "+wanted, func() bool {
		findings = findingsOn(t, host)
		return slices.ContainsFunc(findings, isIt)
	})
	return findings[slices.IndexFunc(findings, isIt)]
}

// findingsOn also checks doctor's exit status.
func findingsOn(t *testing.T, host *testcell.Host) []doctor.Finding {
	t.Helper()
	output, status := host.Try("gpusensor doctor --json 2>/dev/null")
	var report doctor.Report
	must(t, json.Unmarshal([]byte(output), &report))
	wantEqual(t, status, min(report.Problems(), 1))
	return report.Findings
}

// The checks are tested on values. This is about what doctor reads for them on a host.
func TestDoctorReadsAHost(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node := c.Nodes[0]
	node.Configure(impatient)
	node.GPUs.InitError = 9
	wantEqual(t, awaitFinding(t, node, "the driver cannot be used: Driver Not Loaded"), "modprobe nvidia")
	awaitFinding(t, c.Master, "error on node01: Driver Not Loaded")
	node.GPUs.InitError, node.GPUs.Hang = 0, testdriver.HangUntilCleared
	awaitFinding(t, node, "the driver cannot be used: Timeout")
	awaitFinding(t, c.Master, "error on node01: Timeout")
	node.GPUs.Hang = 0

	node.Configure("version: 1\njobs: {confine: maybe}\n")
	awaitFinding(t, node, "config.yaml:2: jobs.confine")
	node.Configure("version: 1\npolicy: {memory_complex: ram, queues: {no.q: {}}, tiers: [{project: none}]}\n")
	for _, missing := range []string{"queue no.q", "project none", "complex ram"} {
		awaitFinding(t, node, "the policy names the "+missing+", which does not exist")
	}
	node.Configure("version: 1\ndoctor: {silence: [capacity-wrong]}\n")
	wantFailure(t, node, "gpusensor check-config", 1, `no note is called "capacity-wrong"`)
	node.Configure("version: 1\ndoctor: {silence: [queue-closed]}\n")
	node.Run("qmod -d all.q; gpusensor drain 1 --reason fan")
	c.Master.Await("gpusensor doctor | grep -q 'node01: GPU 1 is drained'")
	node.Await("gpusensor doctor >found")
	wantText(t, node.Run("cat found"), "GPU 1 is drained: fan", "gpusensor resume 1", "ok     queues and jobs")
	wantText(t, c.Master.Run("gpusensor doctor"), "disabled or suspended: all.q@node01")

	node.Run("umount -l /sys/fs/cgroup")
	runRemedies(t, c,
		remedyCase{check: "confinement-unavailable", saying: "cannot be confined, so each",
			run: []string{"mount -t cgroup2 none /sys/fs/cgroup"}},
		remedyCase{check: "sensor-silent", damage: editGlobal("load_sensor", "/not/there/gpusensor"), fill: newPath})
	wantFailure(t, c.Master, "SGE_QMASTER_PORT=1 gpusensor doctor", 1, "sge_qmaster is running")
	if c.Master.Run("qconf -dh node01 -ds node01"); !c.OCS { // whose qconf answers on any host
		output, _ := node.As("alice").Try("gpusensor doctor")
		wantText(t, output, "not an admin host")
	}
}
