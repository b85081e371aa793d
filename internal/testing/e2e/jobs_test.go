package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Split(text, "\n"))), "\n")
}

func TestEachJobGetsItsOwnGPUs(t *testing.T) {
	t.Parallel()
	for _, cgroups := range []string{"v1", "v2"} {
		t.Run(cgroups, func(t *testing.T) {
			t.Parallel()
			c := gpuCell(t, "", 4)
			if cgroups == "v2" {
				useCgroupV2(c.Nodes[0])
			} else {
				_, err := os.Stat("/sys/fs/cgroup/devices/devices.list")
				testcell.Require(t, err == nil, "needs the devices controller of cgroup v1")
			}
			alice := c.Master.As("alice")
			first, given := hold(alice, "-l gpu=1")
			wantEqual(t, given, "visible=0 host=0 open=3ctl")
			// The pair is the one on a PCIe switch of its own.
			wantEqual(t, runJob(alice, "-pe smp 2 -l gpu=2 -v CUDA_VISIBLE_DEVICES=0,1,2,3 probe"),
				"visible=0,1 host=2,3 open=01ctl")
			// A single card goes beside the taken one, and leaves that pair whole.
			wantEqual(t, alice.Run("qrsh -now n -cwd -l gpu=1 ./probe"), "visible=0 host=1 open=2ctl")
			wantEqual(t, runJob(alice, "-v SGE_GPU=1 probe"), noGPUs)
			order := runJob(alice, "-l gpu=1 -N inline -b y 'nohup sleep 987 >/dev/null 2>&1 & echo $CUDA_DEVICE_ORDER'")
			wantEqual(t, order, "PCI_BUS_ID")
			wantFailure(t, c.Master, "pgrep -fx 'sleep 987'", 1)
			wantEqual(t, len(c.Cgroups()), 1)
			wantEqual(t, strings.Contains(c.Cgroups()[0], "/devices/"), cgroups == "v1")
			finish(alice, first)

			array := submit(alice, "-t 9998-10001 -l gpu=1 holder")
			alice.Await("[ $(wc -l <out." + array + ") = 4 ]")
			wantEqual(t, sortedLines(finish(alice, array)),
				"visible=0 host=0 open=3ctl\nvisible=0 host=1 open=2ctl\nvisible=0 host=2 open=1ctl\nvisible=0 host=3 open=0ctl")
			wantNothingLeft(t, c)
		})
	}
}

func TestSitesDeviceLimitsStay(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	_, err := os.Stat("/sys/fs/cgroup/devices/devices.list")
	testcell.Require(t, err == nil, "needs the devices controller of cgroup v1")
	// As systemd's DevicePolicy=closed with DeviceAllow for the GPUs, but without /dev/full.
	c.Nodes[0].Run(`cd /sys/fs/cgroup/devices$(sed -n 's/.*:devices://p' /proc/$(cat $CELL/spool/node01/execd.pid)/cgroup)
		echo a >devices.deny
		for rule in 'c *:* m' 'c 1:3 rwm' 'c 1:5 rwm' 'c 1:9 rwm' 'c 195:* rw'; do echo "$rule" >devices.allow; done`)
	wantText(t, runJob(c.Master.As("alice"), "-l gpu=1 -N inline -b y './probe; : </dev/full'"),
		"visible=0 host=0 open=3ctl", "/dev/full: Operation not permitted")
}

