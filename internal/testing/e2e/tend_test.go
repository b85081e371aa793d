package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// withMail has each mail's subject and recipients added to the file "subjects", and its text to "mail".
func withMail(c *testcell.Cell) {
	mailer := c.Write("mailer", "#!/bin/sh\ncd "+c.Dir+"/work; "+
		`[ ! -e mail-fails ] || { echo no route; exit 1; }; cat >>mail; echo "$2 to $3" >>subjects`+"\n")
	c.Master.Run(editGlobal("mailer", mailer) + editGlobal("administrator_mail", "ops@localhost") + ": >subjects")
}

// tendUntil runs tend again and again, as its timer does.
func tendUntil(c *testcell.Cell, condition string) {
	c.Master.Await("gpusensor tend >>tend.log 2>&1 || true; sleep 1; " + condition)
}

// wantOneMail returns its text.
func wantOneMail(t *testing.T, c *testcell.Cell, subject string) string {
	t.Helper()
	tendUntil(c, "[ -s subjects ]")
	wantEqual(t, c.Master.Run("cat subjects; : >subjects"), "gpusensor: "+subject+" to ops@localhost")
	return c.Master.Run("cat mail; : >mail")
}

// giveCards gives a node cards whose UUIDs no other has.
func giveCards(node *testcell.Host, count int, model testdriver.Model) {
	node.GPUs.Fill(count, model)
	for i := range count {
		testdriver.SetText(node.GPUs.Cards[i].UUID[:], fmt.Sprintf("GPU-%s-%d-%d", node.Name, model.MiB, i))
	}
}

func stopExecd(c *testcell.Cell, node *testcell.Host) {
	pid := node.Run("cat $CELL/spool/" + node.Name + "/execd.pid")
	c.Master.Run("qconf -ke " + node.Name)
	c.Master.Await("! grep -qs '^State:.[RSD]' /proc/" + pid + "/status")
}

