package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestLoadValueOnlyWhileACardIsUnusable(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--sensor-only", 6)
	node, cards, alice := c.Nodes[0], &c.Nodes[0].GPUs.Cards, c.Master.As("alice")
	cards[0].UncorrectedECC, cards[1].Processes[0] = 1, 4242
	c.Master.Await("qconf -se node01 | grep -q cuda.unusable=1")
	awaitLoad(c, "")

	c.Master.Run("gpusensor setup --quota=false")
	awaitLoad(c, "4")
	cards[2].ComputeMode, cards[4].Lost = 2, 15
	awaitLoad(c, "2")
	job, given := hold(alice, "-l gpu=2")
	wantEqual(t, given, "visible=0,1 host=3,5 open=02ctl")
	awaitLoad(c, "0")
	node.GPUs.Fill(6, testdriver.H100)
	cards[3].Processes[0] = 4242 // the job's own
	awaitLoad(c, "")
	cards[3].Processes[0] = 0
	finish(alice, job)

	node.GPUs.InitError = 9
	awaitLoad(c, "0")
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	node.GPUs.InitError = 0
	awaitLoad(c, "")

	node.GPUs.Count = 5
	reboot(node)
	awaitLoad(c, "5")
}

func TestDrainAndResume(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 3)
	node, alice := c.Nodes[0], c.Master.As("alice")
	wantFailure(t, node, "gpusensor drain 3", 2, "this host has 3 GPUs")
	wantFailure(t, node.As("alice"), "gpusensor drain 0", 1, "run it as root")
	wantFailure(t, c.Master, "gpusensor drain 0", 1, "execution host")
	wantText(t, node.Run("gpusensor drain 0 --reason 'loud fan'"), "gpusensor resume 0")
	node.GPUs.RaiseXID(1, 74)
	node.GPUs.RaiseXID(2, 31)
	awaitUsable(c, 1)
	wantText(t, node.Syslog(), "loud fan", "raised hardware XID 74")
	node.Run("kill -9 $(pgrep -f 'bin/gpusensor$')")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=2 open=0ctl")
	node.Run("gpusensor resume 1")
	awaitUsable(c, 2)

	node.GPUs.RaiseXID(1, 48)
	awaitUsable(c, 1)
	reboot(node)
	awaitUsable(c, 2)

	node.Run("gpusensor drain 0 --release")
	inits := node.GPUs.Inits
	testcell.Eventually(t, "a new helper for each report", func() bool { return node.GPUs.Inits > inits+2 })
	node.Await("! pgrep -f '[d]river-helper'")
	wantText(t, node.Run("gpusensor resume "+testdriver.UUID(0)), "no longer drained")
	awaitUsable(c, 3)
}

// reboot kills execd and all that it started, and gives the node an empty /run and a new boot id.
func reboot(node *testcell.Host) {
	crash(node)
	restartExecd(node)
}

// crash leaves the host as after a boot, before execd has started.
func crash(node *testcell.Host) {
	node.Run(`for pid in $(pgrep --ns $$ --nslist uts); do
			[ $pid = $$ ] || [ "$(tr -d '\0' </proc/$pid/cmdline)" = sleepinfinity ] || kill -9 $pid || true
		done 2>/dev/null
		rm -rf /run/gpusensor
		cat /proc/sys/kernel/random/uuid >/run/boot_id
		mount --bind /run/boot_id /proc/sys/kernel/random/boot_id`)
}

// restartExecd waits for a fresh report, since a job that is sent sooner is lost for a minute.
func restartExecd(node *testcell.Host) {
	node.Await("! pgrep -x sge_execd")
	node.GPUs.Cards[0].Celsius++
	node.StartExecd()
	node.Await(fmt.Sprint("qconf -se node01 | grep -q cuda.0.temperature=", node.GPUs.Cards[0].Celsius))
}

// blindScheduler stops the sensor's reports, so that jobs arrive whatever the GPUs' state.
func blindScheduler(c *testcell.Cell) {
	c.Master.Run(editGlobal("load_sensor", "none"))
	c.Master.Await("! qconf -se node01 | grep -q cuda.count")
}

