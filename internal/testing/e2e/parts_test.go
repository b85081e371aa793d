package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// fit gives a node one card of each model, in that order.
func fit(node *testcell.Host, models ...testdriver.Model) {
	var cards []testdriver.Card
	for i, model := range models {
		node.GPUs.Fill(len(models), model)
		cards = append(cards, node.GPUs.Cards[i])
	}
	copy(node.GPUs.Cards[:], cards)
}

// awaitValue waits until qmaster has the load value of node01.
func awaitValue(c *testcell.Cell, value string) {
	c.Master.Await("SGE_SINGLE_LINE=1 qconf -se node01 | grep ^load_values | tr ', ' '\\n' | grep -qx '" + value + `\(\.0*\)\?'`)
}

func awaitUsable(c *testcell.Cell, cards int) {
	awaitValue(c, fmt.Sprint("cuda.usable=", cards))
}

// wantWaiting checks that a job is still waiting after a later one has run.
func wantWaiting(t *testing.T, c *testcell.Cell, id string) {
	t.Helper()
	runJob(c.Master.As("bob"), "-b y true")
	wantEqual(t, jobState(c, id), "qw")
}

func wantNoRequeue(t testing.TB, c *testcell.Cell) {
	t.Helper()
	for _, node := range c.Nodes {
		wantNoText(t, node.Syslog(), "is requeued")
	}
}

// wantSettled checks that doctor and a further setup with the flags find nothing to do.
func wantSettled(t *testing.T, c *testcell.Cell, flags ...string) {
	t.Helper()
	wantText(t, c.Master.Run("gpusensor setup "+strings.Join(flags, " ")), "Nothing to change.")
	report, _ := c.Master.Try("gpusensor doctor")
	wantNoText(t, report, "WRONG  counts", "WRONG  capacities", "WRONG  instances",
		"WRONG  hooks", "WRONG  queues", "WRONG  complexes")
}

