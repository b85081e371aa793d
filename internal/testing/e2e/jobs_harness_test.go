package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// probeScript prints a job's variables and the minors of the first 8 device nodes that it
// may open. A node without a driver behind it fails differently from one that is denied.
const probeScript = `#!/bin/bash
open=
for node in {0..7} ctl; do
	[[ $(exec 2>&1; : </dev/nvidia$node) = *'not permitted'* ]] || open+=$node
done
echo "visible=${CUDA_VISIBLE_DEVICES-unset} host=${SGE_GPU-unset} open=$open"
`

// What the probe prints for a job without GPUs, and for one that the hooks left alone.
const (
	noGPUs    = "visible= host= open=ctl"
	untouched = "visible=unset host=unset open=01234567ctl"
)

// chargedOnce is what a job on node01 and node02 is told where the count is for each job.
func chargedOnce(job int) string {
	return fmt.Sprintf("gpusensor: job %d.1 is given GPUs only on node01, and none on node02, since gpu is charged once for the whole job", job)
}

// gpuCell starts a cell whose nodes have that many H100s each, and runs setup with the flags.
func gpuCell(t testing.TB, flags string, cards ...int) *testcell.Cell {
	t.Helper()
	c := testcell.Start(t, program, len(cards))
	equip(c, flags, cards)
	return c
}

func equip(c *testcell.Cell, flags string, cards []int) {
	for i, count := range cards {
		c.Nodes[i].GPUs.Fill(count, testdriver.H100)
	}
	c.Write("probe", probeScript)
	c.Write("holder", "./probe\nuntil [ -e stop.$JOB_ID ]; do sleep 0.1; done\n")
	c.Master.Run("gpusensor setup " + flags)
}

// letExecdCatchUp waits a few load intervals, in which execd fetches a changed configuration.
func letExecdCatchUp(c *testcell.Cell) { c.Master.Run("sleep 4") }

// submit returns the job's id. Its output goes to out.ID.
func submit(host *testcell.Host, arguments string) string {
	id, _, _ := strings.Cut(host.Run("qsub -terse -cwd -j y -o 'out.$JOB_ID' "+arguments), ".")
	return id
}

// finish waits for the job to end, or to go into error, and returns its output.
func finish(host *testcell.Host, id string) string {
	host.Run("touch stop." + id)
	host.Await(fmt.Sprintf(`! qstat -u '*' | awk '$1 == %s && $5 !~ /E/' | grep -q .`, id))
	return host.Run("cat out." + id)
}

func runJob(host *testcell.Host, arguments string) string {
	return finish(host, submit(host, arguments))
}

// hold starts a job that keeps its GPUs until finish, and returns what it was given.
func hold(host *testcell.Host, request string) (id, probed string) {
	id = submit(host, request+" holder")
	host.Await("grep -q visible out." + id)
	return id, host.Run("grep visible out." + id)
}

func jobState(c *testcell.Cell, id string) string {
	return c.Master.Run(fmt.Sprintf(`qstat -u '*' | awk '$1 == %s { print $5 }'`, id))
}

// awaitLoad waits for node01's load value of gpu; "" for none.
func awaitLoad(c *testcell.Cell, value string) {
	const load = `SGE_SINGLE_LINE=1 qconf -se node01 | sed -n 's/^load_values.*,gpu=\([0-9]*\).*/\1/p'`
	c.Master.Await(`[ "$(` + load + `)" = '` + value + `' ]`)
}

// wantNothingLeft checks that no queue is in error, and that no grant or cgroup outlives the jobs.
func wantNothingLeft(t testing.TB, c *testcell.Cell) {
	t.Helper()
	inError, _ := c.Master.Try("qselect -qs E 2>/dev/null")
	wantEqual(t, inError, "")
	c.Master.Await(`[ -z "$(find "$CELL/spool" -name gpusensor.grant)" ]`)
	testcell.Eventually(t, "removal of all cgroups", func() bool { return len(c.Cgroups()) == 0 })
}

// useCgroupV2 hides the devices controller of v1 from the node.
func useCgroupV2(node *testcell.Host) {
	node.Run("! mountpoint -q /sys/fs/cgroup/devices || umount /sys/fs/cgroup/devices")
}