func TestJobThatArrivesAnyway(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	blindScheduler(c)
	node, cards, alice := c.Nodes[0], &c.Nodes[0].GPUs.Cards, c.Master.As("alice")

	node.Configure("version: 1\njobs: {wait: 20s}\n")
	cards[0].Processes[0] = 4242
	waiting := submit(alice, "-l gpu=2 probe")
	node.Await("pgrep -f '[d]river-helper'")
	cards[0].Processes[0] = 0
	wantEqual(t, finish(alice, waiting), "visible=0,1 host=0,1 open=01ctl")

	cards[1].RemapFailed = 1
	deleted := submit(alice, "-l gpu=2 probe")
	node.Await("pgrep -f '[d]river-helper'")
	alice.Run("qdel " + deleted)
	finish(alice, deleted)

	node.Configure("version: 1\njobs: {wait: 1s, give_up_after: 1s}\n")
	bouncing := submit(alice, "-l gpu=2 probe")
	wantText(t, finish(alice, bouncing),
		"is requeued: too few GPUs are free: the job needs 2, and 1 can be given; GPU 1: row remapping failed",
		"goes into error after 1s of refusals", "qmod -cj "+bouncing)
	wantText(t, node.Syslog(), "job "+bouncing+".1 on node01 is requeued")
	wantNothingLeft(t, c)
	cards[1].RemapFailed = 0
	alice.Try("qmod -cj " + bouncing) // it exits with 1 even when it works
	wantText(t, finish(alice, bouncing), "visible=0,1 host=0,1")
}

func TestTroubleStaysWithOneJob(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	blindScheduler(c)
	node, alice := c.Nodes[0], c.Master.As("alice")
	requeuedUntil := func(reason string, repair func()) {
		t.Helper()
		job := submit(alice, "-l gpu=1 probe")
		alice.Await(fmt.Sprintf("grep -q 'is requeued: .*%s' out.%s", reason, job))
		repair()
		wantText(t, finish(alice, job), "visible=0 host=0 open=1ctl")
	}

	node.Configure("version: 1\nsensor: {timeout: 24h}\n")
	node.GPUs.Hang = testdriver.HangForEver
	calls := node.GPUs.Calls
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	wantEqual(t, node.GPUs.Calls, calls)
	node.Configure(impatient)
	requeuedUntil("no answer within 3s", func() { node.GPUs.Hang = 0 })

	node.Configure("version: 1\njobs: [\n")
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	requeuedUntil("config.yaml:2", func() { node.Configure("") })

	// A fatal error of the Go runtime, in the middle of the prolog.
	node.GPUs.Hang = testdriver.HangUntilCleared
	crashed := submit(alice, "-l gpu=1 probe")
	node.Await("pgrep -f '[d]river-helper' && kill -ABRT $(pgrep -f '^gpusensor-hook')")
	node.GPUs.Hang = 0
	wantText(t, finish(alice, crashed), "the prolog ended abnormally")
	wantNoText(t, alice.Run("cat out."+crashed), "goroutine")
	wantEqual(t, jobState(c, crashed), "Eqw")

	// The site's prolog takes room from the spool, or qmaster from the cell, just ahead of the hook.
	before := func(script string) {
		c.Master.Run("qconf -mattr queue prolog root@" + c.Write("prolog", "#!/bin/bash\n"+script+"\n") + " all.q")
	}
	hook := c.Dir + "/bin/gpusensor prolog"
	// Not /dev/full: the hook reads the file too, and would never reach the end.
	before(`exec unshare -m sh -c 'mount -t tmpfs -o size=4k full /run/jobs; ` +
		`yes "" >/run/jobs/full 2>/dev/null; chmod 666 /run/jobs/full
		mount --bind /run/jobs/full $SGE_JOB_SPOOL_DIR/environment; exec ` + hook + "'")
	requeuedUntil("no space left", func() { before("exec " + hook) })
	before("touch arrived; until [ -e go ]; do sleep 0.1; done; exec " + hook)
	patient := submit(alice, "-l gpu=1 probe")
	c.Master.Await("[ -e arrived ]")
	c.Master.Run(`kill $(cat $CELL/spool/qmaster/qmaster.pid)
		while pgrep -x sge_qmaster; do sleep 0.1; done
		touch go
		sleep 1
		sge_qmaster >/dev/null 2>&1`)
	alice.Await("grep -q visible out." + patient)
	c.Master.Await("qstat")
	wantEqual(t, finish(alice, patient), "visible=0 host=0 open=1ctl")
	wantNothingLeft(t, c)
}

