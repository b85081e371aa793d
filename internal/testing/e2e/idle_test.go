package e2e

import (
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// sitter notes the notify signal, and goes on.
const sitter = "#!/bin/bash\ntrap 'echo notified' USR2\n./probe\nuntil [ -e stop.$JOB_ID ]; do read -t 0.1 <> <(:); done\n"

func TestIdleJobGivesItsCardToOneThatWaits(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[1].GPUs.Fill(1, testdriver.T4)
	equip(c, "--fair-share", []int{5})
	alice, bob, cards := c.Master.As("alice"), c.Master.As("bob"), &c.Nodes[0].GPUs.Cards
	withMail(c)
	c.Write("sitter", sitter)
	c.Master.Run("qconf -mattr queue notify 00:00:02 all.q; " + setPolicy("{idle: {warn_after: 3s, end_after: 6s, dry_run: true}}"))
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
	alice.Run("(qrsh -cwd -now n " + large + " ./sitter >session 2>&1 &); until grep -qs visible session; do sleep 0.1; done")

	// Each idle job is told once, and a dry run ends none.
	waiting := submit(bob, large+" probe")
	tendUntil(c, "gpusensor events | grep -q 'would have been ended' && grep -q nothing session")
	wantText(t, alice.Run("gpusensor events"), "job "+longest+".1 of alice would have been ended, since its GPUs had done nothing for",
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