func TestNightWithNobodyTyping(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	first, second, third, alice := c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Master.As("alice")
	giveCards(first, 2, testdriver.H100)
	giveCards(second, 1, testdriver.T4)
	giveCards(third, 2, testdriver.H100)
	first.EnableMIG()
	stopExecd(c, third)
	c.Master.Run(`qconf -dattr queue hostlist node03 all.q
		SGE_SINGLE_LINE=1 qconf -se node03 | grep -v -e ^load_values -e ^processors >host
		qconf -de node03`)
	withMail(c)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Master.Run(`grep -v '^Nothing to do' tend.log | uniq
				gpusensor doctor | grep -v ^ok || true
				grep -o '.troubles.*' $SGE_ROOT/default/common/gpusensor.events || true`))
		}
	})
	wantFailure(t, c.Master, "gpusensor tend", 1, "run gpusensor setup first")
	equip(c, "", nil)
	c.Write("victim", victim)
	planned := c.Master.Run(`gpusensor tend --dry-run
		qconf -srqs`)
	wantText(t, planned, "remove the resource quota gpusensor", "node01,node02")
	wantText(t, c.Master.Run("gpusensor tend; qconf -srqs 2>&1 || true"), "No resource quota set")
	again := c.Master.Run(countingQconf + `gpusensor tend
		grep -v '^-\(s\|help\)' calls || true`)
	wantEqual(t, again, "Nothing to do.")

	// Beside a run of tend another does nothing, and a command that would change the cluster waits.
	beside := c.Master.Run(`flock -o $SGE_ROOT/default/common/gpusensor.tend sh -c '
		gpusensor install-complexes --devices 9 >installed 2>&1 &
		gpusensor tend; sleep 1; qconf -sc | grep "^cuda.8.util" || true'`)
	wantEqual(t, beside, "Nothing was done: another run of gpusensor tend, setup or uninstall is under way.")
	c.Master.Await("qconf -sc | grep -q ^cuda.8.util")

	// A host is added, and a job that waits for it starts with its card and no other.
	c.Master.Run("qconf -Ae host; qconf -aattr queue hostlist node03 all.q")
	waiting := submit(alice, "-l gpu=1,h=node03 probe")
	third.StartExecd()
	wantText(t, wantOneMail(t, c, "2 events (added) on node03"), "node03: GPU 1 is new", "GPU-node03-81559-1")
	wantEqual(t, finish(alice, waiting), "visible=0 host=0 open=1ctl")

	// A card is swapped for another model.
	stopExecd(c, second)
	giveCards(second, 1, testdriver.L40S)
	second.StartExecd()
	c.Master.Await("qconf -se node02 | grep -q L40S")
	swapMail := wantOneMail(t, c, "2 events (added, removed) on node02")
	wantText(t, swapMail, "GPU 0 is gone · Tesla_T4", "GPU 0 is new · NVIDIA_L40S")
	wantEqual(t, runJob(alice, "-w e -l gpu=1,cuda.model='*l40s*' probe"), "visible=0 host=0 open=0ctl")

	// One is repartitioned.
	first.GPUs.Partition(1, "3g.40gb", "3g.40gb")
	wantOneMail(t, c, "node01: GPU 1 has 2 of 3g.40gb now")
	wantText(t, runJob(alice, "-l mig.3g.40gb=1 probe"), "visible=MIG-")

	// One fails under a job, which has had both cards of its host.
	job := submit(alice, "-r y -l gpu=1,cuda.mem=80G,h='node03|node01' victim false")
	card := cardOfVictim(alice, job)
	failing, other := third, first
	if strings.Contains(alice.Run("cat out."+job), "node01") {
		failing, other = first, third
	}
	c.Master.Run("touch mail-fails")
	logXID(failing, card, 79)
	alice.Run("touch die." + job)
	wantText(t, finish(alice, job), requeued, "run 1 on ")
	tendUntil(c, "grep -q 'no route' tend.log")
	wantFailure(t, c.Master, "gpusensor doctor", 1, "1 event cannot be sent", "no route")
	c.Master.Run("rm mail-fails")
	wantOneMail(t, c, fmt.Sprintf("%s: GPU %d is out of service: hardware XID 79", failing.Name, card))
	rule := c.Master.Run("qconf -srqs")
	wantText(t, rule, "hosts {"+failing.Name+"}")
	wantNoText(t, rule, other.Name)
	wantText(t, failing.Run("gpusensor metrics"), `xid="79"} 1`, "gpusensor_card_corrected_ecc_errors_total")

	// A site's command gets the message in place of the mailer.
	command := c.Write("hook", "#!/bin/sh\ncat >"+c.Dir+"/work/json\n")
	c.Master.Configure("version: 1\nevents: {command: " + command + "}\n")
	failing.Run(fmt.Sprint("gpusensor resume ", card))
	tendUntil(c, "[ -s json ]")
	wantText(t, c.Master.Run("cat json"), `"kind":"mended"`, `"subject":"gpusensor: `+failing.Name)
	posted := postToChat(t, c.Master.Run("cat json"), http.StatusOK)
	wantText(t, posted, "gpusensor: "+failing.Name, "is back in service · ")
	history := alice.Run(fmt.Sprintf("gpusensor events --since 1h --card %s:%d | awk '{ print $3 }' | xargs",
		failing.Name, card))
	wantEqual(t, strings.TrimPrefix(history, "added "), "xid broken mended")
	wantText(t, alice.Run("gpusensor events --host node02 --json"), `"kind": "action"`, "cuda.model=NVIDIA_L40S")
	wantNoText(t, c.Master.Run("cat subjects; gpusensor doctor"), "gpusensor:", "WRONG")
}

// tend has taken the host out of the quota, and does not run again.
func TestBadCardIsKeptFromJobsWhenTendHasStopped(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run("for i in 1 2 3; do gpusensor tend & done; wait; gpusensor tend")
	wantEqual(t, c.Master.Run("gpusensor events | grep -c action"), "1")
	node.Run("gpusensor drain 0")
	awaitLoad(c, "1")
	holder := submit(alice, "-l gpu=1 holder")
	alice.Await("grep -q visible out." + holder)
	awaitLoad(c, "0")
	next := submit(alice, "-l gpu=1 probe")
	wantWaiting(t, c, next)
	wantText(t, alice.Run("gpusensor metrics --cluster"),
		`gpusensor_waiting_jobs{state="queued"} 1`, "gpusensor_last_tend_timestamp_seconds")

	const inCommon, longAgo = "cd $SGE_ROOT/default/common; ", "touch -d '6 minutes ago' "
	tend := []string{"gpusensor tend"}
	runRemedies(t, c,
		remedyCase{check: "tend-stopped", onMaster: true, run: tend, damage: inCommon + longAgo + "gpusensor.tend"},
		remedyCase{check: "tend-never-ran", onMaster: true, run: tend,
			damage: inCommon + "rm gpusensor.tend; " + longAgo + "gpusensor.intent"},
		remedyCase{check: "nobody-is-told", onMaster: true, edit: "s/^administrator_mail.*/administrator_mail ops/"})
	awaitLoad(c, "") // which would lag behind the quota
	finish(alice, holder)
	wantEqual(t, finish(alice, next), "visible=0 host=1 open=0ctl")
	wantNoText(t, node.Syslog(), "requeued")
}