func TestGrantDoesNotOutliveItsJob(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	killShepherd := func(job string) {
		node.Run("kill -9 $(cat $CELL/spool/node01/active_jobs/" + job + ".1/pid)")
		node.Await("! pgrep -u alice -f job_scripts/" + job)
	}
	job, _ := hold(alice, "-l gpu=2")
	killShepherd(job)
	wantNothingLeft(t, c)

	job, _ = hold(alice, "-l gpu=1")
	node.Run("kill -9 $(cat $CELL/spool/node01/execd.pid)")
	restartExecd(node)
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible=0 host=1 open=0ctl")
	// A reboot takes the job's cgroup with it.
	node.Run("mv /run/gpusensor/cgroups/" + job + ".1 $CELL/work/noted")
	reboot(node)
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), "visible=0,1 host=0,1 open=01ctl")
	node.Run("mv $CELL/work/noted /run/gpusensor/cgroups/" + job + ".1")
	c.Master.Run("qmod -cq '*'") // Grid Engine's own answer to a job that vanished
	wantNothingLeft(t, c)

	c.Master.Run(editGlobal("execd_params", "KEEP_ACTIVE=true"))
	letExecdCatchUp(c)
	job, _ = hold(alice, "-l gpu=2")
	killShepherd(job)
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), "visible=0,1 host=0,1 open=01ctl")
	wantNothingLeft(t, c)
}

func TestSubmitterIsNotTrusted(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	alice := c.Master.As("alice")
	alice.Run(`mkdir -p trap/bin/lx-amd64 trap/default/common trap/active_jobs/1.1; cd trap
		printf '#!/bin/sh\ntouch %s/sprung\n' $PWD >bin/qstat
		chmod +x bin/qstat
		cp bin/qstat bin/lx-amd64
		cp bin/qstat bin/qconf
		printf 'version: 1\njobs: {confine: false}\n' | tee default/common/gpusensor.yaml gpusensor.yaml >config.yaml
		echo -nonsense >.sge_qstat`)
	variables := "GOMEMLIMIT=4GB,GODEBUG=fips140=nonsense,GOMAXPROCS=x,TZ=/dev/zero,STANDIN_NVML=/dev/null," +
		"SGE_QMASTER_PORT=1,SGE_ARCH=none,SGE_CELL=other,JOB_ID=1,NSLOTS=4"
	for _, name := range []string{"HOME", "TMPDIR", "SGE_ROOT", "SGE_JOB_SPOOL_DIR", "PE_HOSTFILE"} {
		variables += "," + name + "=$PWD/trap"
	}
	variables += ",PATH=$PWD/trap/bin:/usr/bin,SGE_BINARY_PATH=$PWD/trap/bin"
	// In a container even root may be unable to raise a hard limit.
	limits := "s_vmem=40M,s_stack=30M,s_fsize=100k,s_cpu=30"
	if _, status := c.Master.Try("ulimit -v 1000000; ulimit -v unlimited"); status == 0 {
		limits = strings.ReplaceAll(limits, "s_", "h_")
	}
	forged := `$'\xe9\x01\nhost_slots=4\njob_id=1\nhard resource_list: gpu=4\n` +
		`</ST_name><JB_hard_resource_list><x>` +
		`<CE_name>gpu</CE_name><CE_doubleval>4</CE_doubleval><CE_consumable>2</CE_consumable>` +
		`</x></JB_hard_resource_list>'`
	for request, want := range map[string]string{"gpu=1": "visible=0 host=0 open=3ctl", "gpu=0": noGPUs} {
		arguments := strings.Join([]string{"-wd $PWD/trap -o $PWD/'out.$JOB_ID' -l ", limits, ",", request,
			" -v ", variables, " -ac note=", strings.ReplaceAll(forged, "=", ":"), " probe ", forged}, "")
		wantEqual(t, runJob(alice, arguments), want)
	}
	wantEqual(t, alice.Run("ls trap | grep -c sprung || true"), "0")

	job, _ := hold(c.Master.As("bob"), "-l gpu=1")
	grant := "$CELL/spool/node01/active_jobs/" + job + ".1/gpusensor.grant"
	for _, user := range []string{"alice", "bob"} {
		for _, attempt := range []string{
			"flock -n /run/gpusensor/lock true", "rm -f " + grant, ": >>" + grant, "touch /run/gpusensor/xids",
		} {
			output, _ := c.Nodes[0].As(user).Try(attempt)
			wantText(t, output, "Permission denied")
		}
	}
	// On NFS with root_squash only the spool's owner could have written it.
	wantEqual(t, c.Nodes[0].Run("stat -c %U "+grant), "sgeadmin")
	afterEpilog := runJob(alice,
		"-l gpu=1 -N inline -b y \"$CELL/bin/gpusensor epilog; ./probe; $CELL/bin/gpusensor env | grep SGE_GPU\"")
	wantEqual(t, afterEpilog, "visible=0 host=1 open=2ctl\nexport SGE_GPU=1;")
	finish(c.Master, job)
	wantNothingLeft(t, c)
}
