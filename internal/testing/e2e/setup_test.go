package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

const siteSensor = "#!/bin/sh\nwhile read -r line && [ \"$line\" != quit ]; do printf 'begin\\n%s:site:1\\nend\\n' \"$HOST\"; done\n"

func TestSetupThenRequestByModel(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	c.Nodes[0].GPUs.Fill(1, testdriver.T4)
	c.Nodes[1].GPUs.Fill(10, testdriver.H100)
	c.Nodes[2].GPUs.InitError = 9
	before := c.Master.Run(wholeConfiguration)

	planned := c.Master.As("alice").Run("gpusensor setup --dry-run")
	wantText(t, planned, "add the complexes gpu, cuda.count", "set load_sensor", "Dry run")
	wantFailure(t, c.Master.As("alice"), "gpusensor setup", 1, `"alice" is not a Grid Engine manager`, "qconf -sm")
	wantFailure(t, c.Master, `echo n | script -qec "gpusensor setup" /dev/null`, 1, "Go ahead?", "cancelled")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	wantText(t, c.Master.Run(`echo y | script -qec "gpusensor setup" /dev/null`),
		"waiting up to", "no values taken from node03: Driver Not Loaded", "11 GPUs on 2 hosts")
	wantText(t, c.Master.Run("qconf -sc"), "cuda.9.freeMem")
	wantText(t, c.Master.Run("gpusensor setup"), "Nothing to change")
	wantText(t, c.Master.Run("gpusensor install-complexes"), "Nothing to change")

	alice := c.Master.As("alice")
	c.Write("job.sh", "hostname\n")
	for request, host := range map[string]string{
		"-w e -l cuda.model='*h100*',cuda.mem=80G": "node02", "-w e -l cuda.cc=8.0": "node02",
		"-w e -l cuda.mem=16G,cuda.model=tesla_t4":                "node01",
		"-l cuda.9.util=10,cuda.0.freeMem=70G,cuda.version=12000": "node02",
	} {
		wantEqual(t, runJob(alice, "-l gpu=1 "+request+" job.sh"), host)
	}
	wantFailure(t, alice, "qsub -w e -l cuda.mem=81G job.sh", 1, "no suitable queues")

	c.Nodes[0].Configure("version: 1\nsensor:\n  timeout: soon\n")
	c.Master.Await("qhost -F cuda.strerror -h node01 | grep -q config.yaml:3")
	wantText(t, c.Nodes[0].Syslog(), "/etc/gpusensor/config.yaml:3: sensor.timeout")

	c.Master.Run("gpusensor uninstall")
	wantText(t, c.Master.Run("qconf -sc"), "cuda.model")
	c.Master.Await("! pgrep -fx $CELL/bin/gpusensor")
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
	wantText(t, c.Master.Run("gpusensor uninstall --all"), "Nothing to change")
}

