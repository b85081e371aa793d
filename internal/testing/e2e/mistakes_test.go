package e2e

import (
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// alterations has each switch of qalter that both flavours know.
const alterations = `-a 209901011200; -ac a=b; -A x; -binding linear:1; -c s; -c 1:0:0; -cwd; -wd /; -dl 209901011200; -e x; -h u
	-hold_jid 1; -i x; -j y; -js 1; -l gpu=2; -soft -l gpu=1; -m e; -M a@b; -notify; -N x; -o x; -p -1; -pe smp 1-2; -q all.q
	-soft -q all.q; -masterq all.q; -r y; -R y; -S /bin/sh; -tc 1; -v a=b; -V; -w n; -ckpt x; -P x; -ar 1; -hold_jid_ad 1; -now n; -b y`

// alterAll returns what qalter says to each of them, for a new job.
func alterAll(host *testcell.Host) string {
	return host.Run(`qsub -h -b y true >/dev/null
		job=$(qsub -terse -h -t 1-2 -b y true)
		job=${job%.*}
		tr ';' '\n' <<<'` + alterations + `' |
		while read -r options; do qalter $options $job 2>&1 || true; done | sed "s/\b$job\b/JOB/g"
		qalter $job -- x 2>&1 | sed "s/\b$job\b/JOB/g" || true`)
}

func TestPlainSetupCatchesMistakesAndCostsNothing(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.T4)
	alice := c.Master.As("alice")
	before := c.Master.Run(wholeConfiguration)
	c.Master.Run("gpusensor setup --sensor-only")
	withoutJSV := alterAll(alice)
	writePolicy(t, c, "version: 1\npolicy: {blocked_users: [alice]}")
	wantText(t, c.Master.Run("gpusensor setup --share node02:1"), "set jsv_allowed_mod to every switch of qalter")
	wantEqual(t, alterAll(alice), withoutJSV)

	for request, meant := range map[string]string{
		"cuda.mem=80G":              "-l gpu=1,cuda.mem=80G",
		"gpu=1,cuda.mem=80":         "-l gpu=1,cuda.mem=80G",
		"gpu_mem=10":                "-l gpu_mem=10G",
		"gpu=1,cuda.model=h100":     "-l gpu=1,cuda.model='*h100*'",
		"gpu=4,cuda.model='*t4*'":   "-l gpu=1,cuda.model='*t4*'",
		"gpu=1,cuda.model='%n%s%n'": "-l gpu=1",
	} {
		wantFailure(t, alice, "qsub -h -b y -l "+request+" true", 1, "Use "+meant)
		accepted(alice, "-w e "+meant)
	}
	alice.Run(`qsub -h -l gpu=1 -b y python3 -c $'import os\nBEGIN\nPARAM USER root\nprint(1)'`)
	c.Master.Run("qconf -ke node01")
	accepted(alice, "-l gpu=4,cuda.model='*h100*'")
	c.Master.Run("qconf -mattr exechost complex_values gpu=8 node01")
	accepted(alice, "-l gpu=8")

	// The program is lost, and so are those of this cell that run.
	const submitMany = "for i in {1..8}; do qsub -h -b y -l gpu=9 true; done"
	c.Master.Run(`mv $CELL/bin/gpusensor $CELL/bin/away
		for pid in $(pgrep -f "^$CELL/bin/gpusensor [j]sv"); do kill -9 $pid; done`)
	wantEqual(t, strings.Count(alice.Run(submitMany), "has been submitted"), 8)
	wantText(t, c.Master.Syslog(), "jobs are not checked")
	c.Master.Run("mv $CELL/bin/away $CELL/bin/gpusensor; qdel -u '*' >/dev/null; gpusensor uninstall")
	jsvOf := func(configuration string) string {
		return c.Master.Run("grep jsv_ " + c.Write("configuration", configuration))
	}
	wantEqual(t, jsvOf(c.Master.Run(wholeConfiguration)), jsvOf(before))
}

// sitesJSV refuses the account "no", and gives the account "big" nine GPUs.
const sitesJSV = `#!/bin/bash
jsv_on_start() { jsv_send_env; }
jsv_on_verify() {
	case $(jsv_get_param A) in
	no) jsv_reject "the site says no";;
	big) jsv_set_param l_hard gpu=9; jsv_correct big;;
	*) jsv_set_param A "seen$(jsv_get_env X)"; jsv_correct seen;;
	esac
}
. $SGE_ROOT/util/resources/jsv/jsv_include.sh
jsv_main
`

func TestASitesOwnJSVIsChained(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	alice := c.Master.As("alice")
	c.Master.Run(editGlobal("jsv_url", "script:bob@"+c.Write("site.sh", sitesJSV)))
	before := c.Master.Run(wholeConfiguration)
	wantTheSites := func() {
		t.Helper()
		wantFailure(t, alice, "qsub -A no -b y true", 1, "the site says no")
		wantText(t, accepted(alice, "-v X=1"), "account: seen1")
		wantFailure(t, alice, "qalter -l gpu=1 $(qsub -terse -h -b y true)", 1, "jsv_allowed_mod")
	}
	c.Master.Run("gpusensor setup")
	wantTheSites()
	wantFailure(t, alice, "qsub -A big -b y true", 1, "Use -l gpu=2")
	alice.Run(`qsub -h -b y python3 -c $'import os\nprint(1)'`)

	writePolicy(t, c, "version: 1\npolicy: {defaults: {runtime: 1h}}")
	c.Master.Run("gpusensor setup --policy")
	wantTheSites()
	wantText(t, accepted(alice, ""), "h_rt=3600")
	wantFailure(t, alice, "qsub -A big -b y true", 1, "Use -l gpu=2")

	c.Master.Run("gpusensor uninstall; gpusensor setup; mv $CELL/bin/gpusensor $CELL/bin/away")
	wantTheSites()
	accepted(alice, "-A big")
	c.Master.Run("mv $CELL/bin/away $CELL/bin/gpusensor; gpusensor setup --policy=false")
	wantText(t, c.Master.Run("gpusensor setup --check; gpusensor setup --export"), "policy: false")
	c.Master.Run("qdel -u '*' >/dev/null; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
