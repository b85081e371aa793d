package e2e

import (
	"strings"
	"testing"
)

func TestAManagerIsToldWhatTheOwnerIs(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	wantEqual(t, c.Master.Run("gpusensor why --all"), "No job is waiting.")
	wantText(t, c.Master.Run("gpusensor why -u alcie"), `knows no user "alcie"`)
	wantFailure(t, c.Master, "gpusensor why --all 7", 2, "only one of")

	// Only a trial as alice finds that she may have no more than 3 L40S.
	c.Master.Run(quotaOfOneRule("fair", "users alice hosts node02 to gpu=3"))
	c.occupy(c.bob, "-l gpu=2,h=node01")
	failed := submit(c.alice, "-l gpu=1 -o /nowhere/out sleeper")
	c.Master.Run(copyOfAllQueue("own.q", "prolog", c.Write("refuse", "#!/bin/sh\necho no licence >&2; exit 100\n")))
	refused := submit(c.alice, "-q own.q sleeper")
	c.Master.Await(`[ $(qstat -u alice | awk '$5 ~ /E/' | wc -l) = 2 ]`)
	c.Master.Run("qconf -dq own.q")
	ids := []string{failed, refused, submit(c.alice, fourH100s+" sleeper"), submit(c.alice, "-h -l gpu=4,h=node02 sleeper")}
	submit(c.bob, "-h sleeper")

	// Son of Grid Engine takes qmod only from an admin host.
	wantEqual(t, strings.Contains(c.wantWhyOf(failed, "qmod -cj "+failed), "on an admin host"), !c.OCS)

	survey := c.Master.Run("gpusensor why -u alice --json")
	wantEqual(t, survey, c.Master.As("alice").Run("gpusensor why -u alice --json"))
	wantText(t, survey, append(ids, `"causes"`, "no licence", `"gpu=2,cuda.model=*h100*"`)...)
	wantNoText(t, survey, "l40s", "bob")
	wantText(t, c.Master.Run("gpusensor why --all"), "Waiting (error): 2 jobs of alice\n  alice: Job ", "Waiting (hold): 2 jobs of alice, bob")

	c.Master.Run("qconf -am bob")
	wantText(t, c.bob.Run("gpusensor why -u alice"), "It could start now", "was tried as bob; only root can try it as alice")
}

func TestWhyTellsOfOvertakingAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	follow := func(output, opening string) {
		t.Helper()
		_, rest, found := strings.Cut(output, opening)
		command, _, _ := strings.Cut(rest, "\n")
		if !found {
			t.Fatalf("no %q in:\n%s", opening, output)
		}
		c.alice.Run(command)
	}
	c.Master.Run(setSchedulerEntry("max_reservation", "8"))
	c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")
	id := submit(c.alice, "-h "+fourH100s+" sleeper")
	c.alice.Run("qalter -R n " + id)
	follow(c.wantWhyOf(id), "To release it: ")
	later := c.occupy(c.bob, "-l gpu=1,h=node01,h_rt=2:0:0")[0]
	follow(c.wantWhyOf(id, "It is being overtaken: job "+later+" came later", "no time can be given"), "To have room kept for it: ")
	output := c.wantWhyOf(id, "Enough should be free by", "when job "+later+" reaches")
	wantNoText(t, output, "overtaken")
	follow(output, "To take the first: ")
	c.Master.Await(`qstat -u alice -s r | grep -q node02`)

	writePolicy(t, c.Cell, "version: 1\npolicy: {}\n")
	c.Master.Run("gpusensor setup --policy")
	id, output = c.wantWhy("-l gpu=2,cuda.model='*h100*'", "It could start now with: -l gpu=1", "does not let qalter change that, so delete the job")
	wantNoText(t, output, "qalter -l")
	wantFailure(t, c.Master, "qalter -l gpu=1 "+id, 1, "jsv_allowed_mod")
}

func TestJobFindsItsOwnAndStatusSeesItSuspended(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	wantFailure(t, c.alice, "gpusensor job", 2, "which job?")
	// A job's first figures come with the next load report.
	c.Write("own", `PATH=$SGE_O_PATH
		while gpusensor job 2>&1 | grep -q 'runs, but no figures have arrived yet'; do sleep 0.5; done
		gpusensor job`+"\n")
	wantText(t, c.alice.Run("timeout 100 qrsh -now n -cwd -N shell -l gpu=1 env -u JOB_ID sh own"), "(shell) of alice")

	id := c.occupy(c.bob, "-l gpu=1")[0]
	c.Master.Run("qmod -sj " + id)
	awaitTable(t, c.alice, "gpusensor status --cluster --idle 1s", id+`\.1 +bob .* suspended$`)
}
