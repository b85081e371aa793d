package e2e

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// remedyCase breaks a cell so that one of doctor's checks finds something, and the command that
// doctor prints is then run. The cases of one cell build on each other.
type remedyCase struct {
	check string
	// damage is a script. Without it or fit, the case goes on from what the last remedy has left.
	damage string
	// fit changes the cards.
	fit func(nodes []*testcell.Host)
	// edit is a sed script that stands for the administrator, where the command opens an editor.
	edit string
}

const (
	siteFile   = " $SGE_ROOT/default/common/gpusensor.site"
	recordFile = " $SGE_ROOT/default/common/gpusensor.record"
	jsvScript  = " $SGE_ROOT/default/common/gpusensor.jsv"
)

// remediesForWholeCards are for a cell that is not set up, with two hosts of two cards.
var remediesForWholeCards = []remedyCase{
	{check: "sensor-not-configured"},
	{check: "sensor-not-configured",
		damage: "(qconf -sconf node02 | grep shepherd_cmd; echo load_sensor none) >node02; qconf -Mconf node02"},
	{check: "complex-wrong", damage: addComplexes("cuda.0.freeMem cuda.0.freeMem INT <= YES NO 0 0")},
	{check: "complex-clash", edit: "s/^rival *cuda.7.name/rival rival/",
		damage: "qconf -sc | grep -v '^cuda.7.name ' >complexes; qconf -Mc complexes; " +
			addComplexes("rival cuda.7.name INT <= YES NO 0 0")},
	{check: "complexes-missing"},
	{check: "capacity-wrong", damage: setValues("node02", "gpu=3")},
	{check: "capacity-missing", damage: "qconf -dattr exechost complex_values gpu node02"},
	{check: "stored-model-wrong", damage: setValues("node02", "cuda.mem=40G")},
	{check: "own-model-wrong", damage: setValues("global", "cuda.cc=12")},
	{check: "wrapper-missing",
		damage: "qconf -sconf node02 | grep -v -e ^shepherd_cmd -e '^#' >node02; qconf -Mconf node02"},
	{check: "setup-interrupted",
		damage: `sed -i 's/"changes":\[/&{"kind":"notice","object":"global","after":"due"},/'` + recordFile},
	{check: "qstat-denied", damage: "qconf -dh node02 -ds node02"},
	{check: "keep-active", edit: "s/,KEEP_ACTIVE=true//",
		damage: editGlobal("execd_params", "ENABLE_ADDGRP_KILL=false,KEEP_ACTIVE=true")},
	{check: "quota-wrong", damage: "qconf -drqs gpusensor"},
	{check: "file-writable", damage: "chmod o+w $CELL/bin/gpusensor"},
	{check: "file-writable", damage: "touch /etc/gpusensor/config.yaml; chmod 666 /etc/gpusensor/config.yaml"},
	{check: "file-owner", damage: "chown alice $CELL/bin"},
	{check: "queue-in-error", damage: `qconf -mattr queue prolog /bin/false all.q@node02
		qsub -o /dev/null -j y -l h=node02 -b y true; until qselect -qs E; do sleep 0.2; done
		qdel -u root; qconf -purge queue prolog all.q@node02`},
	{check: "jobs-in-error", damage: `qsub -o $PWD/later/out -j y -l gpu=1 -b y true
		until qstat | grep -q Eqw; do sleep 0.2; done; mkdir later`},
	{check: "jsv-broken", damage: "install /dev/null" + jsvScript + "; " + editGlobal("jsv_url", jsvScript)},
	{check: "jsv-missing", damage: editGlobal("jsv_url", "none")},
	{check: "jobs-unmatched",
		damage: `gpusensor setup --policy=false; for request in gpu=3 gpu=1,cuda.model=h100 gpu=1,cuda.mem=81G gpu=1,cuda.cc=12; do
		qsub -l $request -b y true; done`},
	{check: "jobs-fractional", damage: "qsub -h -l gpu=0.5 -b y true"},
	{check: "launcher-not-used", damage: `qconf -mattr pe start_proc_args "root@$CELL/bin/gpusensor prolog" smp`},
	{check: "count-redefined", damage: addComplexes("gpu gpu INT <= YES YES 0 0")},
	{check: "count-queues-changed", damage: addQueue("gpu.q", "slots 2", "hostlist node01", "complex_values gpu=2")},
	{check: "forced-count-on-host", damage: addComplexes("gpu gpu INT <= FORCED YES 0 0")},
	{check: "own-capacity-wrong", edit: "s/gpu=5/gpu=2/", damage: "qconf -mattr queue complex_values gpu=5 gpu.q"},
	{check: "count-unknown",
		damage: addComplexes("gpu_h100 gpu_h100 INT <= YES JOB 0 0") + setValues("node02", "gpu_h100=2")},
	{check: "queue-without-cards", damage: addQueue("cuda.q", "slots 2", "hostlist node01")},
}