func TestCountFollowsTheSitesDefinition(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	c.Write("probe", probeScript)
	c.Master.Run(addComplexes("ngpus g INT <= YES YES 0 0") + `
		printf 'version: 1\nconsumable: ngpus\n' >$SGE_ROOT/default/common/gpusensor.yaml
		gpusensor setup --force --policy=false`)
	alice := c.Master.As("alice")
	wantEqual(t, runJob(alice, "-pe smp 2 -l g probe"), "visible=0,1 host=0,1 open=23ctl")

	// After a reboot, and with the configuration broken, the consumable's name is still known.
	c.Nodes[0].Configure("version: [")
	reboot(c.Nodes[0])
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	held := submit(alice, "-l ngpus=1 probe")
	alice.Await("grep -q 'is requeued: /etc/gpusensor/config.yaml' out." + held)
	c.Nodes[0].Run("rm /etc/gpusensor/config.yaml")
	wantText(t, finish(alice, held), "visible=0 host=0")

	fractional := submit(alice, "-l ngpus=0.5 probe")
	wantText(t, finish(alice, fractional), "ngpus=0.5 cannot be served", "whole number")
	wantEqual(t, jobState(c, fractional), "Eqw")

	c.Master.Run("qdel " + fractional + "; " + addComplexes("ngpus g INT <= YES YES 1 0"))
	wantEqual(t, runJob(alice, "-pe smp 2 probe"), "visible=0,1 host=0,1 open=23ctl")
	wantEqual(t, runJob(alice, "-l ngpus=0 probe"), noGPUs)
	c.Master.Run("qconf -dh node01")
	wantEqual(t, runJob(alice, "probe"), "visible=0 host=0 open=3ctl")
	wantFailure(t, c.Master, "gpusensor setup", 1, "qconf -ah node01")

	wantText(t, c.Master.Run("gpusensor uninstall --all; qconf -sc"), "\nngpus ")
	wantNothingLeft(t, c)
}

func TestParallelTasksOnEveryHost(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4, 4)
	useCgroupV2(c.Nodes[1])
	alice := c.Master.As("alice")
	c.Write("tasks", `for host in node01 node01 node02 node02; do
			qrsh -inherit -V -cwd $host "echo $host \$(./probe)" &
		done; wait`)
	const job = "-pe mpi 4 -masterq all.q@node01 -l gpu=1 tasks"
	lines := func(first, second string) string {
		return strings.Repeat("node01 "+first+"\n", 2) + "node02 " + second + "\nnode02 " + second
	}
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0"))
	wantText(t, sortedLines(runJob(alice, job)),
		lines("visible=0 host=0 open=3ctl", noGPUs), "is given GPUs only on node01, and none on node02")

	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
	other, _ := hold(alice, "-l gpu=1,h=node02")
	wantEqual(t, sortedLines(runJob(alice, job)),
		lines("visible=0,1 host=0,1 open=23ctl", "visible=0,1 host=2,3 open=01ctl"))
	finish(alice, other)

	// A host's GPUs go bad after the job has started, and before its task does.
	c.Nodes[1].Configure("version: 1\njobs: {wait: 1s}\n")
	late := submit(alice, "-pe mpi 4 -masterq all.q@node01 -l gpu=1 -N inline -b y "+
		"'until [ -e stop.$JOB_ID ]; do sleep 0.1; done; qrsh -inherit node02 echo ran'")
	alice.Await("[ -e out." + late + " ]")
	c.Nodes[1].Run("for n in 0 1 2; do gpusensor drain $n --reason fan; done")
	output := finish(alice, late)
	wantNoText(t, output, "ran\n")
	for _, told := range []string{output, c.Nodes[1].Syslog()} {
		wantText(t, told, "a task of job "+late+".1 on node02 is refused", "GPU 2: drained: fan")
	}
	c.Master.Try("qdel " + late)
	wantNothingLeft(t, c)
}

func TestInteractiveShellFindsItsGPUs(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	c.Master.Run("cat >/etc/profile.d/gpusensor.sh <<'END'\n" + readFile(t, repository, "packaging/profile.sh") + "END\n" +
		"ln -s $CELL/bin/gpusensor /usr/bin")
	alice := c.Master.As("alice")
	hold(alice, "-l gpu=1")
	screen := alice.Run(`(until grep -qs '[$] $' screen; do sleep 0.1; done
		echo "$CELL/work/probe; exit"
		until [ -e left ]; do sleep 0.1; done) |
		timeout 100 script -qfc 'qrsh -now n -l gpu=1; touch left' screen`)
	wantText(t, screen, "visible=0 host=1 open=0ctl")
	wantEqual(t, c.Nodes[0].As("alice").Run("gpusensor env"), "")
	c.Write("profile.csh", readFile(t, repository, "packaging/profile.csh")+"echo $SGE_GPU\n")
	wantEqual(t, runJob(alice, "-l gpu=1 -b y env -u SGE_GPU tcsh -f profile.csh"), "1")

	c.Write("detached", `setsid -f env -i sh -c 'sleep 0.3; gpusensor env --csh >found'; `+
		`until [ -s found ]; do sleep 0.1; done; cat found`)
	wantText(t, runJob(alice, "-l gpu=1 detached"), "setenv SGE_GPU 1;")
}

