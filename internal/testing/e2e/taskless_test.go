package e2e

import (
	"fmt"
	"testing"

	"gpusensor/internal/testing/testcell"
)

func TestUsageHasCardsWithoutATaskWhereTheMasterHasNone(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	alice := c.Master.As("alice")
	addProject(c, "vision")
	c.Master.Run(addQueue("gpu.q", "slots 4", "hostlist node02") + "\nqconf -mattr queue slots 1 all.q")
	equip(c, "--count slots --queue gpu.q", []int{0, 4})
	c.Master.Run("gpusensor setup")
	wantNoText(t, c.Master.Run("qconf -sconf node01 2>&1 || true"), "shepherd_cmd")
	request := "-P vision -pe mpi 3 -masterq all.q@node01 -q gpu.q"
	if c.OCS {
		request = "-P vision -pe mpi 3 -scope master -q all.q@node01 -scope slave -q gpu.q"
	}
	sums := func(job string) string {
		return alice.Run("gpusensor usage --cluster --job " + job + " --by host,user,project,queue --csv | sed 1d | cut -d, -f1-5")
	}

	lazy, _ := hold(alice, request)
	alice.Await("gpusensor job " + lazy + " | grep -q 'node02: 2 GPUs without a task, running since'")
	c.Nodes[1].Await("grep -q no_task /var/log/gpusensor/pending.node02.json")
	c.Nodes[1].Run("rm -r /run/gpusensor")
	c.Nodes[1].Await("[ -e /run/gpusensor/recovered ]")
	finish(alice, lazy)
	report, err := awaitEnd(alice, lazy)
	must(t, err)
	run := report.Runs[0]
	wantEqual(t, fmt.Sprint(run.NoTask, run.CutShort, run.Seconds > 0, report.Total.GPUSeconds/run.Seconds),
		"true false true 2")
	wantEqual(t, sums(lazy), "node02,alice,vision,gpu.q,1")

	// A task that comes within a minute is not late.
	c.Write("prompt", "until [ -e go ]; do sleep 0.1; done; qrsh -inherit -cwd node02 $PWD/probe")
	prompt := submit(alice, request+" prompt")
	alice.Await("gpusensor job " + prompt + " | grep -q 'without a task' && touch go")
	wantText(t, finish(alice, prompt), "visible=0,1 ")
	report, err = awaitEnd(alice, prompt)
	must(t, err)
	wantEqual(t, fmt.Sprint(len(report.Runs), report.Runs[0].NoTask), "1 false")
	wantNothingLeft(t, c)
}
