package e2e

import (
	"testing"
)

func TestABadCardCostsOnlyItself(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1, "true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q --dry-run"), "add the resource quota gpusensor")
	wantText(t, c.Master.Run("gpusensor setup; qconf -srqs"), "name usable hosts {node01} to gpu=$cuda.usable")
	wantSettled(t, c)

	// A card that is drained under a job counts until that ends, so the other three stay in use.
	first, probed := hold(alice, "-l gpu=1")
	wantText(t, probed, "host=0")
	node.Run("gpusensor drain 0 --reason fan")
	awaitValue(c, "cuda.drained=1")
	awaitUsable(c, 4)
	awaitLoad(c, "")
	others, probed := hold(alice, "-l gpu=3")
	wantText(t, probed, "host=1,2,3")
	next := submit(alice, "-l gpu=1 probe")
	finish(alice, first)
	awaitUsable(c, 3)
	wantWaiting(t, c, next)
	finish(alice, others)
	wantText(t, finish(alice, next), "visible=0")
	wantNoRequeue(t, c)

	c.Master.Run("qconf -drqs gpusensor")
	wantFailure(t, c.Master, "gpusensor doctor", 1, "the resource quota gpusensor is missing")
	c.Master.Run("gpusensor setup --quota=false; gpusensor setup --queue all.q")
	awaitLoad(c, "3")
	wantNoText(t, c.Master.Run("qconf -srqs 2>&1 || true"), "gpusensor")
	c.Master.Run("gpusensor setup --quota")
	last, _ := hold(alice, "-l gpu=1") // the sensor sees the quota only while a job counts against it
	awaitLoad(c, "")
	finish(alice, last)
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestQuotaLeavesJobsOutsideTheCountsQueueAlone(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1,
		addComplexes("gpu gpu INT <= YES JOB 1 0")+addQueue("gpu.q", "complex_values gpu=4")+"true")
	alice := c.Master.As("alice")
	output := c.Master.Run(`gpusensor setup --queue gpu.q
		qconf -srqs`)
	wantText(t, output, "queues gpu.q hosts {node01} to gpu=$cuda.usable")
	for range 5 {
		hold(alice, "-q all.q")
	}
	wantEqual(t, cardsOf(alice, "-q gpu.q -l gpu=4"), "0,1,2,3")
}

func TestHostThatTheQuotaWouldMissKeepsTheLoadValue(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, addComplexes("gpu gpu INT <= YES JOB 1 0")+
		addQueue("gpu.q", "hostlist node02", "complex_values gpu=4")+setValues("node01", "gpu=4")+"true")
	wantText(t, c.Master.Run("gpusensor setup --queue gpu.q,all.q"), "the quota leaves out node01")
	wantText(t, c.Master.Run("qconf -srqs"), "queues gpu.q hosts {node02}")
	wantSettled(t, c, "--queue gpu.q,all.q")
	c.Nodes[0].Run("gpusensor drain 0")
	awaitLoad(c, "3")
}

func TestJobWithABadIdGetsTheLastCard(t *testing.T) {
	t.Parallel()
	c := ocsCell(t, "gpu gpu RSMAP <= YES HOST NONE 0", 4)
	alice := c.Master.As("alice")
	c.Nodes[0].Run("gpusensor drain 0")
	awaitUsable(c, 3)
	var jobs []string
	for _, want := range []string{"host=3", "host=1", "host=2"} {
		job, probed := hold(alice, "-l gpu=1")
		wantText(t, probed, want)
		jobs = append(jobs, job)
	}
	fourth := submit(alice, "-l gpu=1 probe")
	wantWaiting(t, c, fourth)
	finish(alice, jobs[0])
	wantText(t, finish(alice, fourth), "host=3")
	finish(alice, jobs[1])
	finish(alice, jobs[2])
	wantNoRequeue(t, c)

	c.Nodes[0].Run("gpusensor resume 0")
	wantText(t, c.Master.Run("gpusensor setup --queue all.q --share node01:0"), "set gpu=3(1 2 3) on node01")
	wantEqual(t, cardsOf(alice, "-l gpu=3"), "1,2,3")
	wantEqual(t, cardsOf(alice, "-l gpu_mem=1G"), "0")
	wantSettled(t, c, "--queue all.q")
}
