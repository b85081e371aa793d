package e2e

import (
	"regexp"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// awaitFinding waits for doctor to name a problem, and returns its remedy.
func awaitFinding(t *testing.T, host *testcell.Host, problem string) (remedy string) {
	t.Helper()
	finding := regexp.MustCompile(`WRONG .*` + regexp.QuoteMeta(problem) + `.*\n +fix: (.*)`)
	var output string
	defer func() {
		if remedy == "" {
			t.Log(output)
		}
	}()
	testcell.Eventually(t, "doctor finds: "+problem, func() bool {
		var status int
		output, status = host.Try("gpusensor doctor")
		return status == 1 && finding.MatchString(output)
	})
	return finding.FindStringSubmatch(output)[1]
}

func TestDoctorsCommandsFixTheCluster(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.H100)
	node := c.Nodes[0]
	fixed := func(problem string) {
		t.Helper()
		remedy := awaitFinding(t, node, problem)
		node.Run(remedy[strings.LastIndex(": "+remedy, ": "):])
	}
	awaitFinding(t, node, "complexes: missing: cuda.count")
	fixed("sensor: not configured")
	wantNoText(t, node.Run("gpusensor doctor"), "WRONG")

	for _, damage := range []struct{ script, problem string }{
		{addComplexes("cuda.0.freeMem cuda.0.freeMem INT <= YES NO 0 0"), "wrong type or relation: cuda.0.freeMem (INT"},
		{"(qconf -sconf node02 | grep shepherd_cmd; echo load_sensor none) >node02; qconf -Mconf node02", "overridden by the own load_sensor of node02"},
		{"qconf -mattr exechost complex_values gpu=3 node02", "node02 has gpu=3 but 2 GPUs"},
		{"qconf -dattr exechost complex_values gpu node02", "capacities: none on node02"},
		{"qconf -mattr exechost complex_values cuda.mem=40G node02", "does not match the hardware on node02"},
		{"qconf -mattr exechost complex_values cuda.cc=12 global", "the global host has cuda.cc=12"},
		{"qconf -sconf node02 | grep -v -e ^shepherd_cmd -e '^#' >node02; qconf -Mconf node02", "missing from all.q"},
		{"qconf -dh node02 -ds node02", "qstat, which may not be run on node02"},
		{"qconf -mattr queue prolog /bin/false all.q@node02; qsub -o /dev/null -j y -l h=node02 -b y true; until qselect -qs E; do sleep 0.2; done; qdel -u root;" +
			"qconf -purge queue prolog all.q@node02", "in error: all.q@node02"},
		{"chmod o+w $CELL/bin/gpusensor", "others can write to " + c.Dir + "/bin/gpusensor"},
		{"chown alice $CELL/bin", "/bin belongs to uid"},
		{"touch /etc/gpusensor/config.yaml; chmod 666 /etc/gpusensor/config.yaml", "others can write to /etc/gpusensor/config.yaml"},
		{"for request in gpu=3 gpu=1,cuda.model=h100 gpu=1,cuda.mem=81G gpu=1,cuda.cc=12; do qsub -l $request -b y true; done; qsub -h -l 'gpu=2,cuda.model=*h100*' -b y true",
			"that no host has: 2, 3, 4, 5"},
	} {
		node.Run(damage.script)
		fixed(damage.problem)
		node.Await("gpusensor doctor")
	}
	node.Run("gpusensor drain 1 --reason fan; until qconf -se node01 | grep -q unusable=1; do sleep 0.2; done")
	wantText(t, node.Run("gpusensor doctor"), "GPU 1 is drained until gpusensor resume 1: fan", "1 GPU drained on node01")

	c.Nodes[1].GPUs.Fill(9, testdriver.H100)
	fixed("a host has 9 GPUs, more than there are complexes for")
	fixed("node02 has gpu=2 but 9 GPUs")
	node.Await("gpusensor doctor")
	if output := c.Nodes[1].As("alice").Run("gpusensor doctor"); !c.OCS { // whose qconf answers on submit hosts too
		wantText(t, output, "not an admin host")
	}
}

func TestDoctorNamesWhatIsWrongOnAHost(t *testing.T) {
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
	node.Configure("")
	node.Await("gpusensor doctor")

	node.Run("umount -l /sys/fs/cgroup")
	awaitFinding(t, node, "confinement: not available")
	c.Master.Run(editGlobal("load_sensor", "/not/there/gpusensor"))
	awaitFinding(t, node, "not reporting on node01")
	awaitFinding(t, node, "Grid Engine runs /not/there/gpusensor, which this host lacks")
	wantFailure(t, c.Master, "SGE_QMASTER_PORT=1 gpusensor doctor", 1, "sge_qmaster is running")
}
