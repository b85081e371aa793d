package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

const addVision = `printf '%s %s\n' name vision oticket 0 fshare 0 acl NONE xacl NONE >project; qconf -Aprj project
`

func TestPolicyServesInteractiveWorkAndHoldsPeopleToTheirQuotas(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, addQueue("short.q")+addVision+
		"qconf -mattr queue qtype BATCH all.q; qconf -mattr queue qtype INTERACTIVE short.q")
	node, alice, bob := c.Nodes[0], c.Master.As("alice"), c.Master.As("bob")
	fit(node, testdriver.H100, testdriver.H100, testdriver.H100, testdriver.H100)
	before := c.Master.Run(wholeConfiguration)
	const rules = "version: 1\npolicy:\n  defaults: {runtime: 8h}\n  queues: {all.q: {}, short.q: {max_runtime: 1h}}\n" +
		"  interactive: {max_gpus: 1}\n  tiers: [{name: any}]\n"
	writePolicy(t, c, rules+"  gpus_at_once: {users: {other: 2}, projects: {other: 3}, tiers: {any: 9}}\n")
	wantText(t, c.Master.Run("gpusensor setup --policy --queue all.q,short.q --share node01:3"),
		"gpusensor_users", "all.share3.q takes interactive jobs too")
	wantSettled(t, c, "--queue all.q,short.q")

	wantNoText(t, c.Master.Run("gpusensor doctor"), "qtype")
	const qrsh = "timeout -s KILL 60 qrsh "
	for options, queue := range map[string]string{
		"-l gpu=1": "short.q", "-now n -l gpu=1": "all.q",
		"-l gpu_mem=5G": "all.share3.q", "-q short.q -l gpu_mem=5G": "all.share3.q",
	} {
		wantEqual(t, alice.Run(qrsh+options+" printenv QUEUE"), queue)
		// A job counts against the quota until its host reports its end, and a plain qrsh does not wait for that.
		alice.Await(`[ -z "$(qstat)" ]`)
	}
	for _, client := range []string{"qrsh true", "qrsh -now n true", "qrsh", "qlogin -now n", "qsh -display a:0"} {
		program, rest, _ := strings.Cut(client, " ")
		wantFailure(t, alice, "timeout -s KILL 60 "+program+" -l gpu=2 "+rest, 1,
			"interactive use allows at most 1 GPU")
	}
	wantText(t, accepted(alice, "-V -o /dev/null -e /dev/null -ac mine=1 -l gpu=2"),
		"context: mine=1,gpusensor_added=-l h_rt=8:00:00 -q all.q|all.share3.q -l gpus_held=2")

	// A card and a share use up a quota of two, and what the user holds counts for the project too.
	hold(alice, "-P vision -l gpu=1")
	hold(alice, "-P vision -l gpu_mem=5G")
	overUsers := submit(alice, "-l gpu_mem=5G -b y true")
	overProjects := submit(bob, "-P vision -l gpu=2 -b y true")
	runJob(bob, "-l gpu=2 -b y true")
	wantWaiting(t, c, overUsers)
	wantWaiting(t, c, overProjects)
	wantText(t, alice.Run("gpusensor why "+overUsers+" || true"), "gpusensor_users")
	wantText(t, alice.Run("gpusensor limits | tr -s ' '"),
		"gpus_held 2 2 users alice", "gpus_held 2 3 projects vision", "gpus_held.any 2 9")
	wantFailure(t, alice, "qsub -l gpu=3 -b y true", 1, "alice may hold 2 GPUs at once")

	writePolicy(t, c, rules+"  require_project: true\n")
	wantFailure(t, alice, "qsub -b y true", 1, "Every job needs a project")
	c.Master.Run(`printf '%s %s\n' name alice oticket 0 fshare 0 delete_time 0 default_project vision >user
		qconf -Muser user || qconf -Auser user`)
	wantText(t, accepted(alice, ""), "project: vision")
	wantFailure(t, c.Master, "gpusensor doctor", 1, "not as gpus_at_once says")
	c.Master.Run("gpusensor setup --queue all.q,short.q")
	finish(alice, overUsers)

	c.Master.Run("qdel -u '*' >/dev/null")
	c.Master.Await(`[ -z "$(qstat -u '*')" ]`)
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestInstancesCountAsCardsAgainstAQuota(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "")
	fit(c.Nodes[0], testdriver.H100, testdriver.H100)
	c.Nodes[0].GPUs.Partition(0, "1g.10gb", "1g.10gb")
	c.Nodes[0].EnableMIG()
	writePolicy(t, c, "version: 1\npolicy: {gpus_at_once: {users: {other: 2}}}")
	c.Master.Run("gpusensor setup --policy")
	alice := c.Master.As("alice")
	card, _ := hold(alice, "-l gpu=1")
	hold(alice, "-l mig.1g.10gb=1")
	third := submit(alice, "-l mig.1g.10gb=1 -b y true")
	runJob(c.Master.As("bob"), "-l mig.1g.10gb=1 -b y true")
	wantWaiting(t, c, third)
	finish(alice, card)
	finish(alice, third)
}

func TestVersionIsVerifiedAndFractionsAreCounted(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "")
	alice := c.Master.As("alice")
	fit(c.Nodes[0], testdriver.H100, testdriver.H100)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0") + "gpusensor setup")
	buildDRMAAClient(c)
	alice.Run("./drmaa '-o /dev/null -j y -l gpu=1,cuda.version=12040'")
	alice.Await(`[ -z "$(qstat)" ]`)
	changeDriver := func(version int64) {
		gpus := c.Nodes[0].GPUs
		gpus.InitError = 18 // the library no longer matches the kernel's module
		awaitValue(c, "cuda.error=18")
		gpus.CUDAVersion, gpus.InitError = version, 0
		awaitValue(c, fmt.Sprint("cuda.version=", version))
	}
	changeDriver(12020)
	waiting := submit(alice, "-w e -l gpu=1,cuda.version=12040 -b y true")
	runJob(alice, "-w e -l gpu=1,cuda.version=12020 -b y true")
	wantWaiting(t, c, waiting)

	// Without the sensor the scheduler goes by the earlier driver, and only the prolog keeps the job from this one.
	c.Master.Run(editGlobal("load_sensor", "none"))
	testcell.Eventually(t, "the job is requeued", func() bool {
		return strings.Contains(c.Nodes[0].Syslog(), "is requeued: the job needs cuda.version=12040, and the driver has 12020")
	})
	c.Master.Run(editGlobal("load_sensor", "$CELL/bin/gpusensor"))

	changeDriver(13000)
	finish(alice, waiting)
	wantFailure(t, c.Master, "gpusensor doctor", 1, "CUDA version does not match")
	c.Master.Run("gpusensor setup")
	runJob(alice, "-w e -l gpu=1,cuda.version=13000 -b y true")

	c.Master.Run(`qconf -au alice,bob lab
		printf '{\nname a\nenabled true\nlimit users {*} to gpu=2\n}\n{\nname b\nenabled true\nlimit users @lab to gpu=3\n}\n' >quota
		qconf -Arqs quota`)
	hold(alice, "-pe smp 3 -l gpu=0.333")
	hold(c.Master.As("bob"), "-pe smp 3 -l gpu=0.333")
	wantText(t, alice.Run("gpusensor limits | tr -s ' '"), "a/1 gpu 1 2 users alice", "b/1 gpu 2 3 users @lab")
}
