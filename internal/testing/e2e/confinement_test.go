package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/testing/testcell"
)

const (
	required   = "version: 1\njobs: {confine: required}\n"
	ifPossible = "version: 1\njobs: {confine: true}\n"
)

func awaitLog(t *testing.T, host *testcell.Host, text string) {
	t.Helper()
	testcell.Eventually(t, "syslog has: "+text, func() bool { return strings.Contains(host.Syslog(), text) })
}

// systemdCell is gpuCell for nodes that run systemd, with four cards each.
func systemdCell(t *testing.T, systemd testcell.Systemd, nodes int) *testcell.Cell {
	c := testcell.StartWithSystemd(t, program, nodes, systemd)
	equip(c, "", []int{4, 4}[:nodes])
	return c
}

// stirSystemd does what makes systemd go over its cgroups.
const stirSystemd = `systemd-run -q --wait -p DefaultDependencies=no -p Slice=cell.slice -p DevicePolicy=closed -p 'DeviceAllow=/dev/null rw' /bin/true
	systemctl daemon-reload`

// reprobe probes at its start and again when told to.
const reprobe = "./probe\nuntil [ -e again.$JOB_ID ]; do sleep 0.1; done\n./probe\n"

func TestJobsStayConfinedUnderSystemd(t *testing.T) {
	t.Parallel()
	for _, v1 := range []bool{false, true} {
		t.Run(fmt.Sprint("cgroup v1 ", v1), func(t *testing.T) {
			t.Parallel()
			c := systemdCell(t, testcell.Systemd{CgroupV1: v1}, 2)
			c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
			c.Write("reprobe", reprobe)
			c.Write("tasks", `./probe; for host in node01 node02; do qrsh -inherit -cwd $host $PWD/probe; done`)
			alice := c.Master.As("alice")
			oneAndTwoHosts := func() {
				t.Helper()
				first := submit(alice, "-l gpu=1,h=node01 reprobe")
				alice.Await("grep -q visible out." + first)
				wantEqual(t, runJob(alice, "-pe mpi 2 -masterq all.q@node01 -l gpu=1 tasks"),
					"visible=0 host=1 open=2ctl\nvisible=0 host=1 open=2ctl\nvisible=0 host=0 open=3ctl")
				wantEqual(t, runJob(alice, "-t 7 -l h=node01 probe"), noGPUs)
				c.Nodes[0].Run(stirSystemd + "; touch again." + first)
				wantEqual(t, finish(alice, first), "visible=0 host=0 open=3ctl\nvisible=0 host=0 open=3ctl")
				wantNothingLeft(t, c)
			}
			oneAndTwoHosts()
			// The shepherd starts these itself, so it must have stayed where the task wrapper has put it.
			c.Master.Run(`qconf -mattr pe start_proc_args $PWD/probe smp
				qconf -mattr pe stop_proc_args $PWD/probe smp`)
			wantEqual(t, runJob(alice, "-pe smp 1 -l h=node01 -b y true"), noGPUs+"\n"+noGPUs)
			wantText(t, c.Nodes[0].Run("gpusensor doctor"),
				"note   confinement: "+testcell.ExecdUnit+" lacks Delegate=yes")
			if c.OCS {
				wantText(t, runJob(alice, "-l gpu=1 -b y cat /proc/self/cgroup"), "/cell-jobs.slice/")
				forger := submit(alice, `-l gpu=1 probe $'x\nsystemd_scope=other.scope'`)
				wantText(t, finish(alice, forger), "goes into error", "imitates a setting")
				c.Master.Run("qdel " + forger + "; " +
					editGlobal("execd_params", "ENABLE_ADDGRP_KILL=false,ENABLE_SYSTEMD=false"))
				letExecdCatchUp(c)
				wantNoText(t, runJob(alice, "-l gpu=1 -b y cat /proc/self/cgroup"), "/cell-jobs.slice/")
				oneAndTwoHosts()
			}
			wantNoText(t, c.Nodes[0].Syslog()+c.Nodes[1].Syslog(), "left its cgroup", "unconfined")
		})
	}
}