func TestHostsThatAreLeftAlone(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Write("probe", probeScript)
	c.Nodes[0].GPUs.InitError = 9
	c.Nodes[1].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Cards[0].MIG, c.Nodes[1].GPUs.Cards[1].UncorrectedECC = 1, 1
	c.Master.Run(addComplexes("migs migs INT <= YES JOB 0 0") + setValues("node02", "migs=7"))
	wantText(t, c.Master.Run("gpusensor setup --queue all.q --ignore migs"), "migs seems to count the cards")
	c.Master.Run("qconf -dh node01,node02 -ds node01,node02") // so that asking qmaster would fail
	for _, host := range []string{"node01", "node02"} {
		wantEqual(t, runJob(c.Master.As("alice"), "-l h="+host+" probe"), untouched)
		wantNoText(t, c.Master.Run("qconf -se "+host), "gpu=")
	}
}

func TestVariablesWithoutConfinement(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.Run("gpusensor drain 0")
	const unconfined = "visible=2,3 host=2,3 open=01234567ctl"

	node.Configure("version: 1\njobs: {confine: false}\n")
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), unconfined)
	node.Configure("version: 1\njobs: {visible_devices: uuid}\n")
	wantEqual(t, runJob(alice, "-l gpu=1 probe"), "visible="+testdriver.UUID(1)+" host=1 open=2ctl")

	node.Configure(ifPossible)
	node.Run("umount -l /sys/fs/cgroup")
	wantText(t, runJob(alice, "-l gpu=2 probe"), "runs unconfined on node01", unconfined)
	wantText(t, node.Syslog(), "runs unconfined")
	node.Configure("")
	refused := submit(alice, "-l gpu=2 probe")
	alice.Await("grep -q 'is requeued: confinement is required' out." + refused)
	node.Configure(ifPossible)
	wantText(t, finish(alice, refused), unconfined)

	c.Master.Run(`for hook in prolog epilog; do
			qconf -mattr queue $hook "sgeadmin@$CELL/bin/gpusensor-hook $hook" all.q
		done`)
	wantText(t, c.Master.Run("gpusensor setup --queue all.q"), "Nothing to change")
	wantEqual(t, runJob(alice, "-l gpu=2,h_vmem=1G probe"), unconfined)
	wantText(t, runJob(alice, "-l gpu=2,h_vmem=100M probe"), "-l h_vmem=1G or more")
	wantNothingLeft(t, c)
}

func TestSitesScriptsThatCallTheHooks(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--sensor-only", 2, 2)
	alice, binary := c.Master.As("alice"), filepath.Join(c.Dir, "bin/gpusensor")
	prolog, epilog := c.Write("site-prolog", "#!/bin/sh\necho before\n"), c.Write("site-epilog", "#!/bin/sh\n")
	shepherd := c.Write("site-shepherd", "#!/bin/sh\nexec sge_shepherd -bg\n")
	c.Master.Run(editGlobal("prolog", "root@"+prolog) + editGlobal("shepherd_cmd", shepherd) +
		"qconf -mattr queue epilog root@" + epilog + " all.q@node02")
	before := c.Master.Run(wholeConfiguration)

	wantFailure(t, c.Master, "gpusensor setup --queue no.q", 1, `no queue "no.q"`)
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	c.Write("site-epilog", "#!/bin/sh\n"+binary+" epilog | cat\necho after\n")
	c.Write("site-prolog", "#!/bin/sh\n"+binary+"-hook prolog || exit $?\necho before\n")
	wantFailure(t, c.Master, "qconf -mattr queue prolog "+prolog+" all.q; gpusensor setup --queue all.q", 1,
		"works neither as the job's owner")
	c.Master.Run("qconf -mattr queue prolog NONE all.q; ln -s gpusensor " + binary + "-shepherd")
	c.Write("site-shepherd", "#!/bin/sh\nexec "+binary+"-shepherd\n")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q --parallel"), "set epilog to root@")
	wantEqual(t, runJob(alice, "-l gpu=1,h=node02 probe"), "before\nvisible=0 host=0 open=1ctl\nafter")
	wantNothingLeft(t, c)

	c.Master.Run(editGlobal("prolog", "none") + `
		qconf -mattr pe start_proc_args 'root@` + binary + ` prolog' smp
		qconf -mattr pe stop_proc_args 'root@` + binary + ` epilog' smp`)
	wantText(t, runJob(alice, "-pe smp 2 -l gpu=1,h=node01 probe"), "visible=0 host=0 open=1ctl")
	wantNothingLeft(t, c)
	wantFailure(t, c.Master, "gpusensor uninstall --all", 1, epilog+", "+shepherd+" still calls gpusensor")
	wantText(t, c.Master.Run("gpusensor uninstall"), "take those lines out")
	left, kept := strings.CutSuffix(c.Master.Run(wholeConfiguration), "gpusensor.record\ngpusensor.site")
	wantEqual(t, kept, true) // for uninstall --all
	wantNoText(t, left, "gpusensor")
	wantText(t, left, "[node02=root@"+epilog+"]", shepherd)
}