// remediesForParts are for a cell of which only all.q is covered. node01 has two models and a
// shared card, node02 a card that can have MIG on, and node03 none.
var remediesForParts = []remedyCase{
	{check: "mig-changed", damage: setValues("node02", "gpu=7"),
		fit: func(nodes []*testcell.Host) { nodes[1].GPUs.Partition(0, "1g.10gb", "3g.40gb") }},
	{check: "mig-changed", damage: setValues("node02", "mig.1g.10gb=5")},
	{check: "mig-queues-changed", damage: addQueue("cpu.q", "hostlist node02", "prolog NONE", "epilog NONE")},
	{check: "hooks-changed", damage: "qconf -mattr queue epilog NONE all.q"},
	{check: "link-missing", damage: "rm $CELL/bin/gpusensor-shepherd"},
	{check: "wrapper-lenient", damage: `sed -i 's/,"strict":\[[^]]*\]//'` + siteFile},
	{check: "left-open"},
	{check: "wrapper-hides-script", damage: editGlobal("shepherd_cmd", "/bin/true")},
	{check: "wrapper-hides-script", damage: editGlobal("shepherd_cmd", "none")},
	{check: "capacity-without-cards", damage: setValues("node03", "gpu=2")},
	{check: "own-model-wrong", damage: setValues("node03", "cuda.cc=8")},
	{check: "stored-model-wrong", damage: setValues("node01", "cuda.cc=8")},
	{check: "setup-pending", damage: `sed -i 's/"counts":/"silent":["node03"],&/'` + siteFile},
	{check: "queue-values-wrong", damage: "qconf -mattr queue complex_values gpu_mem=1G all.share1.q@node01"},
	{check: "queue-values-wrong", damage: "qconf -dq all.t4.q"},
	{check: "shares-changed", damage: `sed -i 's/"uuid":"GPU-/&of-an-earlier-card-/'` + siteFile},
	{check: "models-changed", damage: "qconf -dattr queue hostlist node01 all.q"},
}

// Doctor's own tests hold its checks against that list and against their cases on values.
func TestRemediesInACellAreListed(t *testing.T) {
	var checks []string
	for _, c := range slices.Concat(remediesForWholeCards, remediesForParts) {
		checks = append(checks, c.check+"\n")
	}
	slices.Sort(checks)
	listed := readFile(t, repository, "internal/admin/doctor/testdata/remedies-in-a-cell.txt")
	wantEqual(t, strings.Join(slices.Compact(checks), ""), listed)
}

func TestRemediesForWholeCards(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.H100)
	runRemedies(t, c, remediesForWholeCards)
}

func TestRemediesForParts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	c.Nodes[1].GPUs.Fill(1, testdriver.A100)
	c.Nodes[1].EnableMIG()
	equip(c, "--queue all.q --by-model --share node01:1", nil)
	c.Master.Run("gpusensor doctor")
	runRemedies(t, c, remediesForParts)
}

// runRemedies also sees that a remedy leaves no other problem, unless the next case is for that.
func runRemedies(t *testing.T, c *testcell.Cell, cases []remedyCase) {
	node := c.Nodes[0]
	for i, one := range cases {
		node.Run(one.damage)
		if one.fit != nil {
			one.fit(c.Nodes)
		}
		isIt := func(f doctor.Finding) bool { return f.Name == one.check }
		found := awaitDoctor(t, node, one.check, isIt)
		// A command stands last, after any words and a colon.
		printed := cmp.Or(found.Remedy, found.Message)
		command := printed[strings.LastIndex(": "+printed, ": "):]
		t.Logf("%s: %s: %s", one.check, found.Message, command)
		// qconf takes a file for unchanged unless its time differs.
		editor := c.Write("editor", "#!/bin/sh\nsed -i '"+one.edit+"' \"$1\"; touch -d tomorrow \"$1\"\n")
		// Son of Grid Engine's qmod -cj exits with 1 when it has worked.
		if output, status := node.Try("export EDITOR=" + editor + "; " + command); status != 0 {
			wantText(t, output, "cleared error state of job")
		}

		goesOn := i+1 < len(cases) && cases[i+1].damage == "" && cases[i+1].fit == nil
		awaitNone(t, node, func(f doctor.Finding) bool { return isIt(f) || f.Severity == doctor.Problem && !goesOn })
	}
}

// awaitNone waits until doctor has no such finding.
func awaitNone(t *testing.T, host *testcell.Host, isIt func(doctor.Finding) bool) {
	t.Helper()
	var left []doctor.Finding
	defer func() {
		if len(left) > 0 {
			t.Logf("%+v", left)
		}
	}()
	testcell.Eventually(t, "the remedy has worked", func() bool {
		left = slices.DeleteFunc(findingsOn(t, host), func(f doctor.Finding) bool { return !isIt(f) })
		return len(left) == 0
	})
}