func TestSystemdOnAKernelWithoutCgroupV2(t *testing.T) {
	t.Parallel()
	c := systemdCell(t, testcell.Systemd{CgroupV1: true}, 1)
	node, alice := c.Nodes[0], c.Master.As("alice")
	// so that nothing can be mounted there
	node.Run(`umount /run/gpusensor-cgroup2
		rmdir /run/gpusensor-cgroup2
		touch /run/gpusensor-cgroup2`)
	node.Configure(ifPossible)
	wantText(t, awaitFinding(t, node, testcell.ExecdUnit+" lacks Delegate=yes"), "systemctl edit "+testcell.ExecdUnit)
	if c.OCS {
		wantText(t, runJob(alice, "-l gpu=2 probe"),
			"runs unconfined on node01", "visible=0,1 host=0,1 open=01234567ctl")
		runRemedies(t, c, remedyCase{check: "scopes-with-cgroup-v1", staying: []string{"cgroup-unsafe"},
			run: []string{"qconf -mconf"}, edit: "s/^execd_params */&ENABLE_SYSTEMD=false,/"})
		letExecdCatchUp(c)
	}
	job, given := hold(alice, "-l gpu=1")
	wantEqual(t, given, "visible=0 host=0 open=3ctl")
	node.Run(stirSystemd)
	awaitLog(t, node, "job "+job+".1 has left its cgroup, and is confined again")
	wantText(t, node.Syslog(), "systemd emptied the device cgroup")
	finish(alice, job)

	node.Configure("")
	refused := submit(alice, "-l gpu=1 probe")
	alice.Await("grep -q 'is requeued: confinement is required, but .*moves jobs out of their device cgroups' out." + refused)
	runRemedies(t, c, delegating(remedyCase{check: "cgroup-unsafe", saying: "lacks Delegate",
		staying: []string{"cgroup-unsafe"}}))
}

// delegating edits execd's unit. systemctl wants a terminal, and the cell's systemd reads no units in /etc.
func delegating(c remedyCase) remedyCase {
	const unit = testcell.ExecdUnit
	c.run, c.edit = []string{"systemctl edit " + unit}, `2a [Service]\nDelegate=yes`
	c.before = "ln -s /etc/systemd/system/" + unit + `.d /run/systemd/system/
		systemctl() { script -qec "systemctl $*" /dev/null; }`
	return c
}

// moveOut returns a script that moves a process from its job's cgroup to a new one beside it, after
// running a command in that.
func moveOut(job, pid, command string) string {
	return `top=$(dirname $(find /sys/fs/cgroup -path "*/$(basename $CELL)/*" -name gpusensor.node01.` + job + `.1 |
			head -n 1))
		mkdir $top/apptainer-` + job + `.scope
		cd $top/apptainer-` + job + `.scope
		` + command + `
		echo ` + pid + ` >cgroup.procs`
}

// noRoom keeps a process from being confined again in the cgroup, which must be of v2.
const noRoom = "echo 0 >cgroup.max.descendants"