func TestSetupInstallsTheTimer(t *testing.T) {
	t.Parallel()
	c := testcell.StartWithSystemd(t, program, 1, testcell.Systemd{})
	node := c.Nodes[0]
	node.GPUs.Fill(1, testdriver.T4)
	advice := c.Master.Run("gpusensor setup")
	_, cronLine, _ := strings.Cut(advice, "/etc/cron.d/gpusensor on the head node: * * * * * root ")
	cronLine, _, _ = strings.Cut(cronLine, "\n")
	c.Master.Run("env -i PATH=/usr/bin:/bin sh " + c.Write("cron", cronLine) + `
		gpusensor events | grep 'remove the resource quota'`)
	c.Master.Run("rm $SGE_ROOT/default/common/gpusensor.{tend,events}")
	// The node stands in for the head node. A common directory that is not on a local disk is taken to be qmaster's.
	node.Run(`for unit in sysinit timers; do
			printf '[Unit]\nDefaultDependencies=no\n' >/run/systemd/system/$unit.target
		done
		cd $SGE_ROOT/default
		cp -a common /run
		mount -t ramfs -o mode=755 common common
		cp -a /run/common .`)
	installed := node.Run(`gpusensor setup
		systemctl is-active gpusensor-tend.timer`)
	wantText(t, installed, "done: have gpusensor-tend.timer", "active")
	wantText(t, node.Run("gpusensor setup"), "Nothing to change.")
	node.Await("sleep 2; gpusensor events | grep -q 'remove the resource quota'")
	wantText(t, node.Run("gpusensor uninstall"), "done: remove gpusensor-tend.timer")
	wantNoText(t, node.Run("ls -R /etc/systemd/system; systemctl list-timers --all"), "gpusensor")
}

func TestTendThatIsKilledOrWouldShrinkManyHosts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	for _, node := range c.Nodes {
		giveCards(node, 2, testdriver.H100)
		node.EnableMIG()
	}
	withMail(c)
	equip(c, "--by-model", nil)
	c.Master.Run("gpusensor tend")

	// One card is swapped, which takes many steps. Each run is killed after its first.
	stopExecd(c, c.Nodes[0])
	kept := c.Nodes[0].GPUs.Cards[0]
	giveCards(c.Nodes[0], 2, testdriver.T4)
	c.Nodes[0].GPUs.Cards[0] = kept
	c.Nodes[0].StartExecd()
	c.Master.Run("mkdir deadly; cp " + c.Write("qconf", `#!/bin/bash
		$SGE_ROOT/bin/$SGE_ARCH/qconf "$@" || exit
		[[ $1 = -s* || $1 = -help ]] || { echo $1 >>$CELL/work/kills; kill -KILL $PPID; }`) + " deadly")
	c.Master.Await("PATH=$PWD/deadly:$PATH gpusensor tend >>tend.log 2>&1 || true; sleep 0.5; [ -s subjects ]")
	wantText(t, c.Master.Run("cat kills"), "-Mc", "-Aq", "-Mq")
	wantOneMail(t, c, "2 events (added, removed) on node01")
	wantEqual(t, runJob(c.Master.As("alice"), "-l gpu=1,cuda.model='*t4*' probe"), "visible=0 host=1 open=0ctl")
	wantText(t, c.Master.Run("gpusensor doctor; gpusensor setup --check"), "Nothing to change.")

	for _, node := range c.Nodes {
		node.GPUs.Partition(0, "3g.40gb")
	}
	c.Master.Await("[ $(qhost -F cuda.mig | grep -c cuda.mig=1) = 3 ]")
	tendUntil(c, "grep -q 'stopped short of taking capacity from 3 hosts' mail")
	wantNoText(t, c.Master.Run("qconf -sc"), "mig.3g")
}