func TestSetupOfHooksWarnsAndUndoes(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.H100)
	c.Master.Run(editGlobal("execd_params", "KEEP_ACTIVE=true") + `
		qconf -sq all.q | sed 's/^qname.*/qname gpu.q/' >queue
		qconf -Aq queue
		qconf -dh node02 -ds node02`)
	before := c.Master.Run(wholeConfiguration)
	wantFailure(t, c.Master, "gpusensor setup --queue gpu.q", 1, "qconf -as node02")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	wantText(t, c.Master.Run("gpusensor setup --queue gpu.q --parallel --hosts node01"),
		"gpu.q@node01", "Left open: the jobs of all.q@node01", "KEEP_ACTIVE")
	wantNoText(t, c.Master.Run("qconf -sconf; qconf -sq gpu.q@node02"), "gpusensor")
	running := submit(c.Master, "-l gpu=1 -q all.q -b y sleep 600")
	c.Master.Await("qstat -s r | grep -q sleep")
	wantText(t, c.Master.Run("qconf -as node02; gpusensor setup --queue gpu.q,all.q --parallel"),
		"GPU jobs are running already ("+running+")")
	c.Master.Run("qdel " + running)
	finish(c.Master, running)
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestRecordedHostServesJobs(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Write("probe", probeScript)
	recording := c.Write("host.yaml", readFile(t, repository, "examples/host-4xl40s-faulty.yaml"))
	c.Nodes[0].Configure("version: 1\nreplay: " + recording)
	c.Master.Run("gpusensor setup")
	wantEqual(t, runJob(c.Master.As("alice"), "-l gpu=2,cuda.mem=48G probe"), "visible=0,1 host=0,2 open=02ctl")
	wantEqual(t, c.Nodes[0].GPUs.Calls, 0)
}

// An RSMAP cannot be defined on Son of Grid Engine, so qstat's answer is replaced.
func TestRSMAPIdsAreTakenOrReplaced(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	c.Nodes[0].Run(`mount --bind ` + c.Write("qstat", `#!/bin/sh
		echo '<djob_info><JB_job_number>'$2'</JB_job_number><JB_owner>alice</JB_owner>
			<JB_request_set_list><ulong_sublist><JRS_scope>0</JRS_scope><JRS_hard_resource_list><qstat_l_requests>
			<CE_name>gpu</CE_name><CE_valtype>10</CE_valtype><CE_stringval>2</CE_stringval><CE_consumable>1</CE_consumable>
			</qstat_l_requests></JRS_hard_resource_list></ulong_sublist></JB_request_set_list>
			<JB_ja_tasks><JAT_task_number>1</JAT_task_number><JAT_granted_resources_list><element>
			<GRU_name>gpu</GRU_name><GRU_amount>2</GRU_amount><GRU_host>node01</GRU_host><GRU_resource_map_list>
			<element><RESL_value>0</RESL_value></element><element><RESL_value>`+testdriver.UUID(3)+`</RESL_value></element>
			</GRU_resource_map_list></element></JAT_granted_resources_list></JB_ja_tasks></djob_info>'`) + " $SGE_ROOT/bin/$SGE_ARCH/qstat")
	alice := c.Master.As("alice")
	wantEqual(t, runJob(alice, "-l gpu=2 -v SGE_HGR_gpu=1 probe"), "visible=0,1 host=0,3 open=03ctl")
	c.Nodes[0].Run("gpusensor drain 0")
	wantEqual(t, runJob(alice, "-l gpu=2 probe"), "visible=0,1 host=2,3 open=01ctl")
}