func TestJobThatLeavesItsCgroup(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	useCgroupV2(node)
	c.Write("starter", "setsid -f sh -c 'echo $$ >detached.$JOB_ID; "+
		"until [ -e again.$JOB_ID ]; do sleep 0.1; done; ./probe; exec sleep 999'; "+
		". ./holder")
	bystander, _ := hold(c.Master.As("bob"), "-l gpu=1")
	escape := func(command string) (job, pid string) {
		job = submit(alice, "-l gpu=1 starter")
		alice.Await("[ -s detached." + job + " ] && grep -q visible out." + job)
		pid = alice.Run("cat detached." + job)
		node.Run(moveOut(job, pid, command))
		return job, pid
	}
	const cause, own = "Apptainer gives an instance a cgroup of its own", "visible=0 host=1 open=2ctl"

	job, pid := escape("true")
	awaitLog(t, node, "job "+job+".1 has left its cgroup, and is confined again")
	alice.Await("touch again." + job + "; [ $(grep -cx '" + own + "' out." + job + ") = 2 ]")
	wantText(t, node.Run("cat /proc/"+pid+"/cgroup"), "/apptainer-"+job+".scope/")

	// It has opened the bystander's card in the meantime.
	number, _ := strconv.Atoi(pid)
	node.GPUs.Cards[0].SetProcess(number, 1<<30)
	node.Await("! grep -qs sleep /proc/" + pid + "/cmdline")
	node.GPUs.Cards[0].RemoveProcess(number)
	wantText(t, finish(alice, job), "process "+pid+" was ended, since it used GPU 0, which is not the job's", cause)

	job, pid = escape(noRoom)
	alice.Await("grep -q 'it was ended, since confinement is required' out." + job)
	node.Await("! grep -qs again /proc/" + pid + "/cmdline")

	node.Configure(ifPossible)
	node.Await("grep -q waived " + inventory)
	c.Master.Await("qconf -se node01 | grep -q cuda.unconfined=0")
	job, pid = escape(noRoom)
	c.Master.Await("qconf -se node01 | grep -q cuda.unconfined=1")
	wantText(t, node.As("bob").Run("gpusensor status"), "unconfined", "Job "+job+".1 of alice is not confined", cause)
	var host status.Host
	must(t, json.Unmarshal([]byte(node.Run("gpusensor status --json")), &host))
	wantEqual(t, fmt.Sprint(len(host.Unconfined), host.Unconfined[0].User), "1alice")
	wantText(t, alice.Run("gpusensor status --cluster"), "1 job not confined")
	awaitFinding(t, node, cause)
	awaitFinding(t, c.Master, "node01: job "+job+".1 of alice can open other jobs' GPUs")
	node.Run("kill " + pid)
	wantText(t, finish(alice, job), "it was not kept to its own GPUs", cause)
	escape(noRoom)
	runRemedies(t, c, remedyCase{check: "job-unconfined", saying: "can open"})
	wantEqual(t, finish(c.Master, bystander), "visible=0 host=0 open=3ctl")

	// A broken configuration does not lift the requirement.
	node.Configure("")
	node.Await("! grep -q waived " + inventory)
	node.Configure("version: [")
	node.Run("umount -l /sys/fs/cgroup")
	cpuJob := submit(alice, "probe")
	alice.Await("grep -q 'is requeued: confinement is required' out." + cpuJob)
}

// otherDoors gives the host a render node for each of two cards and for another maker's, the
// profiler's nodes, and cards whose memory is a NUMA node.
const otherDoors = `mkdir /dev/dri /dev/nvidia-caps; mount -t tmpfs class /sys/class
	minor=128
	for bus in 0000:10:00.0 0000:11:00.0 other; do
		mkdir -p /sys/class/$bus /sys/class/drm/renderD$minor
		[ $bus = other ] || echo 0x10de >/sys/class/$bus/vendor
		ln -s ../../$bus /sys/class/drm/renderD$minor/device; echo 226:$minor >/sys/class/drm/renderD$minor/dev
		mknod -m 666 /dev/dri/renderD$minor c 226 $((minor++))
	done
	echo 'profiler-device 4324' >/proc/driver/nvidia-caps/sys-minors; mknod -m 444 /dev/profiler c 400 4324
	mkdir -p /proc/driver/nvidia/gpus/0; touch /proc/driver/nvidia/gpus/0/numa_status`

func TestOtherDoorsToACard(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 2)
	useCgroupV2(c.Nodes[1])
	c.Write("doors", `for node in /dev/dri/* /dev/profiler; `+
		`do (true <$node) 2>&1 | grep -q "not permitted" || echo -n "${node##*/} "; done
		awk 'NR == 1 { print $2 }' /proc/self/numa_maps`)
	for _, node := range c.Nodes {
		node.EnableMIG()
		node.Run("rm -r /dev/nvidia-caps; gpusensor drain 0; " + otherDoors)
		policy := "bind:" + node.Run("cat /sys/devices/system/node/has_cpu")
		wantEqual(t, runJob(c.Master.As("alice"), "-l gpu=1,h="+node.Name+" doors"),
			"renderD129 renderD130 profiler "+policy)
		wantEqual(t, runJob(c.Master.As("alice"), "-l h="+node.Name+" doors"), "renderD130 "+policy)
	}
}