func TestSetupKeepsWhatTheSiteHas(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 4)
	for _, node := range c.Nodes {
		node.GPUs.Fill(1, testdriver.T4)
	}
	global, local := c.Write("global-sensor", siteSensor), c.Write("local-sensor", siteSensor)
	c.Master.Run(editGlobal("load_sensor", global) + addComplexes("site site INT <= YES NO 0 0") + `
		printf 'load_sensor ` + local + `\nxterm /bin/true\n' >node02; qconf -Aconf node02
		echo 'load_sensor None' >node04; qconf -Aconf node04
		qconf -mattr exechost complex_values slots=8 node01
		printf 'group_name @some\nhostlist node01 node02 master\n' >group; qconf -Ahgrp group`)
	before := c.Master.Run(wholeConfiguration)

	wantFailure(t, c.Master, "gpusensor setup --hosts node01,nowhere", 1,
		`"nowhere" names no execution host`, "qconf -sel")
	wantFailure(t, c.Master, "gpusensor setup --hosts @none", 1, "@none", "qconf -shgrpl")
	wantText(t, c.Master.Run("gpusensor setup --hosts @some"), "2 GPUs on 2 hosts")
	wantNoText(t, c.Master.Run("qconf -sconf; qconf -se node03"), "gpusensor", "cuda.")
	wantText(t, c.Master.Run("SGE_SINGLE_LINE=1 qconf -sconf node01,node02"), "gpusensor,"+global, local+","+c.Dir)
	c.Master.Await("qconf -se node01 | grep -q site=1")
	wantText(t, c.Master.Run("SGE_SINGLE_LINE=1 qconf -se node01"), "slots=8", "cuda.mem=16G")
	wantText(t, c.Master.Run("gpusensor setup"), "4 GPUs on 4 hosts")

	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Crash = 1
	c.Master.Await("qconf -se node01 | grep -q cuda.count=2 && qconf -se node02 | grep -q cuda.error=999")
	wantText(t, c.Master.Run("gpusensor setup"),
		"cuda.mem=80G,cuda.cc=9.0,gpu=2 on node01", "no values taken from node02")
	wantText(t, c.Master.Run(setValues("node01", "gpu=3")+"gpusensor setup"),
		"node01 has gpu=3 but reports 2 GPUs; --force sets that")
	wantText(t, c.Master.Run("gpusensor setup --force"), "set gpu=2 on node01")
	wantText(t, c.Master.Run("qhost -F cuda.model -h node02"), "Tesla_T4")

	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestInstallComplexesLeavesDifferences(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 0)
	c.Master.Run(addComplexes("cuda.0.totalGlobalMem c0m INT <= YES NO 0 5", "mine cuda.cc STRING == YES NO NONE 0"))
	wantText(t, c.Master.Run("gpusensor install-complexes --devices 2"),
		`cuda.0.totalGlobalMem is "INT <= YES NO" here`, "cuda.cc cannot be added: it is the shortcut of mine")
	complexes := c.Master.Run("qconf -sc | tr -s ' '")
	wantText(t, complexes, "cuda.0.totalGlobalMem c0m INT", "cuda.1.totalGlobalMem cuda.1.totalGlobalMem MEMORY")
	c.Master.Run("gpusensor install-complexes --devices 2 --force")
	listing := c.Master.Run("qconf -sc | tr -s ' '")
	wantText(t, listing, "cuda.0.totalGlobalMem c0m MEMORY <= YES NO 0 5", "mine cuda.cc STRING")
	wantNoText(t, listing, "cuda.2.")
	wantFailure(t, c.Master, "SGE_QMASTER_PORT=1 gpusensor install-complexes", 1, "sge_qmaster is running")
}

func TestSetupNamesSilentHosts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	const elsewhere = "gpusensor setup --path /not/there/gpusensor --wait 2s"
	wantFailure(t, c.Master, elsewhere+" --queue all.q", 1,
		"no report from node01", "echo | /not/there/gpusensor", "the hooks are left out")
	wantNoText(t, c.Master.Run("qconf -sq all.q"), "gpusensor")
	c.Master.Run("gpusensor setup")
	working := c.Master.Run(wholeConfiguration)
	wantNoText(t, working, "/not/there")
	wantFailure(t, c.Master, elsewhere+" --sensor-only", 1, "no report from node01", "Taking back")
	wantEqual(t, c.Master.Run(wholeConfiguration), working)
}

// countingQconf puts a qconf on PATH that logs its calls, and after $LAST of them kills its caller.
const countingQconf = `mkdir -p spy; : >calls; cat >spy/qconf <<'END'
#!/bin/sh
echo "$1" >>"$CELL/work/calls"
$SGE_ROOT/bin/$SGE_ARCH/qconf "$@"; status=$?
[ "$(grep -c '^-[AMm]' "$CELL/work/calls")" != "$LAST" ] || kill -9 $PPID
exit $status
END
chmod +x spy/qconf; PATH=$PWD/spy:$PATH; `

