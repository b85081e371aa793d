package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// sharerScript says its process id, which the test then puts on a card.
const sharerScript = "echo $(./probe) share=${SGE_GPU_MEM-unset}\n" +
	"echo $$ >pid.$JOB_ID\n" +
	"until [ -e stop.$JOB_ID ]; do sleep 0.1; done\n"

// useMemory makes the job use that much of card 2 of node01.
func useMemory(t *testing.T, c *testcell.Cell, id string, bytes int64) {
	t.Helper()
	c.Master.Await("[ -s pid." + id + " ]")
	pid, err := strconv.Atoi(c.Master.Run("cat pid." + id))
	must(t, err)
	c.Nodes[0].GPUs.Cards[2].SetProcess(pid, bytes)
	t.Cleanup(func() { c.Nodes[0].GPUs.Cards[2].RemoveProcess(pid) })
}

func TestSharingCardsByMemory(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1, "true")
	node, alice := c.Nodes[0], c.Master.As("alice")
	useCgroupV2(node)
	node.GPUs.AllowMemoryLimits()
	c.Write("holder", sharerScript)
	wantText(t, c.Master.Run("gpusensor setup --share node01:2,3 --policy=false"),
		"add the queue all.share2.q", "gpu_mem=81090M", "gpu=2")
	wantSettled(t, c)
	wantNoText(t, c.Master.Run("gpusensor doctor"), "cannot hold jobs to their shares")
	wantFailure(t, c.Master, "gpusensor setup --share node01:4", 1, "node01 has no GPU 4 to share")

	wantEqual(t, runJob(alice, "-v SGE_GPU_MEM=7 -l gpu=2 holder"), "visible=0,1 host=0,1 open=23ctl share=")
	wantEqual(t, runJob(alice, "-l gpu_mem=0 holder"), noGPUs+" share=unset")
	withoutUnit := submit(alice, "-l gpu_mem=10 probe")
	wantText(t, finish(alice, withoutUnit), "goes into error", "as in -l gpu_mem=10G")
	alice.Run("qdel " + withoutUnit)
	three := submit(alice, "-l gpu=3 probe")
	node.Run("gpusensor drain 3")
	c.Master.Await("qhost -F cuda.usable.all.share3.q | grep -q '=0.0*$'")
	onDrained := submit(alice, "-w e -q all.share3.q -pe smp 2 -l gpu_mem=1G probe")
	wantWaiting(t, c, onDrained)
	node.Run("gpusensor resume 3")
	wantText(t, finish(alice, onDrained), "host=3")
	a, probed := hold(alice, "-q all.share2.q -l gpu_mem=50G")
	wantEqual(t, probed, "visible=0 host=2 open=1ctl share=53687091200")
	limit := node.GPUs.MemoryLimits()[1]
	limited := fmt.Sprint(limit.Card, limit.Hard, " ", filepath.Base(limit.Cgroup))
	wantEqual(t, limited, fmt.Sprintf("2 53687091200 gpusensor.node01.%s.1", a))
	b, probed := hold(alice, "-l gpu_mem=50G")
	wantText(t, probed, "host=3")
	third := submit(alice, "-l gpu_mem=30G holder")
	small, probed := hold(alice, "-q all.share2.q -l gpu_mem=10G")
	wantText(t, probed, "host=2")
	wantEqual(t, jobState(c, third)+jobState(c, three), "qwqw")
	c.Master.Run("qdel " + three + " " + third)

	node.Configure("version: 1\njobs: {over_share: warn}\n")
	letExecdCatchUp(c)
	useMemory(t, c, a, 49<<30)
	useMemory(t, c, small, 11<<30)
	c.Master.Await("grep -q 'its share is' out." + small)
	wantEqual(t, jobState(c, small), "r")
	node.Configure("")
	c.Master.Await("! qstat -j " + small + " >/dev/null 2>&1")
	wantText(t, c.Master.Run("cat out."+small),
		"it uses 11G of GPU 2, and its share is 10G", "it is ended, since it uses 11G")
	wantEqual(t, jobState(c, a), "r")
	wantNoText(t, finish(alice, a), "its share is")
	finish(alice, b)
	node.GPUs.Cards[2].ProcessList = testdriver.ProcessList{}
	wantNoRequeue(t, c)

	c.Master.Run("gpusensor setup --share node01:3")
	wantEqual(t, cardsOf(alice, "-l gpu=3"), "0,1,2")
	// After a plain uninstall, setup brings the shares back.
	wantEqual(t, c.Master.Run("gpusensor uninstall >/dev/null; qconf -sql"), "all.q")
	c.Master.Await("! qconf -se node01 | grep -q cuda.healthy")
	c.Master.Run("gpusensor setup")
	wantEqual(t, cardsOf(alice, "-l gpu_mem=1G"), "3")
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}