func TestDoctorFindsWhatWouldMoveJobs(t *testing.T) {
	t.Parallel()
	c := systemdCell(t, testcell.Systemd{}, 1)
	node := c.Nodes[0]
	script := c.Write("site",
		"#!/bin/sh\n# cgexec is not used\necho $$ >/sys/fs/cgroup/memory/jobs/tasks\nexec \"$@\"\n")
	c.Master.Run("qconf -mattr queue starter_method " + script + " all.q")
	node.Run("gpusensor doctor")
	c.Write("site", "#!/bin/sh\necho $$ >/sys/fs/cgroup/jobs/cgroup.procs\nexec \"$@\"\n")
	awaitFinding(t, node, script+" seems to move jobs to another cgroup")

	c.Master.Run(editGlobal("qlogin_daemon", "/usr/sbin/sshd -i") + `
		mkdir -p /etc/pam.d /etc/apptainer
		echo 'systemd cgroups = yes' >/etc/apptainer/apptainer.conf
		echo '@include site-session' >/etc/pam.d/sshd
		echo 'session optional pam_systemd.so' >/etc/pam.d/site-session`)
	runRemedies(t, c, remedyCase{check: "pam-moves-jobs", staying: []string{"script-moves-jobs"},
		saying: "sshd serves qlogin_daemon, and pam_systemd in /etc/pam.d/site-session",
		run:    []string{"qconf -mconf"}, edit: "s/^qlogin_daemon.*/qlogin_daemon builtin/"})
	output, _ := node.Try("gpusensor doctor")
	runRemedies(t, c, delegating(remedyCase{check: "unit-not-delegated", staying: []string{"script-moves-jobs"}}))
	wantText(t, output, "an Apptainer instance that a job starts gets a cgroup of its own")
}

func TestMIGOnOneCardOfAHostThatIsSetUp(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--queue all.q --quota=false", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.Cards[0].MIG = 1
	wantEqual(t, runJob(alice, "-l gpu=3 probe"), "visible=0,1,2 host=1,2,3 open=012ctl")
	awaitLoad(c, "3")
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	wantText(t, node.Run("gpusensor status"), "GPU 0: MIG is on")
	wantText(t, awaitFinding(t, node, "node01 has a capacity of 4 but 3 GPUs in service"), "node01")
	wantFailure(t, node, "qconf -mattr exechost complex_values gpu=3 node01; gpusensor doctor", 1,
		"note   this host's GPUs: GPU 0 is out of service: MIG is on",
		"the MIG instances of node01 are not those that setup counted")

	// Without a capacity the host is the site's to manage.
	c.Master.Run("qconf -dattr exechost complex_values gpu node01")
	awaitLoad(c, "")
	wantEqual(t, runJob(alice, "probe"), untouched)
	node.Configure(required)
	wantEqual(t, runJob(alice, "probe"), noGPUs)
	wantEqual(t, strings.Count(node.Syslog(), "unconfined"), 0)
}

func TestDaemonOfAnEarlierJobWithTheSameGroup(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Master.Run(editGlobal("gid_range", "50000-50000"))
	equip(c, "", []int{2})
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Write("daemon", "setsid -f env -i /bin/sh -c 'while :; do sleep 1; done'")
	runJob(alice, "daemon")
	job, _ := hold(alice, "-l gpu=1")
	letExecdCatchUp(c)
	wantEqual(t, finish(alice, job), "visible=0 host=0 open=1ctl")
	wantNoText(t, node.Syslog(), "left its cgroup")
}