func TestJobsGetMIGInstances(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1, "true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.Partition(1, "1g.10gb", "1g.10gb", "3g.40gb", "1g.10gb+me")
	node.EnableMIG()
	c.Write("holder", "echo $(./probe) $("+testcell.OpenCaps+")\nuntil [ -e stop.$JOB_ID ]; do sleep 0.1; done\n")
	wantText(t, c.Master.Run("gpusensor setup"), "mig.1g.10gb=2", "mig.1g.10gb_me=1", "mig.3g.40gb=1", "gpu=3")
	wantSettled(t, c)
	given := func(card, n int) string {
		caps := node.GPUs.CapMinors(card, n)
		return fmt.Sprintf("visible=%s host=%d open=%dctl caps=%d,%d",
			node.GPUs.InstanceUUID(card, n), card, 3-card, caps[0], caps[1])
	}

	a, probed := hold(alice, "-l mig.1g.10gb=1")
	wantEqual(t, probed, given(1, 0))
	b, probed := hold(alice, "-l mig.1g.10gb=1")
	wantEqual(t, probed, given(1, 1))
	whole, probed := hold(alice, "-l gpu=3")
	wantEqual(t, probed, "visible=0,1,2 host=0,2,3 open=013ctl caps=")
	third := submit(alice, "-l mig.1g.10gb=1 holder")
	wantWaiting(t, c, third)
	finish(alice, whole)

	// A drain covers the card's instances.
	node.Run("gpusensor drain 1 --reason test")
	awaitValue(c, "cuda.usable.mig.3g.40gb=0")
	finish(alice, a)
	wantWaiting(t, c, third)
	node.Run("gpusensor resume 1")
	wantEqual(t, finish(alice, third), given(1, 0))

	node.GPUs.Partition(1, "7g.80gb")
	wantText(t, finish(alice, b), "the job's MIG instance is gone")
	awaitValue(c, "cuda.usable.mig.1g.10gb=0")
	gone := submit(alice, "-l mig.1g.10gb=1 holder")
	wantWaiting(t, c, gone)
	wantFailure(t, c.Master, "gpusensor doctor", 1, "the MIG instances of node01 are not those that setup counted")
	c.Master.Run("qdel " + gone + "; gpusensor setup --hosts node01")
	wantEqual(t, runJob(alice, "-l mig.7g.80gb=1 holder"), given(1, 0))
	wantSettled(t, c)
	wantNoRequeue(t, c)

	node.GPUs.Partition(1)
	node.GPUs.Cards[1].MIG = 0
	awaitValue(c, "cuda.mig=0")
	c.Master.Run("gpusensor setup")
	wantEqual(t, cardsOf(alice, "-l gpu=4"), "0,1,2,3")
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestMIGBesideACountThatIsForcedInAQueue(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1, addComplexes("gpu gpu INT <= FORCED JOB 0 0")+
		addQueue("gpu.q", "complex_values gpu=3")+addQueue("cpu.q")+"true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	node.GPUs.Partition(3, "1g.10gb")
	node.EnableMIG()
	wantFailure(t, c.Master, "gpusensor setup --queue gpu.q --by-model --count slots", 1,
		"--by-model needs the cards to be counted by one plain number")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
	wantText(t, c.Master.Run("gpusensor setup --queue gpu.q"), "the MIG instances of node01 are not handed out")
	runRemedies(t, c, remedyCase{check: "mig-without-queue",
		edit: "s/^qname.*/qname mig.q/; s/^hostlist.*/hostlist node01/",
		run:  []string{"qconf -aq", "gpusensor setup --queue QUEUE"}, fill: []string{"QUEUE", "mig.q"}})
	c.Master.Run("qconf -dq mig.q; gpusensor setup --queue all.q")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q"), "Nothing to change.")
	unhooked := submit(alice, "-q cpu.q -l mig.1g.10gb=1 probe")
	wantText(t, runJob(alice, "-l mig.1g.10gb=1 probe"), "visible="+node.GPUs.InstanceUUID(3, 0))
	wantWaiting(t, c, unhooked)
	wantEqual(t, cardsOf(alice, "-l gpu=3"), "0,1,2")
	c.Master.Run("qdel " + unhooked + "; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestHostWithSeveralModels(t *testing.T) {
	t.Parallel()
	c, before := mixedSiteCell(t, 1, addQueue("gpu.q", "complex_values h_vmem=100G")+"true")
	alice := c.Master.As("alice")
	wantText(t, c.Master.Run("gpusensor setup --queue gpu.q,all.q"), "the cards of node01 differ", "--by-model")
	wantText(t, c.Master.Run("gpusensor doctor || true"), "the cards of node01 differ")
	plain := c.Master.Run(wholeConfiguration)
	wantText(t, c.Master.Run("gpusensor setup --queue gpu.q --by-model --dry-run"),
		"add the queue gpu.t4.q", "users who name a queue need -q 'gpu.q,gpu.*.q'")
	wantEqual(t, c.Master.Run(wholeConfiguration), plain)
	c.Master.Run("gpusensor setup --queue gpu.q --by-model")
	wantSettled(t, c, "--queue gpu.q")

	h100s, probed := hold(alice, "-l gpu=2,cuda.model='*h100*'")
	wantText(t, probed, "host=0,1")
	var waiting []string
	for _, request := range []string{"cuda.mem=80G", "cuda.cc=9.0", "cuda.model='*h100*'"} {
		waiting = append(waiting, submit(alice, "-w e -l gpu=1,"+request+" probe"))
	}
	wantEqual(t, cardsOf(alice, "-l gpu=2"), "2,3")
	wantEqual(t, cardsOf(alice, "-q 'gpu.q,gpu.*.q' -l gpu=1,cuda.model=Tesla_T4"), "2")
	wantEqual(t, cardsOf(alice, "-q all.q"), "")
	for _, id := range waiting {
		wantEqual(t, jobState(c, id), "qw")
	}
	wantSettled(t, c, "--queue gpu.q")
	finish(alice, h100s)
	for _, id := range waiting {
		wantEqual(t, regexp.MustCompile(`^visible=0 host=[01] `).MatchString(finish(alice, id)), true)
	}

	// A bad H100 costs no T4, and no job is sent to it.
	c.Nodes[0].Run("gpusensor drain 0 --reason test")
	awaitValue(c, "cuda.usable.gpu.q=1")
	good, _ := hold(alice, "-l gpu=1,cuda.cc=9.0")
	second := submit(alice, "-l gpu=1,cuda.cc=9.0 probe")
	t4s, probed := hold(alice, "-l gpu=2")
	wantText(t, probed, "host=2,3")
	wantEqual(t, jobState(c, second), "qw")
	finish(alice, good)
	finish(alice, second)
	wantFailure(t, c.Master, "gpusensor uninstall --all", 1,
		"the queue gpu.t4.q cannot be removed from node01 while job "+t4s+" runs in it")
	finish(alice, t4s)
	wantNoRequeue(t, c)
	c.Master.Run("qrsub -d 600 -q gpu.t4.q")
	wantFailure(t, c.Master, "gpusensor uninstall", 1,
		"the queue gpu.t4.q cannot be removed from node01 while advance reservation 1 holds slots in it", "qrdel 1")
	c.Master.Run("qrdel 1")
	c.Master.Await("! qrstat -ar 1")

	c.Master.Run("gpusensor setup --by-model=false")
	queues := c.Master.Run(`qconf -sql | xargs
		qconf -sq gpu.q | awk '/^complex_values/ { print $2 }'`)
	wantEqual(t, queues, "all.q gpu.q\nh_vmem=100G")
	c.Master.Run("gpusensor setup --queue gpu.q --by-model; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestLayoutsWhileTheHostChanges(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1,
		addQueue("other.q", "hostlist NONE")+addComplexes("gpu_memory gpu_mem MEMORY <= YES NO 0 0"))
	node, alice := c.Nodes[0], c.Master.As("alice")
	fit(node, testdriver.T4, testdriver.T4, testdriver.T4, testdriver.H100)
	node.GPUs.Partition(3, "1g.10gb")
	node.EnableMIG()
	const setup = "gpusensor setup --queue all.q --by-model --share node01:1"
	wantFailure(t, c.Master, setup, 1, "gpu_mem, which is the shortcut of gpu_memory")
	c.Master.Run(addComplexes("gpu_memory gmem MEMORY <= YES NO 0 0") + setup)
	wantText(t, runJob(alice, "-l mig.1g.10gb=1,cuda.model='*h100*' probe"), "visible=MIG-")
	wantFailure(t, c.Master, "gpusensor setup --queue all.share1.q --by-model", 1, "is itself a copy of all.q")
	wantNoText(t, c.Master.Run("gpusensor setup --queue other.q --by-model"), "remove the queue")
	wantSettled(t, c, "--queue all.q")

	// Card 0 leaves the bus, and the shared card takes its index.
	copy(node.GPUs.Cards[:], node.GPUs.Cards[1:4])
	node.GPUs.Count = 3
	reboot(node)
	awaitValue(c, "cuda.count=3")
	wantEqual(t, cardsOf(alice, "-l gpu_mem=1G"), "0")
	wantFailure(t, c.Master, "gpusensor doctor", 1, "fewer cards are on node01 than setup saw")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q"), "reports 3 GPUs and had 4", "Nothing to change.")
	wantText(t, c.Master.Run("gpusensor setup --force"), "set gpu=1 on node01")
	wantEqual(t, cardsOf(alice, "-l gpu_mem=1G")+cardsOf(alice, "-l gpu=1"), "01")

	wantFailure(t, c.Master, "qconf -rattr queue hostlist NONE all.q; gpusensor doctor", 1, "a shared card of node01")
	wantEqual(t, c.Master.Run("gpusensor setup >/dev/null; qconf -sql | xargs"), "all.q other.q")
}

func TestValuesOfAKilledExecdAreDropped(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--quota=false", 2)
	node := c.Nodes[0]
	node.Configure("version: 1\njobs: {confine: always}\n")
	node.GPUs.Cards[1].UncorrectedECC = 1
	awaitLoad(c, "1")
	awaitValue(c, "cuda.badJobSettings=1")
	awaitFinding(t, c.Master, "node01: /etc/gpusensor/config.yaml:2: jobs.confine")
	node.Run("kill -9 $(cat $CELL/spool/node01/execd.pid)")
	node.Configure("version: 1\n")
	node.GPUs.Cards[1].UncorrectedECC = 0
	reboot(node)
	awaitLoad(c, "")
	c.Master.Await("! qconf -se node01 | grep -q -e cuda.1.reason -e cuda.badJobSettings")
}

func TestUninstallTellsHowToDropValuesThatNoSensorTakesBack(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 1)
	node := c.Nodes[0]
	node.Run("kill -9 $(cat $CELL/spool/node01/execd.pid)")
	c.Master.Run("gpusensor uninstall")
	node.StartExecd()
	wantFailure(t, c.Master, "gpusensor uninstall --all", 1, "still reported by node01", "run qconf -ke node01,")
	stopExecd(c, node)
	node.StartExecd()
	wantNoText(t, c.Master.Run("gpusensor uninstall --all >/dev/null; qconf -sc"), "cuda.")
}

func TestHostThatHasJustDiedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--share node02:1", 2, 2)
	c.Nodes[1].Run("kill -STOP $(cat $CELL/spool/node02/execd.pid)")
	wantFailure(t, c.Master, "gpusensor setup --queue all.q --share node01:0,node02:0-1 --wait 10s", 1,
		"the site file has not reached node02", "execd has just stopped")
	wantEqual(t, c.Master.Run("qselect -q 'all.share*' | sort | xargs"), "all.share0.q@node01 all.share1.q@node02")
	c.Nodes[1].Run("kill -CONT $(cat $CELL/spool/node02/execd.pid)")
	c.Master.Run("gpusensor setup")
	wantEqual(t, cardsOf(c.Master.As("alice"), "-q all.share0.q@node02 -l gpu_mem=1G"), "0")
	wantSettled(t, c)
	wantFailure(t, c.Master, `echo { >$SGE_ROOT/default/common/gpusensor.record
		gpusensor doctor`, 1, "gpusensor.record")
}