func TestInterruptedSetupIsCompleted(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(1, testdriver.T4)
	c.Master.Run("gpusensor setup --hosts node01")
	complete := c.Master.Run(wholeConfiguration)
	for writes := 1; writes <= 3; writes++ {
		c.Master.Run("gpusensor uninstall --all")
		c.Master.Await("! qconf -se node01 | grep -q cuda")
		interrupted := fmt.Sprint(countingQconf, "LAST=", writes, " gpusensor setup --hosts node01")
		if output, status := c.Master.Try(interrupted); status == 0 {
			t.Fatalf("not interrupted:\n%s", output)
		}
		c.Master.Run("gpusensor setup --hosts node01")
		wantEqual(t, c.Master.Run(wholeConfiguration), complete)
	}
}

// addPhantoms adds execution hosts for which one sensor on node01 reports what a recorded
// host would.
func addPhantoms(c *testcell.Cell, first, last int) {
	addReporting(c, first, last, "cuda.count:4 cuda.error:0 cuda.healthy:4 cuda.mig:0 cuda.unusable:0 "+
		"cuda.model:Tesla_T4 cuda.mem:17179869184 cuda.cc:7.5 cuda.ordered:0 load_avg:0")
}

// addReporting adds phantoms with the given load values, which end with load_avg.
func addReporting(c *testcell.Cell, first, last int, values string) {
	c.Master.Run(fmt.Sprintf(`for i in $(seq %d %d); do
			echo "10.88.$((1 + i / 250)).$((1 + i %% 250)) phantom$i" >>/etc/hosts
			printf '%%s %%s\n' hostname phantom$i load_scaling NONE complex_values NONE user_lists NONE xuser_lists NONE \
				projects NONE xprojects NONE usage_scaling NONE report_variables NONE >host
			qconf -Ae host 2>/dev/null
			for value in %s; do
				echo phantom$i:$value
			done >>phantoms
		done`, first, last, values))
	// execd drops a line that it finds cut short, so each is written by itself.
	sensor := c.Write("phantom-sensor", "#!/bin/sh\nwhile read -r line && [ \"$line\" != quit ]; do "+
		"echo begin; grep --line-buffered '' "+c.Dir+"/work/phantoms; echo end; done\n")
	if first == 1 {
		c.Master.Run(editGlobal("load_sensor", sensor))
	}
	c.Master.Await(fmt.Sprintf("qconf -se phantom%d | grep -q load_avg=", last))
}

func TestFirstPlanForManyHostsTellsTheQuotasCost(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	addReporting(c, 1, 50, "load_avg:0") // they are up, and have not told of their GPUs yet
	const plan, caution = "gpusensor setup --dry-run", "the quota slows the scheduler"
	wantText(t, c.Master.Run(plan), "from those reports", caution)
	wantNoText(t, c.Master.Run(plan+" --quota=false"), caution)
	wantNoText(t, c.Master.Run(plan+" --hosts node01"), caution)
}

func TestQconfCallsDoNotGrowWithHosts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	addPhantoms(c, 1, 2)
	c.Master.Run("gpusensor setup --sensor-only")
	calls := func(first, last int) int {
		addPhantoms(c, first, last)
		wantText(t, c.Master.Run(countingQconf+"gpusensor setup --sensor-only"), fmt.Sprintf("on %d hosts", last))
		return len(strings.Fields(c.Master.Run("cat calls")))
	}
	wantEqual(t, calls(3, 4), calls(5, 60))
}

func TestSharedCardsCostNoCallsAndOutlastTheSiteFile(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--share node01:1", 2, 2)
	callsOfDoctor := func() int {
		return len(strings.Fields(c.Master.Run(countingQconf + "gpusensor doctor >/dev/null || true; cat calls")))
	}
	forOne := callsOfDoctor()
	if forOne == 0 {
		t.Fatal("doctor has not run qconf")
	}
	c.Master.Run("gpusensor setup --share node02:1")
	wantEqual(t, callsOfDoctor(), forOne)

	c.Master.Run("rm" + siteFile)
	wantFailure(t, c.Master, "gpusensor tend", 1, "gpusensor.site is gone")
	wantText(t, c.Master.Run("qconf -sql"), "all.share1.q")
}
