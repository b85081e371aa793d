package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// sitter notes the notify signal, and goes on.
const sitter = `#!/bin/bash
trap 'echo notified' USR2
./probe
until [ -e stop.$JOB_ID ]; do read -t 0.1 <> <(:); done
`

func TestIdleJobGivesItsCardToOneThatWaits(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[1].GPUs.Fill(1, testdriver.T4)
	equip(c, "--fair-share", []int{5})
	alice, bob, cards := c.Master.As("alice"), c.Master.As("bob"), &c.Nodes[0].GPUs.Cards
	withMail(c)
	c.Write("sitter", sitter)
	c.Master.Run("qconf -mattr queue notify 00:00:02 all.q; " +
		setPolicy("{idle: {warn_after: 3s, end_after: 6s, dry_run: true}}"))
	start := func(request string) (job string, card *testdriver.Card) {
		job = submit(alice, request+" sitter")
		alice.Await("grep -q visible out." + job)
		_, rest, _ := strings.Cut(alice.Run("cat out."+job), "host=")
		return job, &cards[rest[0]-'0']
	}
	const large = "-l gpu=1,cuda.mem=80G"
	encoding, encoder := start(large)
	encoder.EncoderUtilization = 30
	bursting, bursts := start(large)
	bursts.Utilization, bursts.WorkMS, bursts.CycleMS = 100, 300, 2500
	suspended, _ := start(large)
	alice.Run("qmod -sj " + suspended)
	// This one has a file as its error output that it may only read.
	c.Write("reader", "#!/bin/sh\nexec ./sitter 2<roots\n")
	c.Master.Run("echo kept >roots")
	small := submit(alice, "-l gpu=1,cuda.model='*t4*' reader")
	alice.Await("grep -q visible out." + small)
	longest, _ := start(large + " -M a.smith@example.org")
	alice.Run(`(qrsh -cwd -now n ` + large + ` ./sitter >session 2>&1 &)
		until grep -qs visible session; do sleep 0.1; done`)

	// Each idle job is told once, and a dry run ends none.
	waiting := submit(bob, large+" probe")
	tendUntil(c, "gpusensor events | grep -q 'would have been ended' && grep -q nothing session")
	wantText(t, alice.Run("gpusensor events"),
		"job "+longest+".1 of alice would have been ended, since its GPUs had done nothing for",
		"while job "+waiting+" waited for them")
	wantText(t, alice.Run("cat out."+longest), "its GPUs have done nothing for", "qdel "+longest)
	wantEqual(t, c.Master.Run("grep -c 'holds idle' subjects; grep smith subjects"),
		"3\ngpusensor: job "+longest+" holds idle GPUs to a.smith@example.org")
	alice.Await("grep -q 'done nothing' out." + small)
	wantEqual(t, jobState(c, waiting), "qw")

	// Nobody is ended for a job that is held. Then one is, after a warning that says so.
	bob.Run("qhold " + waiting)
	c.Master.Run(setPolicy("{idle: {warn_after: 3s, end_after: 6s, interactive: never}}"))
	tendUntil(c, "grep -q 'without work it is ended' out."+longest)
	c.Master.Run("for i in 1 2 3 4 5; do sleep 1; gpusensor tend; done")
	wantNoText(t, alice.Run("cat out."+longest), "notified")
	bob.Run("qrls " + waiting)
	tendUntil(c, "grep -q 'was ended' subjects")
	wantText(t, finish(bob, waiting), "visible=0")
	why := "since its GPUs had done nothing for"
	wantText(t, alice.Run("cat out."+longest), "it is ended, "+why, "is killed after 2s.\nnotified")
	wantText(t, alice.Run("gpusensor events"), "job "+longest+".1 of alice was ended, "+why)
	wantText(t, alice.Run("gpusensor job "+longest), "its GPUs had done nothing for")
	wantEqual(t, jobState(c, encoding)+jobState(c, bursting)+jobState(c, suspended)+jobState(c, small), "rrsr")
	wantNoText(t, alice.Run("cat out."+encoding+" out."+bursting+" out."+suspended), "gpusensor")
	wantNoText(t, alice.Run("cat session"), "ended")
	wantEqual(t, c.Master.Run("cat roots; qdel -u alice >/dev/null"), "kept")
}

func TestIdleJobsThatAreSpared(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0") + addEnvironment("each", "1") + `
		qconf -aattr queue pe_list each all.q
		qconf -mattr queue notify 00:00:01 all.q
		` + addQueue("long.q", "seq_no 1"))
	equip(c, "", []int{4, 1})
	alice, bob := c.Master.As("alice"), c.Master.As("bob")
	addProject(c, "vision")
	withMail(c)
	c.Write("sitter", sitter)
	c.Write("two-sitters", "qrsh -inherit -cwd node02 $PWD/sitter & ./sitter\n")
	start := func(request string, probes int) string {
		job := submit(alice, request)
		alice.Await(fmt.Sprintf("[ $(grep -c visible out.%s) = %d ]", job, probes))
		return job
	}
	c.Nodes[1].GPUs.Cards[0].Utilization = 50
	worksElsewhere := start("-q all.q -masterq all.q@node01 -pe each 2 -l gpu=1 two-sitters", 2)
	ofProject, inQueue := start("-q all.q -P vision -l gpu=1 sitter", 1), start("-q long.q -l gpu=1 sitter", 1)
	plain := start("-q all.q -l gpu=1 sitter", 1)
	const rules = "idle: {warn_after: 2s, end_after: 4s, projects: {vision: never}, queues: {long.q: never}}"

	// A policy on trial ends nobody.
	c.Master.Run(setPolicy("{mode: warn, " + rules + "}"))
	first := submit(bob, "-q long.q -l gpu=1 holder")
	submit(bob, "-q long.q -l gpu=1 holder")
	tendUntil(c, "gpusensor events | grep -q 'job "+plain+".1 of alice would have been ended'")
	wantEqual(t, jobState(c, plain), "r")

	// The others have been idle for longer, and a job still waits once this one has gone.
	c.Master.Run(setPolicy("{" + rules + "}"))
	tendUntil(c, "grep -qs visible out."+first)
	numbersApart := c.Master.Run(`before=$(qsub -terse -h -b y true)
		for i in 1 2 3 4 5 6; do sleep 1; gpusensor tend; done
		echo "$(($(qsub -terse -h -b y true) - before)) apart."`)
	// tend judges the waiting job without a trial, which would use up a number.
	wantText(t, numbersApart, "\n1 apart.")
	wantEqual(t, jobState(c, worksElsewhere)+jobState(c, ofProject)+jobState(c, inQueue), "rrr")
	wantText(t, alice.Run("cat out."+plain), "it is ended", "Check that the program finds CUDA")
	wantNoText(t, alice.Run("cat out."+worksElsewhere), "done nothing")
	for _, job := range []string{ofProject, inQueue} {
		output := alice.Run("cat out." + job)
		wantText(t, output, "done nothing")
		wantNoText(t, output, "is ended")
	}
	c.Master.Run("qdel -u alice,bob,root")
}
