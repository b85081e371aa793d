package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func findingsOn(t *testing.T, host *testcell.Host) []doctor.Finding {
	t.Helper()
	output, _ := host.Try("gpusensor doctor --json 2>/dev/null")
	var report doctor.Report
	must(t, json.Unmarshal([]byte(output), &report))
	return report.Findings
}

// wantRemedy waits for the problem with this name, runs the last command of its remedy, and waits until no problem is left.
func wantRemedy(t *testing.T, host *testcell.Host, name string) {
	t.Helper()
	var remedy string
	testcell.Eventually(t, "doctor finds "+name, func() bool {
		for _, f := range findingsOn(t, host) {
			if f.Name == name && f.Severity == doctor.Problem {
				remedy = f.Remedy
			}
		}
		return remedy != ""
	})
	host.Run(remedy[strings.LastIndex(": "+remedy, ": "):])
	t.Log(name, ": ", remedy)
	host.Await("gpusensor doctor")
}

func TestRemediesForPartsOfCards(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	c.Nodes[1].GPUs.Fill(1, testdriver.A100)
	c.Nodes[1].EnableMIG()
	equip(c, "--by-model --share node01:1", []int{})

	c.Master.Run("qconf -mattr exechost complex_values gpu=7 node02")
	c.Nodes[1].GPUs.Partition(0, "1g.10gb", "3g.40gb")
	wantRemedy(t, c.Master, "mig-changed")
	for _, damage := range []struct{ script, name string }{
		{"qconf -mattr exechost complex_values mig.1g.10gb=5 node02", "mig-changed"},
		{"qconf -mattr exechost complex_values gpu=2 node03", "capacity-without-cards"},
		{"qconf -mattr exechost complex_values cuda.cc=8 node03", "stored-model-wrong"},
		{"qconf -mattr exechost complex_values cuda.cc=8 node01", "stored-model-wrong"},
		{"qconf -mattr queue complex_values gpu_mem=1G all.share1.q@node01", "queue-values-wrong"},
		{"qconf -dq all.t4.q", "queue-values-wrong"},
		{editGlobal("shepherd_cmd", "/bin/true"), "wrapper-hides-script"},
		{editGlobal("shepherd_cmd", "none"), "wrapper-hides-script"},
		{"qsub -h -l gpu=0.5 -b y true", "jobs-fractional"},
		{"qconf -drqs gpusensor", "quota-wrong"},
	} {
		c.Master.Run(damage.script)
		wantRemedy(t, c.Master, damage.name)
	}
}

func TestDoctorsJSONAndSilence(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 2)
	findings := func() (found []string) {
		for _, f := range findingsOn(t, c.Master) {
			found = append(found, fmt.Sprint(f.Name, " ", f.Severity, " ", f.Hosts, " ", f.Remedy))
		}
		return found
	}
	silence := func(names string) {
		c.Master.Run("echo '{version: 1, doctor: {silence: [" + names + "]}}' >$SGE_ROOT/default/common/gpusensor.yaml")
	}
	c.Master.Run("qmod -d all.q@node01; qconf -mattr exechost complex_values gpu=3 node02")
	problem, note := "capacity-wrong problem [node02] gpusensor setup --force --hosts node02", "queue-closed note [node01] "
	if found := findings(); !slices.Contains(found, problem) || !slices.Contains(found, note) {
		t.Errorf("got %q", found)
	}
	silence("queue-closed")
	if found := findings(); !slices.Contains(found, problem) || slices.Contains(found, note) {
		t.Errorf("got %q", found)
	}
	silence("capacity-wrong")
	wantFailure(t, c.Master, "gpusensor check-config", 1, `no note is called "capacity-wrong"`)
	silence("")

	// No check looks for the complexes of cards that no host has yet.
	c.Master.Run("gpusensor setup --force; qconf -sc | grep -v '^cuda.7.name ' >complexes; qconf -Mc complexes")
	wantText(t, c.Master.Run("gpusensor doctor"), "gpusensor setup would: add the complexes cuda.7.name")
}
